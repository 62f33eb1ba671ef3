#include "runtime/launch_log.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <string>
#include <system_error>

#include "support/error.h"

namespace tilewright {
namespace {

const char* log_path() {
  const char* path = std::getenv("TILEWRIGHT_LOG");
  return path != nullptr && *path != '\0' ? path : nullptr;
}

/// A count of launches that all the processes of a recording share, or null outside one.
uint64_t* shared_counter() {
  static uint64_t* const counter = []() -> uint64_t* {
    const char* path = std::getenv("TILEWRIGHT_LOG_COUNTER");
    if (path == nullptr || *path == '\0') return nullptr;
    const int descriptor = open(path, O_RDWR | O_CLOEXEC);
    const bool fits = descriptor >= 0 && lseek(descriptor, 0, SEEK_END) == sizeof(uint64_t);
    void* mapped = fits ? mmap(nullptr, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
                        : MAP_FAILED;
    if (descriptor >= 0) close(descriptor);
    if (mapped == MAP_FAILED)
      throw UserError(cat("TILEWRIGHT_LOG_COUNTER: ", path, " is not the counter of a `tilewright record`"));
    return static_cast<uint64_t*>(mapped);
  }();
  return counter;
}

class LogFile {
 public:
  void append(const char* path, std::string_view line) {
    // Asking whether the file was removed or renamed costs as much as the write, so a burst asks once.
    const Clock::time_point now = Clock::now();
    if (path_ != path || now - checked_ > std::chrono::milliseconds(1)) {
      follow(path);
      checked_ = now;
    }
    while (!line.empty()) {
      const ssize_t written = write(descriptor_, line.data(), line.size());
      if (written < 0 && errno != EINTR) fail(path);
      if (written > 0) line.remove_prefix(written);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  [[noreturn]] void fail(const char* path) {
    const std::string cause = std::generic_category().message(errno);
    path_.clear();
    throw UserError(cat("TILEWRIGHT_LOG: cannot write to ", path, ": ", cause));
  }

  bool is_ours(const struct stat& file) const {
    return file.st_dev == opened_.st_dev && file.st_ino == opened_.st_ino;
  }

  void follow(const char* path) {
    struct stat file {};
    // A program that closes all its descriptors may since have been given this number again.
    const bool is_open = descriptor_ >= 0 && fstat(descriptor_, &file) == 0 && is_ours(file);
    if (!(is_open && stat(path, &file) == 0 && is_ours(file))) {
      if (is_open) close(descriptor_);
      descriptor_ = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
      if (descriptor_ < 0 || fstat(descriptor_, &opened_) != 0) fail(path);
    }
    path_ = path;
  }

  std::string path_;
  int descriptor_ = -1;
  struct stat opened_ {};
  Clock::time_point checked_;
};

/// Without the system call that getpid makes.
pid_t process_id() {
  static pid_t id = [] {
    pthread_atfork(nullptr, nullptr, [] { id = getpid(); });
    return getpid();
  }();
  return id;
}

void append_number(std::string& text, std::string_view before, int64_t number) {
  std::array<char, 20> digits{};
  text.append(before).append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

}  // namespace

bool is_logging() { return log_path() != nullptr || shared_counter() != nullptr; }

void log_launch(std::string_view head, const Grid& grid, bool captured) {
  if (uint64_t* counter = shared_counter()) ++std::atomic_ref(*counter);
  const char* path = log_path();
  if (path == nullptr) return;
  static LogFile file;
  static std::string line;
  line = head;
  append_number(line, ",\"pid\":", process_id());
  // The grid comes last, so that a reader can tell by the text before it that it has seen this line.
  line += captured ? ",\"capture\":true" : ",\"capture\":false";
  append_number(line, ",\"grid\":[", grid[0]);
  append_number(line, ",", grid[1]);
  append_number(line, ",", grid[2]);
  line += "]}\n";
  file.append(path, line);
}

}  // namespace tilewright
