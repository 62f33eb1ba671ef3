#include "grid/parts.h"

namespace tilewright {
namespace {

/// The least extent of a dot's result, and of one in fp8, whose bits depend on its staying on wgmma.
constexpr int64_t kLeastOfDot = 16;
constexpr int64_t kLeastOfFp8Dot = 64;

}  // namespace

std::set<int> Parts::axes_of(const Value* value) const {
  const auto found = axes_.find(value);
  return found == axes_.end() ? std::set<int>{} : found->second;
}

Type Parts::resized_type(const Type& type, int axis) const {
  Type part = type;
  part.shape[axis] /= count_;
  return part;
}

Value* Parts::make(Value* value, int axis) {
  if (value->type.shape[axis] < count_) throw Refusal{"a tile is too small to divide"};
  axes_[value].insert(axis);
  const int64_t extent = value->type.shape[axis] / count_;
  if (value->is(Opcode::Iota)) {
    Builder builder = Builder::before(*value->op);
    Value* start = builder.splat(builder.binary(Opcode::Mul, part_, builder.i32(extent)), {extent});
    return builder.binary(Opcode::Add, start, iota(builder, extent, value->op->integer("start")));
  }
  if (!value->is(Opcode::Dot)) return nullptr;
  Values operands = value->op->operands;
  const bool is_fp8 = operands[0]->type.is_float() && operands[0]->type.element_bytes() == 1;
  if (value->type.rank() != 2 || extent < (is_fp8 ? kLeastOfFp8Dot : kLeastOfDot))
    throw Refusal{cat("the dot", on_line(*value->op), " is too small to divide")};
  for (const int i : {axis, 2}) operands[i] = resized(operands[i], axis);
  return rebuild(value, operands, axis);
}

}  // namespace tilewright
