// tokens.h: decides which accesses wait for which.
//
// Tile IR runs accesses in any order but what tokens impose, and a token that is not needed costs a barrier
// or a stage of the pipeline. Accesses that are alike (the same base pointer, the same effects) form a group,
// and each group has one token that stands for all its members so far.
//
//   - A read waits for the writes that it may overlap, and a write for those reads and writes.
//   - A release waits for everything, and everything waits for an acquire. A barrier is both.
//   - A store in a loop waits for itself, unless it moves on by a whole tile each time.
//   - Different arguments overlap, unless a guard shows that they do not.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright::tileir {

struct TokenPlan {
  std::unordered_map<const Op*, int> group_of;
  std::vector<std::vector<int>> waits_for;  ///< By group.
  std::vector<bool> is_awaited;

  /// The groups whose tokens a loop or a branch must hand on.
  std::vector<int> changed_by(const Op& op) const;
};

TokenPlan plan_tokens(const Kernel& kernel, Assumptions& assumptions);

}  // namespace tilewright::tileir
