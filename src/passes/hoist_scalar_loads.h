// hoist_scalar_loads.h: in a loop of dots, the loads of scalars go first.
//
// No ring brings a scalar, such as the decay of a chunk. Loaded where it is written, it would hold up the
// chain of dots for as long as memory takes to answer.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// Guards check that a load shares no storage with the stores that it passes.
void hoist_scalar_loads(Kernel& kernel, Assumptions& assumptions);

}  // namespace tilewright
