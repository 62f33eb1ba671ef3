// members.h: computes a value for several neighbours at once, as `vmap` would.
//
// The neighbours, or members, are programs or iterations with consecutive indices. Their tiles are laid end
// to end along one axis, so that with two members a 64x32 tile becomes 128x32 or 64x64, and a scalar a vector
// of two. What is the same for all of them is computed once.
//
// An index that one member's range continues from the last, as in `pid * 64 + arange(64)`, becomes the first
// member's with a longer range: `first * 64 + arange(128)`. So the result reads like a kernel that was
// written for larger blocks, and views, masks and alignment are found in it as in any other.
#pragma once

#include "analysis/dependence.h"
#include "analysis/index_forms.h"
#include "grid/resizer.h"

namespace tilewright {

struct Group {
  Value* member = nullptr;  ///< The index as the kernel reads it. In the end it is to be replaced by
  Value* first = nullptr;   ///< that of the first member, which exists.
  Value* count = nullptr;   ///< Members from this index on do not exist.
  ExprId most = -1;         ///< The host's bound on `count`.
  int64_t size = 1;
};

/// Whether `index` at lane `extent` of `axis` is what the next value of `member` gives at lane 0.
bool continues(const Polynomial& index, const Polynomial& member, int axis, int64_t extent,
               IndexForms& forms);

class Members : public Resizer {
 public:
  Members(TiledKernel& tiled, const Group& group);

  bool varies(const Value* value) const { return dependence_.of(value) != 0; }
  const Dependence& dependence() const { return dependence_; }
  IndexForms& forms() { return forms_; }
  /// The axis along which the members' tiles of these pointers are neighbours in memory, if any.
  std::optional<int> adjacent_axis(Value* pointers);

  /// For a tile of `op` of type `tile`: true in the members that exist and get as far as `op`.
  Value* active_at(Op& op, const Type& tile, int axis);
  /// The vector of members for which `region` runs. A loop must count its iterations.
  Value* running(Op& control);
  /// `vector`, with each member's element repeated throughout its tile.
  Value* for_each_member(Builder& builder, Value* vector, const Type& tile, int axis) const;

  /// Replaces the member's index and removes dead code.
  void finish();

 private:
  Type resized_type(const Type& type, int axis) const override;
  Value* make(Value* value, int axis) override;
  Value* handed_on(Op& loop, Value* current, Value* next, int axis) override;

  Builder just_after(const Value& value) const;
  Value* repeat_shared(Value* value, int axis);
  Value* stretch(Builder& builder, Value* wide, const Shape& shape, int axis) const;
  Value* move_members(Value* value, int from, int to);
  Value* unfold(Builder& builder, Value* wide, const Shape& shape, int axis) const;
  Value* across_members_axis(Value* value, int axis);
  Value* keep_divisor(Value* scalar);
  Value* make_load(Value* value, int axis);
  Value* make_dot(Value* value, int axis);

  std::optional<Form> form_of(Value* value);
  bool is_continued(Value* value, int axis);
  bool goes_on(const Polynomial& index, int axis, int64_t extent);
  Value* lengthen(Value* value, int axis);

  TiledKernel& tiled_;
  const Group group_;
  const Dependence dependence_;
  IndexForms forms_;
  Polynomial member_;
  std::map<std::pair<const Value*, int>, Value*> lengthened_;
  std::unordered_map<const Value*, int> loaded_along_;
  std::unordered_map<const Op*, Value*> running_;
};

}  // namespace tilewright
