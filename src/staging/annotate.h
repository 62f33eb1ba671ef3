// annotate.h: records facts on ops, so that their copies keep them.
#pragma once

#include "schedule/choose_team.h"

namespace tilewright {

void assign_units(Kernel& kernel, const Team& team);

/// Records on each loop how often it runs, if that is constant. Later passes make it hard to see.
void count_trips(Kernel& kernel);

}  // namespace tilewright
