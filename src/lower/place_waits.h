// place_waits.h: makes a loop's wgmmas asynchronous, and waits for each as late as its schedule allows.
//
// Within a step, a dot is waited for just before the first op that needs it, and its tiles are released after
// that. Across steps, the wait and the releases are those of the step before:
//
//     for { get; acc = dot; release }   becomes   for { get; acc = dot {async}; dot_wait {pending = 1}
//                                                       if not first { release } }
//                                                 acc = dot_wait acc {pending = 0}
//                                                 if the loop ran { release }
//
// A tile that such a loop stages for a dot alternates between two buffers.
#pragma once

#include "schedule/schedule.h"

namespace tilewright {

void place_waits(Op& loop, Overlap overlap);

}  // namespace tilewright
