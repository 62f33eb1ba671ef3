// order_memory.h: keeps a program's accesses to global memory in order across its threads.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// A program is sequential, but different threads run its accesses. This puts a barrier between two that
/// may overlap, one of them a write. In loops and roles it first tries to guard that they use different
/// storage.
void order_memory(Kernel& kernel, bool roles, Assumptions& assumptions);

}  // namespace tilewright
