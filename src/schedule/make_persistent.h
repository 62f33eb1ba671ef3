// make_persistent.h: each block loops over many of the user's programs.
#pragma once

#include "schedule/plan.h"

namespace tilewright {

/// Wraps each role in a loop that takes every num_blocks-th program, counting along x first, and computes
/// program ids from its index. Channels keep their state, so the producer fetches into the next program.
void make_persistent(Kernel& kernel, const Plan& plan);

}  // namespace tilewright
