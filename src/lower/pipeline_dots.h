// pipeline_dots.h: lets wgmmas in loops run on while their warps do something else.
//
// In a loop where nothing but dots touches the sums, they stay in flight across iterations:
//
//   for { get; acc = dot; release }   becomes   for { get; acc = dot {async}; dot_wait {pending = 1}
//                                                     if not first { release } }
//                                               acc = dot_wait acc {pending = 0}
//                                               if the loop ran { release }
//
// A tile that such a loop stages for a dot alternates between two buffers.
//
// In any other loop, each dot starts as early as its operands and the registers allow, and is waited for just
// before the first op that needs it. Its tiles are released after that wait.
#pragma once

#include "schedule/plan.h"

namespace tilewright {

void pipeline_dots(Kernel& kernel, const Plan& plan, Decisions& decisions);

}  // namespace tilewright
