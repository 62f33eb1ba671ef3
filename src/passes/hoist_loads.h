// hoist_loads.h: loads go before the arithmetic and the reductions that do not feed them.
//
// ptxas moves no load above a shuffle or a barrier, so a norm that loads its weights after its sum would wait
// for memory twice. It also sinks the loads of long tiles into their arithmetic, unless the last has
// {ends_group}.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// For a kernel without dots, whose `threads` may have that many `registers` each. A load passes no op that
/// orders or traps, and a store only under a guard. Asserts move with the loads, and keep their place among
/// them.
void hoist_loads(Kernel& kernel, int threads, int registers, Assumptions& assumptions);
/// The same for a kernel that has dots, but none in a loop.
void hoist_loads_above_dots(Kernel& kernel, int threads, int registers);

}  // namespace tilewright
