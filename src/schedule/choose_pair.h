// choose_pair.h: whether two blocks can share their dots.
//
// The blocks of a pair run programs that are neighbours along x. Each holds its own first factor and sums,
// and half the columns of the second factor, so each fetches a third less. The first block issues for both.
#pragma once

#include "schedule/find_streams.h"
#include "schedule/schedule.h"

namespace tilewright {

/// Adds the guard that a schedule whose grid `shares_dots` needs, or throws Unfit.
void require_pair(const Kernel& kernel, const Schedule& schedule, Decisions& decisions);

}  // namespace tilewright
