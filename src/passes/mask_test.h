// mask_test.h: asks about every element of a mask that compares ranges, with a few scalar ops.
#pragma once

#include "ir/builder.h"

namespace tilewright {

/// Builds a scalar that is true only if every element of `mask` has the wanted value. Null if there is none.
Value* test_mask(const Builder& builder, Value* mask, bool wanted);
bool can_test_mask(Value* mask, bool wanted);

}  // namespace tilewright
