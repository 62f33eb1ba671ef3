// scratch.h: the shared memory through which an op's threads exchange values.
//
// A role has one scratch area. An op that uses it starts with a barrier, and is done with it at its end.
#pragma once

#include "schedule/choose_layouts.h"

namespace tilewright {

int scratch_bytes(const Op& op, const Layouts& layouts);

/// Whether one thread runs this access for all that hold the element, and must hand them the result.
bool shares_result(const Op& access, const Layouts& layouts);

/// The warp bits of `layout` that move along `axis`, each mapped to the next free bit; the others to zero.
BitMap warps_along(const LinearLayout& layout, const Shape& shape, int axis);

/// The room that `count` elements of `type` take, rounded up so that the next array is aligned.
int array_bytes(const Type& type, int64_t count);

}  // namespace tilewright
