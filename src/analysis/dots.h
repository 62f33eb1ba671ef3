// dots.h: questions about a kernel's dots that need no target.
#pragma once

#include <algorithm>

#include "ir/ir.h"

namespace tilewright {

inline bool holds_dot(const Block& block) {
  return std::ranges::count(all_ops(block), Opcode::Dot, &Op::opcode) > 0;
}

/// Its bits depend on the unit that runs it.
inline bool is_fp8_dot(const Op* op) {
  return op->opcode == Opcode::Dot && op->operands[0]->type.is_float() &&
         op->operands[0]->type.element_bytes() == 1;
}

/// Whether its result has a shape that Blackwell's instructions for two blocks can give each of them.
inline bool suits_pair(const Op& dot) {
  const Shape& shape = dot.result()->type.shape;
  return shape.size() == 2 && shape[0] >= 128 && shape[1] >= 32 && shape[1] <= 256;
}

}  // namespace tilewright
