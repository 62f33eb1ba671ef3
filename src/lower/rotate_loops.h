// rotate_loops.h: moves a loop's last dot into the next iteration, behind that iteration's first.
//
//   for { s = dot q, k              becomes     s = dot q, k; p = f(s); o = g(o, s)          (first
//   iteration)
//         p = f(s)                              for { s = dot q, k; o = dot p, v, o
//         o = dot p, v, g(o, s) }                     p = f(s); o = g(o, s) }
//                                               o = dot p, v, o
//
// This is a modulo schedule of two stages. The late dot needs nothing of the new iteration, so the tensor
// cores work on it while f runs. Every sum keeps its order, and so its bits.
#pragma once

#include "schedule/plan.h"

namespace tilewright {

/// Rotates the loops of the consumers for which the cost model predicts a gain, and registers suffice.
void rotate_loops(Kernel& kernel, const Plan& plan, Decisions& decisions);

}  // namespace tilewright
