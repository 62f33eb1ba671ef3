// resizer.h: rebuilds values with one of their axes longer or shorter.
//
// Merging, splitting and jamming all start from what a kernel stores, and ask for that tile at another size
// along one axis. To give it, an op asks the same of its operands, along the axes that lead to that one. New
// ops stand beside the old ones, which stay valid until dead code is removed.
#pragma once

#include "grid/tiled_kernel.h"

namespace tilewright {

class Resizer {
 public:
  Resizer() = default;
  Resizer(const Resizer&) = delete;
  Resizer& operator=(const Resizer&) = delete;
  virtual ~Resizer() = default;

  /// Throws a Refusal if some op has no such form.
  Value* resized(Value* value, int axis);

 protected:
  virtual Type resized_type(const Type& type, int axis) const = 0;
  /// The cases that differ between transformations. Null leaves `value` to the common ones.
  virtual Value* make(Value* value, int axis) = 0;
  /// What `loop` hands on in place of `next`, in an iteration that started with `current`.
  virtual Value* handed_on(Op& loop, Value* current, Value* next, int axis);

  /// Copies `op` for other operands, whose results have the shape that `shape_of` gives.
  static Op& rebuild(Op& op, const Values& operands, const std::function<Shape(const Value&)>& shape_of);
  /// The same, where all results are resized along `axis`. Gives the one for `value`.
  Value* rebuild(Value* value, const Values& operands, int axis);
  Values resized_operands(const Op& op, int axis);
  void remember(const Value* value, int axis, Value* result) { made_[{value, axis}] = result; }
  /// The axis of a reshape's operand at which the same elements begin as at `axis` of its result.
  static std::optional<int> axis_before_reshape(const Op& reshape, int axis);

 private:
  Value* make_common(Value* value, int axis);
  Value* carry_through_loop(Op& loop, size_t index, bool wants_result, int axis);
  Value* carry_through_while(Op& loop, const Value& value, int axis);
  Value* carry_through_branch(Op& branch, size_t index, int axis);

  std::map<std::pair<const Value*, int>, Value*> made_;
};

/// `value`, or a reshape or a broadcast of it.
Value* reshaped(Builder& builder, Value* value, const Shape& shape);
Value* broadcast(Builder& builder, Value* value, const Shape& shape);
Value* iota(Builder& builder, int64_t extent, int64_t start = 0);
/// Repeats `vector` along all other axes of `shape`.
Value* along_axis(Builder& builder, Value* vector, int axis, const Shape& shape);

}  // namespace tilewright
