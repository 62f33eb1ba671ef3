// narrow_operands.h: packed weights and their scales are narrowed before their loop is re-tiled.
//
// In `w + depths // 2`, one iteration's addresses do not visibly continue the last one's, and the profile
// would count each byte twice. After passes/narrow_loads.h, it is an ordinary load of a smaller tile.
#pragma once

#include "grid/tiled_kernel.h"

namespace tilewright {

/// For the matrices from which a loop computes the operands of its dots.
void narrow_operands(TiledKernel& tiled);

}  // namespace tilewright
