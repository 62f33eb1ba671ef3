#include "schedule/stage_operands.h"

#include "analysis/alignment.h"
#include "ir/builder.h"
#include "schedule/tensor_cores.h"

namespace tilewright {

void read_from_shared(const Use& operand, Value* shared) {
  bool flipped = false;
  for (const Value* value = value_of(operand); value->is(Opcode::Transpose); value = value->op->operands[0])
    flipped ^= value->op->integers("order")[0] == 1;
  if (flipped) {
    const Type& type = shared->type;
    shared = Builder::before(*operand.op)
                 .value(Opcode::Transpose, {shared},
                        Type::shared(type.scalar, {type.shape[1], type.shape[0]}, 1 - type.inner_axis),
                        {{"order", std::vector<int64_t>{1, 0}}});
  }
  operand.op->operands[operand.operand] = shared;
}

void stage_operands(Kernel& kernel, const Plan& plan) {
  if (!plan.tensor_cores) return;
  const Alignment alignment(kernel);
  ValueMap staged;
  for (Op* dot : all_ops(*kernel.body)) {
    if (!fits_wgmma(*dot)) continue;
    for (size_t operand = 0; operand < 2; ++operand) {
      Value* tile = untransposed(dot->operands[operand]);
      const bool loaded = tile->is(Opcode::Load);
      if (!tile->type.is_tensor() || (operand == 0 && !loaded && tile == dot->operands[0])) continue;
      Value*& shared = staged[tile];
      if (shared == nullptr) {
        // Where it is defined, so that a tile from outside a loop is staged once.
        Builder builder =
            tile->op != nullptr ? Builder::after(*tile->op) : Builder::before(*tile->block->ops.front());
        builder.location = dot->location;
        const int inner_axis = loaded ? alignment.dense_axis(*tile->op->operands[0]) : 1;
        shared = builder.value(Opcode::ToShared, {tile},
                               Type::shared(tile->type.scalar, tile->type.shape, inner_axis));
      }
      read_from_shared({dot, operand}, shared);
    }
  }
}

}  // namespace tilewright
