// carry_loads.h: a loop that unpacks operands loads their scales one iteration ahead, into registers.
//
// A scale for each row is two bytes in a line of its own, which neither TMA nor cp.async can fetch. Loaded
// where it is used, it would hold up every iteration's dot.
#pragma once

#include "schedule/choose_team.h"

namespace tilewright {

/// For the loads that no ring took. It changes each loop in place.
void carry_loads(Kernel& kernel, const Team& team, Decisions& decisions);

}  // namespace tilewright
