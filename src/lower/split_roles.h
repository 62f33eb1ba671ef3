// split_roles.h: turns one program into a producer and its consumers, joined by channels.
#pragma once

#include "schedule/plan.h"

namespace tilewright {

/// Afterwards the kernel's body holds the channels and the two roles. Does nothing without channels.
void split_roles(Kernel& kernel, const Plan& plan);

/// The last role of a specialized kernel; otherwise its whole body.
Block& compute_block(const Kernel& kernel);

}  // namespace tilewright
