// execute.h: runs tile IR on the CPU, a whole tile at a time.
#pragma once

#include "ir/ir.h"
#include "support/launch.h"

namespace tilewright {

/// Runs every program of the grid, starting them in order of their ids. An access outside the
/// arguments' storage, or a failed assert, is a KernelFault. Scheduled code is Unsupported.
void execute(const Kernel& kernel, const Launch& launch);

}  // namespace tilewright
