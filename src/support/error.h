// error.h: source locations, and the exceptions that carry failures to the user.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>

namespace tilewright {

/// Joins whatever can be written to a stream.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// A place in the user's source. Line 0 means unknown.
struct Location {
  std::string file;
  int line = 0;
  int column = 0;

  bool known() const { return line > 0; }
  /// "file:line: ", or nothing for an unknown place.
  std::string prefix() const { return known() ? cat(file, ":", line, ": ") : ""; }
  bool operator==(const Location&) const = default;
};

/// The input is wrong: malformed text, a bad option, a missing library.
class UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  UserError(const Location& where, const std::string& what) : runtime_error(where.prefix() + what) {}
};

/// The kernel is legal, but uses something that this backend cannot compile.
class Unsupported : public UserError {
 public:
  using UserError::UserError;
};

/// A running kernel did something illegal, and the CPU executor or the simulator saw it.
class KernelFault : public UserError {
 public:
  using UserError::UserError;
};

/// The kernel needs more of `resource` than the GPU has. Autotuners skip such a config.
class OutOfResources : public UserError {
 public:
  OutOfResources(std::string resource, int64_t required, int64_t limit)
      : UserError(cat("out of ", resource, ": ", required, " needed, ", limit, " available")),
        resource(std::move(resource)),
        required(required),
        limit(limit) {}

  std::string resource;
  int64_t required;
  int64_t limit;
};

/// Our own bug.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

template <class... Parts>
void internal_check(bool holds, const Parts&... message) {
  if (!holds) throw InternalError(cat(message...));
}

}  // namespace tilewright
