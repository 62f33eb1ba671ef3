// simplify.h: target-neutral clean-up.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Folds integer constants and identities, computes on scalars what is the same in every element, merges
/// repeated ops, hoists scalars out of loops, turns `c + dot(a, b, 0)` into `dot(a, b, c)`, and removes
/// dead code.
void simplify(Kernel& kernel);

}  // namespace tilewright
