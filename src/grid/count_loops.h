// count_loops.h: makes a loop count its iterations, so that they can be regrouped.
//
//   for k in range(a, b, s):   becomes   for t in range(ceil((b - a) / s)):
//     ... p ...; p += d                    k = a + t * s; ... p0 + t * d ...
#pragma once

#include "ir/builder.h"

namespace tilewright {

/// Afterwards the loop runs from 0 in steps of 1, up to a bound that is not negative.
void count_iterations(Op& loop);

/// Whether each iteration only adds the same scalars to this argument of a loop.
bool is_induction(const Value& argument);

/// Has `loop` stop at `middle`, and gives a copy after it that goes on from there.
Op& divide_loop(Op& loop, Value* middle);

}  // namespace tilewright
