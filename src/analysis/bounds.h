// bounds.h: the least and the greatest that a small whole number can be, from the ops that compute it.
#pragma once

#include "ir/ir.h"

namespace tilewright {

struct Bounds {
  int64_t low = 0;
  int64_t high = 0;

  bool within(int64_t least, int64_t most) const { return least <= low && high <= most; }
};

/// It remembers its answers, and also serves values that are made later.
class WholeNumbers {
 public:
  /// Of an integer read with its sign, or of a float that is always whole and never -0. Nothing if the value
  /// may be 2^24 or more from zero.
  std::optional<Bounds> of(const Value& value);
  bool is_within(const Value& value, int64_t least, int64_t most);
  /// The bounds of what `op` computes from its operands, if its type holds all of that exactly.
  std::optional<Bounds> exactly(const Op& op);

 private:
  std::optional<Bounds> unrounded(const Op& op);
  std::optional<Bounds> without_sign(const Value& integer);

  std::unordered_map<const Value*, std::optional<Bounds>> known_;
};

/// The whole numbers that an integer type or a float type holds without a gap, as far as they are small.
Bounds whole_numbers_in(Scalar scalar);

}  // namespace tilewright
