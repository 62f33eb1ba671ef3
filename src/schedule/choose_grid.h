// choose_grid.h: whether the blocks of a kernel with roles are persistent, and whether they run in pairs.
#pragma once

#include "schedule/find_streams.h"
#include "schedule/schedule.h"

namespace tilewright {

/// Adds the guards that this relies on.
GridSchedule choose_grid(const Kernel& kernel, const Team& team, const std::vector<Stream>& streams,
                         Decisions& decisions);

/// The number of programs in the launch.
ExprId count_programs(Assumptions& host);

}  // namespace tilewright
