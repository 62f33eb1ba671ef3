// legalize_dots.h: rewrites the dots that no tensor core takes as they stand.
#pragma once

#include "ir/ir.h"
#include "target/target.h"

namespace tilewright {

/// Afterwards sums are at least 32 bits wide and f32 is multiplied as tf32 or ieee. fp8 factors are left only
/// where `sm` has instructions for them and the kernel accepts the few bits in which Hopper's sum them.
void legalize_dots(Kernel& kernel, const Target& target);

}  // namespace tilewright
