// find_sharing.h: what neighbouring programs must agree on in order to share an operand of each dot.
#pragma once

#include "analysis/dependence.h"

namespace tilewright {

/// If neighbours were equal in all of these, each dot would have an operand that is the same for them.
struct Sharing {
  /// Scalars, in program order: loads such as an expert's number, the comparisons of a search such as that
  /// for a sequence, and the conditions under which those run. No effect comes before the last, or outside
  /// its block.
  Values keys;
  /// Masks `range < scalar` in a loop, whose range advances with it. They agree while all are wholly true.
  Values bounds;
};

/// Nothing if there are no such values. Both lists are empty if neighbours share operands as it is.
std::optional<Sharing> find_sharing(const Kernel& kernel, Value* member);

/// The `while` that holds `key`, or else its own op.
Op& anchor_of(const Value& key);

/// The scalar that a bound compares with.
Value* limit_of(const Value& bound);

/// A bound's range at its largest lane is `first + last_lane + step * trip`, with `first` its first element.
struct BoundRange {
  int64_t last_lane = 0, step = 0;
};
std::optional<BoundRange> range_of_bound(const Value& bound);

}  // namespace tilewright
