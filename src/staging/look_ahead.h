// look_ahead.h: each program asks L2 for what a later one will load.
//
// A block that reduces has no loads in flight while it computes, and registers allow too few blocks to make
// up for that. Blocks start in the order of their ids, so memory can be kept busy on behalf of those to come.
#pragma once

#include "schedule/choose_team.h"

namespace tilewright {

void look_ahead(Kernel& kernel, const Team& team, Decisions& decisions);

}  // namespace tilewright
