// take_turns.h: ping-pong. Two groups of consumers take turns at starting dots, so that one's arithmetic
// runs while the tensor cores work for the other.
//
//   for { s = dot; f(s); o = dot }   becomes   take; for { s = dot; pass; f(s); take; o = dot }; pass
#pragma once

#include "assign/choose_layouts.h"
#include "schedule/schedule.h"

namespace tilewright {

/// Throws Unfit if the layouts have the groups exchange values in a loop that is to take turns.
void take_turns(Kernel& kernel, const Schedule& schedule, const Layouts& layouts);

}  // namespace tilewright
