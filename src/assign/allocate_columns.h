// allocate_columns.h: places the accumulators and operands of tcgen05's dots in tensor memory.
//
// An accumulator is in tensor memory from the first dot that adds to it until the wait that gives it back:
//
//   acc = for (..., sum = zero) {                  stored, unless it is zero, by the first dot
//     next = dot a, b, sum {async}; yield next     stays there
//   }
//   result = dot_wait acc                          loaded
//
// Two share columns only if the last wait for one comes before the first dot of the other. Each warp loads
// and stores its own lanes and makes every wait, so that wait orders all that it does in those columns.
// Channels and scales share theirs with nothing, but that an addend lies where its sums will.
#pragma once

#include <algorithm>
#include <array>
#include <unordered_map>
#include <vector>

#include "ir/ir.h"

namespace tilewright {

struct Columns {
  int first = 0;
  int count = 0;
};

struct Accumulator {
  Columns columns;
  const Op* dot = nullptr;  ///< The first.
  bool is_carried = false;  ///< Through control flow, so only a flag can tell whether a dot has begun it.
  bool starts_at_zero = true;
  bool mixes_kinds = false;  ///< Of operands. Only products of one kind run in order.
};

/// The slots of a channel in tensor memory.
struct TensorRing {
  Columns columns;  ///< Of all slots.
  int depth = 0;
  const Value* channel = nullptr;
  const Op* issue = nullptr;  ///< The first.
};

/// Dots take turns between two areas for their scales, so that one can be written under the dot before.
constexpr int kScaleAreas = 2;
/// The columns that hold one word of scales for each of that many rows.
inline int scale_columns(int64_t rows) { return std::max(4, static_cast<int>(rows / 32)); }

struct TensorColumns {
  std::vector<Accumulator> accumulators;
  /// Which of those it is, for each dot's result and for each value that is one in flight.
  std::unordered_map<const Value*, size_t> indices;
  std::unordered_map<const Op*, Columns>
      operands;  ///< By dot, for a first operand that comes from registers.
  std::vector<TensorRing> rings;
  std::array<Columns, 2> scales;  ///< For all dots' first and second operands, each kScaleAreas times over.
  int allocated = 0;              ///< A power of two from 32 on, or 0 if no dot runs on tcgen05.
};

/// Channels lose slots, the largest first, until all fits. Throws Unfit if it cannot.
TensorColumns allocate_columns(const Kernel& kernel);

/// A map of tensor memory, with a line for each thing in it.
std::string describe(const TensorColumns& memory);

}  // namespace tilewright
