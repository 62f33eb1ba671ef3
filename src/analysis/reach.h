// reach.h: the bytes that a kernel can reach through each of its arguments.
//
// Servers cut inputs and outputs from one workspace, so their storages overlap although their elements do
// not.
#pragma once

#include "ir/ir.h"
#include "launch/launch_plan.h"

namespace tilewright {

/// Gives each Disjoint guard of `plan` the reach of its arguments, where the host can bound all their
/// accesses. `kernel` is the one that the user launches.
void add_reaches(const Kernel& kernel, LaunchPlan& plan);

}  // namespace tilewright
