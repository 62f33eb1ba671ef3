// simplify.h: target-neutral clean-up.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Folds integer constants and identities, computes on scalars what is the same in every element, merges
/// repeated ops, hoists scalars out of loops, and removes dead code. It changes no bit of any result.
void simplify(Kernel& kernel);

/// Turns `c + dot(a, b, 0)` into `dot(a, b, c)`. That changes the order of a sum, so it must come before the
/// variants of a kernel part.
void fuse_dots_with_sums(Kernel& kernel);

}  // namespace tilewright
