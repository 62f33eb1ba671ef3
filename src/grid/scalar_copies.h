// scalar_copies.h: computes a scalar for one member of a group at a time.
//
// The host can bound such copies, and no threads must meet for them. Members that do not exist repeat the
// last that does.
#pragma once

#include "grid/members.h"

namespace tilewright {

/// The largest group for which that is done.
constexpr int64_t kMostScalarCopies = 8;

/// Whether elementwise ops alone lead from `member` to `value`, wherever that depends on it.
bool is_arithmetic_on(const Value* member, const Value* value, const Dependence& dependence);

class ScalarCopies {
 public:
  ScalarCopies(const Group& group, const Dependence& dependence) : group_(group), dependence_(dependence) {}

  /// Whether arithmetic alone gives `scalar`, and decides whether a member gets to `reader`.
  bool can_copy(const Value* scalar, const Op& reader) const;

  /// Starts the copies for the member at `place` in the group.
  ValueMap member_at(Builder& builder, Value* place) const;
  Value* copy(Builder& builder, Value* value, ValueMap& copies) const;

  /// Over the members, just before `reader`. Those that do not get there count as 0, or for MinS not at all.
  Value* combine(Opcode opcode, Value* scalar, Op& reader) const;
  /// The least over all members, whether they get to `reader` or not.
  Value* lower_bound(Value* scalar, Op& reader) const;

 private:
  /// The regions around `op` on which members may disagree.
  std::vector<const Block*> disputed_around(const Op& op) const;
  Value* combine(Opcode opcode, Value* scalar, Op& reader, const std::vector<const Block*>& sides) const;

  const Group& group_;
  const Dependence& dependence_;
};

}  // namespace tilewright
