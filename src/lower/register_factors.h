// register_factors.h: keeps clear of a fault in ptxas.
//
// Before 13.3, ptxas may give a wgmma's register factor the registers of an earlier wgmma's, even if a loop
// needs that one again. The result is silently wrong. It cannot do so where both are in flight at once, as
// they are in a rotated loop.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Whether some wgmma takes registers that were set outside such a loop.
bool has_endangered_factor(const Kernel& kernel);

}  // namespace tilewright
