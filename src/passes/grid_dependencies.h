// grid_dependencies.h: `gdc_wait` and `gdc_launch_dependents`, which Triton writes as asm that may do
// anything.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Turns that asm into grid_wait and grid_signal, which keep nothing from a producer.
void find_grid_dependencies(Kernel& kernel);

/// To wait earlier is always right. This leaves one wait, at the start, if any is in a loop, whose loads
/// would be prefetched past it; or if the kernel has `roles`, each of which must then wait.
void hoist_grid_waits(Kernel& kernel, bool roles);

}  // namespace tilewright
