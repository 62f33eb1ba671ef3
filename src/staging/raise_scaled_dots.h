// raise_scaled_dots.h: gives tcgen05 the packed operands and the scales of a dot_scaled.
//
// The reader has widened and scaled each operand, which any unit can then multiply:
//
//     dot (fmul widen(a), stretch(a_scales)), (fmul widen(b), stretch(b_scales)), sum {scaled}
//
// becomes `dot a, b, sum, a_scales, b_scales`. Its operands are fp8, or i8 that hold two e2m1 along the sum.
// Scales are e4m3, or i8 that hold e8m0. Each row of a, and each column of b, has a row of them.
#pragma once

#include "schedule/decisions.h"

namespace tilewright {

/// Does nothing for a GPU without tensor memory.
void raise_scaled_dots(Kernel& kernel, Decisions& decisions);

}  // namespace tilewright
