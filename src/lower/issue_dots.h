// issue_dots.h: moves an accumulation from registers into a slot of a channel in tensor memory.
//
//     sum = for (partial = zero) {            becomes    slot = acquire channel
//       yield dot a, b, partial                          any = for (begun = false) {
//     }                                                    issue a, b, slot, begun; yield true
//                                                        }
//                                                        put channel
//                                                        sum = from_accumulator (get channel), any
//                                                        release channel
//
// Control flow then carries only whether the sum has begun. Each dot keeps its id.
#pragma once

#include "schedule/accumulations.h"

namespace tilewright {

void issue_dots(const Accumulation& accumulation, Value* channel);

/// Has `dot` read its first factor from a slot of `channel`.
void send_factor(Op& dot, Value* channel);

/// Issues a dot that belongs to no accumulation. Its addend goes to a slot of `addends`, and its result comes
/// back through `sums`, which has the same columns. One role must send the first and read the second.
void issue_on_addend(Op& dot, Value* addends, Value* sums);

}  // namespace tilewright
