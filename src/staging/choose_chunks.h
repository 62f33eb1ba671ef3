// choose_chunks.h: whether a kernel's rows go through registers in chunks, how wide, and with how many warps.
#pragma once

#include "schedule/choose_team.h"

namespace tilewright {

/// Carries the choice out, and changes `team` to suit it.
void choose_chunks(Kernel& kernel, Team& team, Decisions& decisions);

}  // namespace tilewright
