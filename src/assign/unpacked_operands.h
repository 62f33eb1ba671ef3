// unpacked_operands.h: finds the `unpack` behind each operand that tensor cores take from registers.
#pragma once

#include "ir/ir.h"
#include "layout/linear_layout.h"

namespace tilewright {

struct UnpackedOperand {
  Op* dot = nullptr;
  size_t side = 0;
  Op* unpack = nullptr;
  BitMap elements;  ///< From an element's number in the operand to that in the unpacked tile.
};

/// It looks through scaling, reshapes and transposes.
std::vector<UnpackedOperand> find_unpacked_operands(const Kernel& kernel);

}  // namespace tilewright
