// fix_sum_trees.h: gives each sum an order that no tiling changes.
//
// A reduction otherwise takes its elements as its layout has them, and each tiling has another layout. A
// {tree} lists the bits of the index along the axis. The first bit pairs each element with the one that
// differs in just that bit, the second pairs those results, and so on. Any layout can do that, but it is
// cheapest if the bits that a thread's registers hold come first. So the tree is chosen for the layout that
// the tile is likely to get, which a backend may then correct (BackendLimits::fit_trees).
#pragma once

#include "ir/ir.h"

namespace tilewright {

void fix_sum_trees(Kernel& kernel, int warps);

}  // namespace tilewright
