// check_channels.h: shows that a scheduled kernel uses its channels correctly, with roles or without.
//
// It walks each role under a number of scenarios, which fix every trip count (zero included) and branch. The
// copies of one loop or branch carry the same `site`, and go the same way in every role. It then runs the
// roles' events against each other. Waiting is monotonic, so one interleaving decides whether any deadlocks.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// The first fault: visits that do not balance, a tile that is read after its release, or released or
/// overwritten under a dot in flight, or a cycle of waits.
std::optional<std::string> check_channels(const Kernel& kernel);

}  // namespace tilewright
