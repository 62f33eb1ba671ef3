// log_block.h: adds lines to a file without a system call for each.
//
// A block is appended as one long line: a real one, then blanks, then a newline. Later lines replace the
// blanks through a shared mapping. So the file is always lines of JSON, other processes append after the
// block, and a line is in the kernel's hands as soon as it is copied.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace tilewright {

/// A process has one at a time.
class LogBlock {
 public:
  static constexpr size_t kBytes = 1 << 16;

  LogBlock() = default;
  LogBlock(const LogBlock&) = delete;
  LogBlock& operator=(const LogBlock&) = delete;
  ~LogBlock() { close(); }

  /// Whether the file's system keeps mappings and appends in step, and a truncation would be survived.
  static bool suits(int descriptor);
  /// What to append to start a block. `line` ends with its newline, here and below.
  static std::string starting_with(std::string_view line);

  /// The block that `line` started ends at `end`. If it cannot be mapped, it stays closed.
  void open(int descriptor, off_t end, std::string_view line);
  /// False, and then closed, if it is full or the file no longer holds it.
  bool add(std::string_view line);
  void close();

  bool is_open() const { return !pages_.empty(); }
  off_t end() const { return end_; }

 private:
  std::string_view pages_;
  char* next_ = nullptr;  ///< The first blank.
  std::string latest_;    ///< The end of the line before it, which names this process.
  off_t end_ = 0;
};

}  // namespace tilewright
