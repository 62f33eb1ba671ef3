// launch.h: what a launch consists of, on any backend.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

namespace tilewright {

using Grid = std::array<int64_t, 3>;

/// The addresses [begin, end).
struct Storage {
  uint64_t begin = 0;
  uint64_t end = 0;
};

struct Argument {
  /// An address, a sign-extended integer (an i1 is 0 or 1), or a float's bits in its own format.
  uint64_t bits = 0;
  /// The whole allocation behind a pointer. Empty if it is unknown, or the argument is no pointer.
  Storage storage;
};

struct Launch {
  Grid grid{1, 1, 1};
  std::vector<Argument> arguments;  ///< One for each parameter of the kernel.
  /// If set, a launch on the CPU calls it a few times a second on the launching thread. It may throw.
  std::function<void()> poll;
};

}  // namespace tilewright
