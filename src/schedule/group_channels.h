// group_channels.h: which streams travel together, and which channels share a ring.
#pragma once

#include "schedule/plan.h"

namespace tilewright {

std::vector<ChannelPlan> group_channels(const Kernel& kernel, const Team& team,
                                        const std::vector<Stream>& streams, const NativeOptions& options);

}  // namespace tilewright
