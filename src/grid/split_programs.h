// split_programs.h: shares each program's work among several, by dividing the tiles that it stores.
//
// The parts run in any order, where the program's accesses had one. So no store may be in a loop, and each
// must be apart from every other access, unless that is a load of the very same elements. A store that cannot
// be divided belongs to the first part.
#pragma once

#include "grid/tiled_kernel.h"

namespace tilewright {

/// The largest tile that the kernel writes, or null.
const Op* main_store(const Kernel& kernel);

/// Divides along `axis` of the main store, and gives the new coordinate. Throws a Refusal if it cannot.
int split_programs(TiledKernel& tiled, int axis, int64_t factor);

}  // namespace tilewright
