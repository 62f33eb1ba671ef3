// packed.h: the instructions that treat a word as several small integers.
#pragma once

#include "ptx/arithmetic.h"

namespace tilewright::ptx {

/// dp4a multiplies bytes by bytes. dp2a multiplies halves by the low or the high two bytes.
uint64_t dot_product(const Instruction& instruction, const Inputs& in);
/// cvt.pack shifts two saturated numbers into the third operand, with the second lowest.
uint64_t saturated_pair(const Instruction& instruction, const Inputs& in);
/// vadd4, vmin2 and the like give a result for each part, or with `.add` the sum of those and the third
/// operand.
uint64_t video_operation(const Instruction& instruction, const Inputs& in);

}  // namespace tilewright::ptx
