// make_persistent.h: each block loops over many of the user's programs.
//
// A block starts with the program of its own id, and draws each later one from a counter. Fixed shares would
// not do: where other work holds some SMs, the blocks that start late would run theirs as a second wave.
// With cluster launch control, the GPU's queue of blocks stands in for the counter.
#pragma once

#include "schedule/schedule.h"

namespace tilewright {

/// How many programs the producer may draw before the other roles have taken the first of them.
constexpr int kProgramSlots = 2;
/// Each slot has two mbarriers and a word, and the GPU's answer and its mbarrier follow them. See
/// ProgramQueue in device/portable.h.
constexpr int kProgramQueueBytes = 24 * kProgramSlots + 32;

/// Wraps each role in that loop, and computes program ids from the index, which counts along x first.
/// Channels keep their state, so the producer fetches into the next program.
void make_persistent(Kernel& kernel, const Schedule& schedule);

}  // namespace tilewright
