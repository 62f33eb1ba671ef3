// squeeze_accesses.h: an access to a matrix with further axes of extent 1 becomes one to the matrix.
//
// A descriptor of a batched tensor gives blocks such as 1x64x64, which the kernel reshapes for its dots.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Only in a kernel with dots. Tells whether it changed anything.
bool squeeze_accesses(Kernel& kernel);

}  // namespace tilewright
