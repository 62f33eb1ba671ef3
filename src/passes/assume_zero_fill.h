// assume_zero_fill.h: a descriptor's padding is an argument, and nearly always zero.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// Where a flag among the parameters chooses between zero and another fill for a load, guards that it is
/// false. Copies to shared memory fill with zero only.
void assume_zero_fill(Kernel& kernel, Assumptions& assumptions);

}  // namespace tilewright
