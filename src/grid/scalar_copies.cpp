#include "grid/scalar_copies.h"

#include <algorithm>
#include <unordered_set>

namespace tilewright {

bool is_arithmetic_on(const Value* member, const Value* value, const Dependence& dependence) {
  std::unordered_set<const Value*> seen;
  const std::function<bool(const Value*)> is_arithmetic = [&](const Value* each) {
    if (each == member || dependence.of(each) == 0 || !seen.insert(each).second) return true;
    return each->op != nullptr && each->op->has(kElementwise) &&
           std::ranges::all_of(each->op->operands, is_arithmetic);
  };
  return is_arithmetic(value);
}

bool ScalarCopies::can_copy(const Value* scalar, const Op& reader) const {
  const auto is_arithmetic = [&](const Value* value) {
    return is_arithmetic_on(group_.member, value, dependence_);
  };
  return group_.size <= kMostScalarCopies && is_arithmetic(scalar) &&
         std::ranges::all_of(disputed_around(reader), [&](const Block* side) {
           return side->parent->opcode == Opcode::If && is_arithmetic(side->parent->operands[0]);
         });
}

ValueMap ScalarCopies::member_at(Builder& builder, Value* place) const {
  if (constant_integer(*place) == 0) return {{group_.member, group_.first}};
  Value* last = builder.binary(Opcode::Sub, group_.count, builder.i32(1));
  return {
      {group_.member, builder.binary(Opcode::MinS, builder.binary(Opcode::Add, group_.first, place), last)}};
}

Value* ScalarCopies::copy(Builder& builder, Value* value, ValueMap& copies) const {
  if (dependence_.of(value) == 0 || copies.contains(value)) return mapped(copies, value);
  for (Value* operand : value->op->operands) copy(builder, operand, copies);
  Op& own = builder.clone(*value->op, copies);
  make_total(own);
  return own.result();
}

Value* ScalarCopies::combine(Opcode opcode, Value* scalar, Op& reader) const {
  return combine(opcode, scalar, reader, disputed_around(reader));
}

Value* ScalarCopies::lower_bound(Value* scalar, Op& reader) const {
  return combine(Opcode::MinS, scalar, reader, {});
}

Value* ScalarCopies::combine(Opcode opcode, Value* scalar, Op& reader,
                             const std::vector<const Block*>& sides) const {
  Builder builder = Builder::before(reader);
  const Type& type = scalar->type;
  Value* absent =
      builder.integer(type, opcode == Opcode::MinS ? INT64_MAX >> (64 - bits_of(type.scalar)) : 0);
  Value* combined = nullptr;
  for (int64_t i = 0; i < group_.size; ++i) {
    ValueMap copies = member_at(builder, builder.i32(i));
    Value* own = copy(builder, scalar, copies);
    for (const Block* side : sides) {
      Values operands{copy(builder, side->parent->operands[0], copies), own, absent};
      if (side != &side->parent->region(0)) std::swap(operands[1], operands[2]);
      own = builder.value(Opcode::Select, operands, type);
    }
    combined = i == 0 ? own : builder.binary(opcode, combined, own);
  }
  return combined;
}

std::vector<const Block*> ScalarCopies::disputed_around(const Op& op) const {
  std::vector<const Block*> sides;
  for (const Block* side = op.parent; side->parent != nullptr; side = side->parent->parent)
    if (dependence_.of_decision(*side->parent) != 0) sides.push_back(side);
  return sides;
}

}  // namespace tilewright
