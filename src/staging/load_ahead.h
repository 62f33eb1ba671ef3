// load_ahead.h: which loops without dots load for later iterations, and for how many.
//
// A loop that loads a few bytes a thread and then waits for them leaves memory idle, whether it is a
// reduction over a long row or a recurrence over tokens.
#pragma once

#include "schedule/choose_team.h"

namespace tilewright {

void load_ahead(Kernel& kernel, const Team& team, Decisions& decisions);

}  // namespace tilewright
