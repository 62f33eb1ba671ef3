// choose_schedule.h: the roles, channels, registers and grid of one candidate.
#pragma once

#include "schedule/find_streams.h"
#include "schedule/schedule.h"
#include "views/raise_views.h"

namespace tilewright {

/// All but the loops. `not_raised` comes from raise_views. Throws Unfit if a role would have nothing to do.
Schedule choose_schedule(const Kernel& kernel, const Team& team, const std::vector<Stream>& streams,
                         const DeclinedAccesses& not_raised, Decisions& decisions);

}  // namespace tilewright
