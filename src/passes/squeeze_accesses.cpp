#include "passes/squeeze_accesses.h"

#include "analysis/dots.h"
#include "ir/builder.h"

namespace tilewright {
namespace {

/// Looks through a cast, so that a dot's result reaches its store without a reshape.
Value* reshaped(Builder& builder, Value* tile, const Shape& shape) {
  const Type type = tile->type.with_shape(shape);
  if (tile->is(Opcode::FCast))
    return builder.value(Opcode::FCast, {reshaped(builder, tile->op->operands[0], shape)}, type,
                         tile->op->attributes);
  return builder.value(Opcode::Reshape, {tile}, type);
}

}  // namespace

bool squeeze_accesses(Kernel& kernel) {
  if (!holds_dot(*kernel.body)) return false;
  bool changed = false;
  for (Op* access : all_ops(*kernel.body)) {
    if (access->opcode != Opcode::Load && access->opcode != Opcode::Store) continue;
    const Shape whole = access->operands[0]->type.shape;
    Shape matrix = whole;
    std::erase(matrix, 1);
    if (whole.size() <= 2 || matrix.size() != 2) continue;
    changed = true;
    Builder builder = Builder::before(*access);
    for (Value*& operand : access->operands) operand = reshaped(builder, operand, matrix);
    if (access->opcode == Opcode::Store) continue;
    Value* loaded = builder.value(Opcode::Load, access->operands, access->result()->type.with_shape(matrix),
                                  access->attributes);
    loaded->name = access->result()->name;
    replace_uses(*access->parent, {{access->result(), reshaped(builder, loaded, whole)}});
    access->erase();
  }
  return changed;
}

}  // namespace tilewright
