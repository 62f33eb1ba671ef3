// group_channels.h: which streams travel together, and which channels share a ring.
#pragma once

#include "schedule/find_streams.h"
#include "schedule/schedule.h"

namespace tilewright {

std::vector<Channel> group_channels(const Kernel& kernel, const Team& team,
                                    const std::vector<Stream>& streams, const NativeOptions& options);

}  // namespace tilewright
