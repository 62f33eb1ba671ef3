#include "runtime/log_block.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>

namespace tilewright {
namespace {

std::atomic<const char*> mapped_begin, mapped_end;
std::atomic<bool> was_truncated;
struct sigaction outer_handler;

/// Touching a page that was cut from its file raises SIGBUS. The copy then ends in memory of no file.
void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  const char *begin = mapped_begin, *end = mapped_end, *address = static_cast<const char*>(info->si_addr);
  const bool is_fault = info->si_code > 0;
  if (is_fault && begin <= address && address < end &&
      mmap(const_cast<char*>(begin), end - begin, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
    was_truncated = true;
    return;
  }
  sigaction(number, &outer_handler, nullptr);
  if (!is_fault) raise(number);  // A fault comes again by itself.
}

/// A handler that replaced ours is left in place.
bool handles_bus_errors() {
  static const bool installed = [] {
    struct sigaction ours {};
    ours.sa_sigaction = on_bus_error;
    ours.sa_flags = SA_SIGINFO;
    return sigaction(SIGBUS, &ours, &outer_handler) == 0;
  }();
  struct sigaction current {};
  return installed && sigaction(SIGBUS, nullptr, &current) == 0 && current.sa_sigaction == on_bus_error;
}

std::string_view text_of(std::string_view line) { return line.substr(0, line.size() - 1); }

std::string_view end_of(std::string_view text) {
  return text.substr(text.size() - std::min<size_t>(text.size(), 80));
}

}  // namespace

bool LogBlock::suits(int descriptor) {
  struct statfs system {};
  if (fstatfs(descriptor, &system) != 0) return false;
  switch (system.f_type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC: return handles_bus_errors();
    default: return false;
  }
}

std::string LogBlock::starting_with(std::string_view line) {
  std::string block(text_of(line));
  block.resize(kBytes, ' ');
  block.back() = '\n';
  return block;
}

void LogBlock::open(int descriptor, off_t end, std::string_view line) {
  const off_t start = end - static_cast<off_t>(kBytes), first_page = start - start % sysconf(_SC_PAGESIZE);
  if (start < 0) return;
  const auto size = static_cast<size_t>(end - first_page);
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, first_page);
  if (pages == MAP_FAILED) return;
  pages_ = {static_cast<char*>(pages), size};
  next_ = static_cast<char*>(pages) + (start - first_page) + text_of(line).size();
  latest_ = end_of(text_of(line));
  end_ = end;
  was_truncated = false;
  mapped_begin = pages_.data();
  mapped_end = pages_.data() + size;
}

bool LogBlock::add(std::string_view line) {
  if (!is_open()) return false;
  // After a truncation, these pages may be empty or another process's.
  if (line.size() < static_cast<size_t>(pages_.data() + pages_.size() - next_) && pages_.back() == '\n' &&
      *next_ == ' ' && std::string_view(next_ - latest_.size(), latest_.size()) == latest_) {
    // The newline first, so that a kill in mid-copy leaves the line before whole.
    *next_++ = '\n';
    std::atomic_signal_fence(std::memory_order_seq_cst);
    next_ = std::ranges::copy(text_of(line), next_).out;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    latest_ = end_of(text_of(line));
    if (!was_truncated) return true;
  }
  close();
  return false;
}

void LogBlock::close() {
  if (!is_open()) return;
  mapped_end = nullptr;
  munmap(const_cast<char*>(pages_.data()), pages_.size());
  pages_ = {};
}

}  // namespace tilewright
