// remove_dead_code.h: deletes what no effect depends on.
#pragma once

#include "analysis/slice.h"

namespace tilewright {

/// Removes unused ops, and the values that loops and branches carry for nothing.
void remove_dead_code(Kernel& kernel);

/// Removes from `block` all that is not in `live`, effects included.
void keep_only(Block& block, const Slice& live);

}  // namespace tilewright
