// prefetch_loops.h: without roles, a loop starts the copies of a later iteration before it computes its own.
//
//   for i { t = to_shared (load p(i))      becomes     repeat (lead ring) { if more { copy p(j); j++ }; put }
//           use t }                                    for i { t = get ring
//                                                              if more { copy p(j); j++ }; put
//                                                              use t }
//                                                      release ring
//
// The copies run on a second set of the loop's carried values. `lead` is a constant once the ring's depth is.
#pragma once

#include "schedule/schedule.h"

namespace tilewright {

void prefetch_loops(Kernel& kernel, const Schedule& schedule);

}  // namespace tilewright
