// candidates.h: the plans that are worth lowering for a kernel.
#pragma once

#include "schedule/schedule.h"

namespace tilewright {

/// The candidates that would differ from `first`, in order of preference.
std::vector<Candidate> rivals_of(const Kernel& first, const Schedule& schedule, const NativeOptions& options);

const char* name_of(const Schedule& first);

/// Makes a candidate whose `team` ran out of shared memory plainer, if it can be.
bool use_less_memory(Candidate& candidate, const Team& team);

}  // namespace tilewright
