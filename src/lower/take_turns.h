// take_turns.h: ping-pong. Two groups of consumers take turns at starting dots, so that one's arithmetic
// runs while the tensor cores work for the other.
//
//   for { s = dot; f(s); o = dot }   becomes   take; for { s = dot; pass; f(s); take; o = dot }; pass
#pragma once

#include "assign/choose_layouts.h"
#include "schedule/plan.h"

namespace tilewright {

/// Runs after assign_layouts, because a loop in which the groups exchange values cannot take turns.
void take_turns(Kernel& kernel, const Plan& plan, const Layouts& layouts, Decisions& decisions);

}  // namespace tilewright
