// choose_deferral.h: whether a finished tile waits in registers, and leaves during the next tile's dots.
#pragma once

#include "schedule/find_streams.h"
#include "schedule/schedule.h"

namespace tilewright {

/// Adds the guards that this relies on.
bool choose_deferral(const Kernel& kernel, const std::vector<Stream>& streams, const Schedule& schedule,
                     Decisions& decisions);

}  // namespace tilewright
