// assume_aligned.h: keeps aligned rows vectorizable when only their length is in doubt.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// Triton tells whether an argument is a multiple of 16, and of a descriptor's sizes nothing. Where the rows
/// of a matrix are aligned and only a parameter in the mask narrows its accesses, guards that a vector
/// divides it.
void assume_aligned(Kernel& kernel, Assumptions& assumptions);

}  // namespace tilewright
