// issuer_hand_offs.h: what passes between a role that issues dots and the others.
//
// An issuer takes each accumulation whose operands come through rings. One that issues all dots also waits
// for computed operands and addends. The remaining ops then fall into roles by the sums that they read:
//
//     s = dot q, k                 issuer        consumers                  correction
//     p, alpha = softmax s         s = q @ k     p, alpha = softmax s
//     o = dot p, v, o * alpha      o += p @ v                               o *= alpha
//     store o                                                               store o
#pragma once

#include "schedule/hand_offs.h"

namespace tilewright {

/// Its effects are the dots. Channels are numbered from 0, and some share a ring.
OrDeclined<HandOffs> issuer_hand_offs(const Kernel& kernel, const std::vector<Stream>& streams,
                                      const Schedule& schedule, const Assumptions& host);

/// To a role that alone reads the results of the dots with an addend's channel in `schedule`, computes their
/// addends and runs all stores: what it needs from the consumers.
OrDeclined<HandOffs> correction_hand_offs(const Kernel& kernel, const Schedule& schedule,
                                          const Assumptions& host);

}  // namespace tilewright
