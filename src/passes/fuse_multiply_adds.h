// fuse_multiply_adds.h: decides, once for a kernel, which products are added without being rounded.
//
// Later passes copy expressions: into chunks, peeled iterations and roles. A compiler that fused each copy
// by itself could round one value in two ways, and `x == max(x)` would hold nowhere. So nothing after this
// pass may fuse: not NVRTC, ptxas or the simulator's compiler.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Takes the f32 and f64 products that have one reader, since a second would see them rounded. A sum or a
/// difference becomes an fma. The operand of a reduction that adds is marked {summed}.
void fuse_multiply_adds(Kernel& kernel);

}  // namespace tilewright
