// deadlock.h: says who waits for what.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sim/cluster.h"

namespace tilewright::sim {

/// A heading, then a line for each run of threads that wait for the same thing.
std::string describe_deadlock(const std::string& kind, const std::vector<const Block*>& blocks,
                              int64_t unstarted_blocks);

}  // namespace tilewright::sim
