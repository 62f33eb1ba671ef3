// thread_order.h: which accesses to global memory are in order already, once layouts are known.
//
// A thread keeps the order of its own accesses. So two need no barrier between them if every address that
// both can touch is touched by one same thread, as when a tile is updated in place, or a loop stores one
// after another.
#pragma once

#include "analysis/assumptions.h"
#include "assign/choose_layouts.h"

namespace tilewright {

/// order_memory, for a kernel without roles whose layouts are assigned.
void order_threads(Kernel& kernel, const Layouts& layouts, Assumptions& assumptions);

}  // namespace tilewright
