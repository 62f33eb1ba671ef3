#include "passes/sample_tiles.h"

#include <unordered_set>

#include "analysis/index_forms.h"

namespace tilewright {

bool can_sample(const Value& tile) {
  std::unordered_set<const Value*> seen;
  for (std::vector<const Value*> pending{&tile}; !pending.empty();) {
    const Value& value = *pending.back();
    pending.pop_back();
    if (!value.type.is_tensor() || !seen.insert(&value).second) continue;
    if (value.op == nullptr ||
        !(value.is(Opcode::Iota) || value.op->has(kElementwise) || result_axes(*value.op)))
      return false;
    pending.insert(pending.end(), value.op->operands.begin(), value.op->operands.end());
  }
  return true;
}

Value* TileSampler::at(Value* value, const Values& coordinates) {
  if (!value->type.is_tensor()) return builder_.splat(value, coordinates_[0]->type.shape);
  Value*& known = sampled_[{value, coordinates}];
  if (known == nullptr) known = recompute(*value->op, coordinates);
  return known;
}

Value* TileSampler::recompute(const Op& op, const Values& coordinates) {
  const Type& index = coordinates_[0]->type;
  Values operands;
  if (op.opcode == Opcode::Iota) {
    Value* start = builder_.integer(index, op.integer("start"));
    return coordinates[0] == nullptr ? start : builder_.binary(Opcode::Add, coordinates[0], start);
  }
  if (const auto axes = result_axes(op)) {
    for (const int axis : *axes) operands.push_back(axis < 0 ? nullptr : coordinates[axis]);
    return at(op.operands[0], operands);
  }
  for (Value* operand : op.operands) operands.push_back(at(operand, coordinates));
  Attributes attributes = op.attributes;
  for (const char* of_axes : {"divisors", "nearest", "unwrapped"}) attributes.erase(of_axes);
  return builder_.value(op.opcode, operands, op.result()->type.with_shape(index.shape), attributes);
}

}  // namespace tilewright
