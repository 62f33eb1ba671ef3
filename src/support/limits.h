// limits.h: how large an input may be. docs/limits.md lists these for users.
#pragma once

#include "support/error.h"

namespace tilewright {

/// Inputs past a limit are Unsupported: they may be legal, and another compiler may take them.
struct Limit {
  int64_t most;
  const char* fault;
  const char* unit;

  std::string message() const { return cat(fault, ": the limit is ", most, " ", unit); }
  void check(size_t amount, const Location& where) const {
    if (amount > static_cast<size_t>(most)) throw Unsupported(where, message());
  }
};

constexpr Limit kFileLimit{64 << 20, "the file is too large", "bytes"};
constexpr Limit kNestingLimit{200, "this is nested too deeply", "levels"};
/// After inlining, which can grow a small text exponentially.
constexpr Limit kOpLimit{250'000, "the kernel is too long", "ops"};
/// Triton's own limit is 2^20.
constexpr Limit kElementLimit{1 << 24, "the tile is too large", "elements"};
constexpr Limit kAxisLimit{64, "the tile has too many axes", "axes"};

}  // namespace tilewright
