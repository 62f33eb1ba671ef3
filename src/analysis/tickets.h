// tickets.h: tells a counter from which programs draw their work from one on which they wait.
//
//   tile = atomic_add(counter, 1)
//   while tile < tiles: ...; tile = atomic_add(counter, 1)
//
// Each draw raises the counter, so such a loop ends whether or not any other program runs.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// The atomics of a kernel that orders memory by nothing but such draws. Otherwise nothing.
std::vector<OpId> find_tickets(const Kernel& kernel);

}  // namespace tilewright
