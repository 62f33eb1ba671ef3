// step.h: what a kernel becomes for the CPU: closures that work on buffers at fixed offsets.
//
// A value is an array in row-major order, in the format that it has in memory; an i1 is a byte, 0 or 1.
// The results of a step never overlap its operands. A scalar's buffer has room for eight bytes, and the host
// is little-endian, so a scalar of any width can be written as a uint64_t.
#pragma once

#include <cstring>

#include "ir/ir.h"
#include "support/launch.h"

namespace tilewright::cpu {

/// Where a buffer starts in a worker's memory.
using Offset = size_t;

class Crew;
class Observer;

/// One thread, and the program that it is running.
struct Worker {
  Crew& crew;
  const Launch& launch;
  std::byte* memory = nullptr;
  int64_t number = 0;  ///< Of the program, counting along x first.
  Grid id{};
  bool is_launcher = false;
  unsigned ticks = 0;
  int64_t idle_polls = 0;  ///< Trips of a waiting loop since the program last changed global memory.
  bool stalled = false;
  Observer* observer = nullptr;
  bool prints = true;

  template <class T = std::byte>
  T* at(Offset offset) const {
    return reinterpret_cast<T*>(memory + offset);
  }

  /// Every loop calls this on each trip. It throws if the program should stop.
  void tick();
  /// Likewise for a loop that may be waiting for another program.
  void wait();
  void stop_waiting();
  [[noreturn]] void fault(const Op& op, const std::string& message) const;
};

using Step = std::function<void(Worker&)>;

/// The buffers of an op's operands and results.
struct Buffers {
  std::vector<Offset> in;
  std::vector<Offset> out;
};

/// Element `index` of an array whose elements have `bytes` bytes, zero-extended.
inline uint64_t read_bits(const std::byte* array, int bytes, size_t index = 0) {
  uint64_t bits = 0;
  std::memcpy(&bits, array + index * bytes, bytes);
  return bits;
}

inline void write_bits(std::byte* array, int bytes, size_t index, uint64_t bits) {
  std::memcpy(array + index * bytes, &bits, bytes);
}

/// Gives `pick(T{})` for the unsigned integer type T of that size.
template <class Pick>
auto for_width(int bytes, const Pick& pick) {
  switch (bytes) {
    case 1: return pick(uint8_t{});
    case 2: return pick(uint16_t{});
    case 4: return pick(uint32_t{});
    default: return pick(uint64_t{});
  }
}

// The steps of a lowered kernel's ops. Each may keep a reference to its op.

/// Any op with the trait kElementwise, except bitcast and extern.
Step elementwise_step(const Op& op, const Buffers& buffers);
/// iota, splat, broadcast, transpose, join, split, gather or histogram.
Step shape_step(const Op& op, const Buffers& buffers);
Step dot_step(const Op& op, const Buffers& buffers);
Step print_step(const Op& op, const Buffers& buffers);
Step assert_step(const Op& op, const Buffers& buffers);

}  // namespace tilewright::cpu
