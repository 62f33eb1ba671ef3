// accumulations.h: sums of products that start at zero, and that nothing reads until they are whole.
//
//   sum = for (..., partial = zero) {        One accumulation of two dots. Its total is `sum`, and its first
//     next = dot a, b, partial               step is the loop.
//     last = if more { yield dot c, d, next } else { yield next }
//     yield last
//   }
//
// No thread needs such a sum on its way, so it can grow in tensor memory while the consumers do other work.
#pragma once

#include "analysis/uses.h"

namespace tilewright {

struct Accumulation {
  Value* total = nullptr;
  Op* first = nullptr;     ///< The first step: a dot, loop or branch in the block of `total`.
  std::vector<Op*> dots;   ///< All on tcgen05, and of one kind.
  Values partial;          ///< Every value that is the sum so far, with `total`.
  std::vector<Use> steps;  ///< Every operand that takes one of those on, or the first zero.
};

/// Follows `total` back to its zero, whoever else may read the values on the way.
std::optional<Accumulation> trace_accumulation(Value& total);

/// The longest whose dots all `qualify`. No two share a dot.
std::vector<Accumulation> find_accumulations(const Kernel& kernel,
                                             const std::function<bool(const Op&)>& qualify);

}  // namespace tilewright
