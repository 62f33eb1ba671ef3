// choose_roles.h: the roles of a specialized kernel, and how they share the SM's registers.
#pragma once

#include "schedule/find_streams.h"
#include "schedule/schedule.h"

namespace tilewright {

/// `schedule` has the streams' channels. This adds the roles, and the channels for what they compute.
void choose_roles(const Kernel& kernel, const std::vector<Stream>& streams, Schedule& schedule,
                  Decisions& decisions);

}  // namespace tilewright
