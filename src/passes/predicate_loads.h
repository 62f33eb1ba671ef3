// predicate_loads.h: a small branch that only loads becomes masks and selects.
//
//   x = if c { load p, m } else { y }      becomes      x = select c, (load p, m & c), y
//
// Its loads are then in flight beside their neighbours, where a branch would wait for them by itself.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Leaves a branch whose arms would give each of `threads` more than a few instructions.
void predicate_loads(Kernel& kernel, int threads);

/// Masks off all of `load` unless the scalar `condition` holds.
void load_only_if(Op& load, Value* condition);

}  // namespace tilewright
