// stage_operands.h: puts the wgmma operands that no producer delivers into shared memory.
#pragma once

#include "analysis/uses.h"
#include "schedule/plan.h"

namespace tilewright {

/// From here on, a dot runs on wgmma exactly if its second operand is shared. A first operand that is
/// computed stays in registers.
void stage_operands(Kernel& kernel, const Plan& plan);

/// Makes a dot read `shared`, a copy of its untransposed operand, instead.
void read_from_shared(const Use& operand, Value* shared);

inline bool is_wgmma(const Op& op) {
  return op.opcode == Opcode::Dot && op.operands[1]->type.kind == Type::Kind::Shared;
}

}  // namespace tilewright
