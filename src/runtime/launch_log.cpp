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

#include "runtime/log_block.h"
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

/// Without the system call that getpid makes.
pid_t process_id() {
  static pid_t id = [] {
    pthread_atfork(nullptr, nullptr, [] { id = getpid(); });
    return getpid();
  }();
  return id;
}

class LogFile {
 public:
  explicit LogFile(void (*poll)()) : poll_(poll) {}

  void append(const char* path, std::string_view line) {
    const Clock::time_point now = Clock::now();
    // Asking whether the file was removed or renamed costs more than a line, so a burst asks now and then.
    if (path_ != path || process_ != process_id() || now - checked_ > kMoment) {
      const off_t size = follow(path);
      checked_ = now;
      // After a pause, a line goes behind whatever others have written meanwhile.
      if (block_.is_open() && now - latest_ > kMoment && size != block_.end()) slow_down();
      if (now - latest_ > kBurstTime) slow_down();
    }
    latest_ = now;
    if (lines_ == 0) counting_since_ = now;
    if (++lines_ == kBurstLines) {
      is_busy_ = now - counting_since_ < kBurstTime;
      lines_ = 0;
    }

    if (block_.add(line)) return;
    if (is_busy_ && is_mappable_ && line.size() < LogBlock::kBytes / 8 && LogBlock::suits(descriptor_)) {
      write_whole(path, LogBlock::starting_with(line));
      block_.open(descriptor_, lseek(descriptor_, 0, SEEK_CUR), line);
      is_mappable_ = block_.is_open();
    } else {
      is_busy_ = false;
      write_whole(path, line);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds kMoment{1}, kBurstTime{100};
  static constexpr int kBurstLines = 256;

  void slow_down() {
    block_.close();
    is_busy_ = false;
    lines_ = 0;
  }

  [[noreturn]] void fail(const char* path) {
    const std::string cause = std::generic_category().message(errno);
    path_.clear();
    slow_down();
    throw UserError(cat("TILEWRIGHT_LOG: cannot write to ", path, ": ", cause));
  }

  void write_whole(const char* path, std::string_view text) {
    std::string rest;
    for (;;) {
      const ssize_t written = write(descriptor_, text.data(), text.size());
      if (written < 0 && errno != EINTR) fail(path);
      if (written > 0) text.remove_prefix(written);
      if (text.empty()) break;
      text = rest = std::string(text);  // A signal's handler may log a line of its own.
      poll_();
    }
  }

  bool is_ours(const struct stat& file) const {
    return file.st_dev == opened_.st_dev && file.st_ino == opened_.st_ino;
  }

  /// Opens the file that now has this name, if that is not open yet, and gives its size.
  off_t follow(const char* path) {
    struct stat file {};
    // A program that closes all its descriptors may since have been given this number again.
    const bool is_open = descriptor_ >= 0 && fstat(descriptor_, &file) == 0 && is_ours(file);
    const bool exists = stat(path, &file) == 0;
    // A forked child must share neither its parent's block nor its position in the file.
    if (!(is_open && exists && is_ours(file) && process_ == process_id())) {
      slow_down();
      if (is_open) close(descriptor_);
      constexpr int kFlags = O_APPEND | O_CREAT | O_CLOEXEC;
      // Mapping needs the right to read, which would change how a pipe behaves.
      descriptor_ = !exists || S_ISREG(file.st_mode) ? open(path, O_RDWR | kFlags, 0666) : -1;
      is_mappable_ = descriptor_ >= 0;
      if (descriptor_ < 0) descriptor_ = open(path, O_WRONLY | kFlags, 0666);
      if (descriptor_ < 0 || fstat(descriptor_, &opened_) != 0) fail(path);
      process_ = process_id();
    }
    path_ = path;
    return file.st_size;
  }

  void (*poll_)();
  std::string path_;
  int descriptor_ = -1;
  pid_t process_ = 0;
  struct stat opened_ {};
  LogBlock block_;
  bool is_mappable_ = false, is_busy_ = false;
  int lines_ = 0;
  Clock::time_point checked_, latest_, counting_since_;
};

void append_number(std::string& text, std::string_view before, int64_t number) {
  std::array<char, 20> digits{};
  text.append(before).append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

}  // namespace

bool is_logging() { return log_path() != nullptr || shared_counter() != nullptr; }

bool has_relative_log() {
  const char* path = log_path();
  return path != nullptr && *path != '/';
}

void log_launch(std::string_view head, const Grid& grid, bool captured, void (*poll)()) {
  if (uint64_t* counter = shared_counter()) ++std::atomic_ref(*counter);
  const char* path = log_path();
  if (path == nullptr) return;
  static LogFile file(poll);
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
