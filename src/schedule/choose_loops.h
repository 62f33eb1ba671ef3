// choose_loops.h: for each loop of wgmmas, its stages, its order, and what overlaps its dots.
#pragma once

#include "analysis/uses.h"
#include "schedule/schedule.h"

namespace tilewright {

/// `kernel` has its roles and channels. Outer loops come first.
std::vector<LoopSchedule> choose_loops(const Kernel& kernel, const Schedule& schedule, Decisions& decisions);

/// The wgmmas through which a carried value of this `for` passes, if nothing else sees it.
std::vector<Op*> accumulation_chain(const Op& loop, size_t index, const Uses& uses);

/// A reason against ping-pong: `op` holds a barrier for all consumers.
Declined groups_meet_at(const Op& op);

}  // namespace tilewright
