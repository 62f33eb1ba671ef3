// expand_loops.h: rewrites each loop as its schedule says, in any number of stages.
//
//     for { a; b; c }     with stages 0, 1 and 2, becomes     if it runs twice or more {
//                                                               a; a, b
//                                                               for the rest { a, b, c }
//                                                               b, c; c
//                                                             } else the loop as it was
//
// A value that a later stage needs is carried in registers from step to step.
#pragma once

#include "schedule/schedule.h"

namespace tilewright {

/// The loop that runs the full steps keeps the id of the one that it replaces.
void expand_loops(Kernel& kernel, const Schedule& schedule);

}  // namespace tilewright
