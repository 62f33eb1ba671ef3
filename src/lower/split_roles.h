// split_roles.h: turns one program into its roles, joined by channels.
#pragma once

#include "schedule/schedule.h"

namespace tilewright {

/// Afterwards the kernel's body holds the channels and the roles. Does nothing without roles.
void split_roles(Kernel& kernel, const Schedule& schedule);

/// The computing role of a specialized kernel; otherwise its whole body.
Block& compute_block(const Kernel& kernel);

}  // namespace tilewright
