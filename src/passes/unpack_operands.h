// unpack_operands.h: quantized operands of dots become 16-bit floats by bit operations, two at a time.
//
//   fcast (fmul (fsub (stof ((w >> s) & 15)), 8), (fcast scale))     becomes     fmul (unpack w, s, 8), scale
//
// A small whole number is exact in f16 and bf16, and its product with one of those is exact in f32. So that
// product is rounded once either way, and no bit changes.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Gives the places of the conversions that it replaced. The ops that it leaves unused stay.
std::vector<Location> unpack_operands(Kernel& kernel);

}  // namespace tilewright
