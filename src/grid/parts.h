// parts.h: computes one of several equal parts of a tile.
//
// A range along the axis becomes a shorter one that starts at the part. Whatever an op needs whole, such as
// the other operand of a dot, stays as it is, and so is computed again for each part.
#pragma once

#include "grid/resizer.h"

namespace tilewright {

class Parts : public Resizer {
 public:
  /// `part` is an i32 below `count`.
  Parts(Value* part, int64_t count) : part_(part), count_(count) {}

  /// The axes along which `value` has been divided.
  std::set<int> axes_of(const Value* value) const;

 private:
  Type resized_type(const Type& type, int axis) const override;
  Value* make(Value* value, int axis) override;

  Value* part_;
  int64_t count_;
  std::map<const Value*, std::set<int>> axes_;
};

}  // namespace tilewright
