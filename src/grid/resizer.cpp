#include "grid/resizer.h"

#include <numeric>

#include "analysis/uses.h"

namespace tilewright {

Value* reshaped(Builder& builder, Value* value, const Shape& shape) {
  return value->type.shape == shape ? value
                                    : builder.value(Opcode::Reshape, {value}, value->type.with_shape(shape));
}

Value* broadcast(Builder& builder, Value* value, const Shape& shape) {
  return value->type.shape == shape
             ? value
             : builder.value(Opcode::Broadcast, {value}, value->type.with_shape(shape));
}

Value* iota(Builder& builder, int64_t extent, int64_t start) {
  return builder.value(Opcode::Iota, {}, Type::of(Scalar::I32, {extent}), {{"start", start}});
}

Value* along_axis(Builder& builder, Value* vector, int axis, const Shape& shape) {
  Shape thin(shape.size(), 1);
  thin[axis] = vector->type.elements();
  return broadcast(builder, reshaped(builder, vector, thin), shape);
}

Value* Resizer::resized(Value* value, int axis) {
  if (const auto found = made_.find({value, axis}); found != made_.end()) return found->second;
  Value* result = make(value, axis);
  if (result == nullptr) result = make_common(value, axis);
  if (result->name.empty()) result->name = value->name;
  return made_[{value, axis}] = result;
}

Value* Resizer::handed_on(Op& /*loop*/, Value* /*current*/, Value* next, int /*axis*/) { return next; }

Op& Resizer::rebuild(Op& op, const Values& operands, const std::function<Shape(const Value&)>& shape_of) {
  ValueMap copies;
  Op& copy = Builder::before(op).clone(op, copies);
  copy.operands = operands;
  copy.attributes.erase("divisors");
  make_total(copy);
  for (const auto& result : op.results) copy.result(result->index)->type.shape = shape_of(*result);
  return copy;
}

Value* Resizer::rebuild(Value* value, const Values& operands, int axis) {
  Op& op = *value->op;
  const Op& copy =
      rebuild(op, operands, [&](const Value& old) { return resized_type(old.type, axis).shape; });
  for (const auto& result : op.results) remember(result.get(), axis, copy.result(result->index));
  return copy.result(value->index);
}

Values Resizer::resized_operands(const Op& op, int axis) {
  Values operands;
  for (Value* operand : op.operands) operands.push_back(resized(operand, axis));
  return operands;
}

std::optional<int> Resizer::axis_before_reshape(const Op& reshape, int axis) {
  const Shape &from = reshape.operands[0]->type.shape, &to = reshape.result()->type.shape;
  const auto elements_from = [](const Shape& shape, int first) {
    return std::accumulate(shape.begin() + first, shape.end(), int64_t{1}, std::multiplies<>());
  };
  std::optional<int> found;
  if (from.empty() || to.empty()) return 0;
  // Of several, all but the last have extent 1.
  for (int each = 0; each < std::ssize(from); ++each)
    if (elements_from(from, each) == elements_from(to, axis) && (!found || to[axis] > 1)) found = each;
  return found;
}

Value* Resizer::make_common(Value* value, int axis) {
  Op& op = value->op != nullptr ? *value->op : *value->block->parent;
  const bool is_result = value->op != nullptr;
  const auto with_operands_along = [&](int64_t inner) {
    return rebuild(value, resized_operands(op, static_cast<int>(inner)), axis);
  };
  if (op.has(kElementwise)) return with_operands_along(axis);
  const bool keeps_axis =
      value->type.is_tensor() && (!op.attributes.contains("axis") || op.integer("axis") != axis);
  switch (op.opcode) {
    case Opcode::For: return carry_through_loop(op, value->index - (is_result ? 0 : 1), is_result, axis);
    case Opcode::While: return carry_through_while(op, *value, axis);
    case Opcode::If: return carry_through_branch(op, value->index, axis);
    case Opcode::Splat: return rebuild(value, op.operands, axis);
    case Opcode::Broadcast:
      if (op.operands[0]->type.shape[axis] < value->type.shape[axis])
        return rebuild(value, op.operands, axis);
      return with_operands_along(axis);
    case Opcode::Transpose: return with_operands_along(op.integers("order")[axis]);
    case Opcode::Reshape:
      if (const auto inner = axis_before_reshape(op, axis)) return with_operands_along(*inner);
      break;
    case Opcode::Reduce: return with_operands_along(axis + (axis >= op.integer("axis") ? 1 : 0));
    case Opcode::Join:
      if (axis + 1 < value->type.rank()) return with_operands_along(axis);
      break;
    case Opcode::InlineAsm:
      // Which elements are packed together is open, but a scalar has none beside it.
      if (can_speculate(op) && op.integer("pack") == 1) return with_operands_along(axis);
      break;
    case Opcode::Load:
    case Opcode::Split:
    case Opcode::Scan:
    case Opcode::Gather:
      if (keeps_axis) return with_operands_along(axis);
      break;
    default: break;
  }
  throw Refusal{cat("the ", op.name(), on_line(op), " has no form for another size of tile")};
}

Value* Resizer::carry_through_loop(Op& loop, size_t index, bool wants_result, int axis) {
  Block& body = loop.region();
  Values& yielded = body.terminator().operands;
  const Value* old = body.argument(index + 1);
  const Type type = resized_type(old->type, axis);
  const size_t added = loop.results.size();
  Value *argument = body.add_argument(type, old->name), *result = loop.add_result(type);
  remember(old, axis, argument);
  remember(loop.result(index), axis, result);
  // Making these two may add further values, so their places are taken first.
  loop.operands.push_back(argument);
  yielded.push_back(argument);
  Value* initial = resized(loop.operands[kLoopBounds + index], axis);
  Value* next = handed_on(loop, argument, resized(yielded[index], axis), axis);
  loop.operands[kLoopBounds + added] = initial;
  yielded[added] = next;
  return wants_result ? result : argument;
}

Value* Resizer::carry_through_while(Op& loop, const Value& value, int axis) {
  const Type type = resized_type(value.type, axis);
  Value* made = nullptr;
  if (value.block == &loop.region(0)) {
    remember(&value, axis, made = loop.region(0).add_argument(type, value.name));
  } else {
    Value *argument = loop.region(1).add_argument(type, value.name), *result = loop.add_result(type);
    remember(loop.region(1).argument(value.index), axis, argument);
    remember(loop.result(value.index), axis, result);
    made = value.op != nullptr ? result : argument;
  }
  std::vector<size_t> places;
  const std::vector<Use> sources = sources_of(value);
  for (const Use& source : sources) {
    places.push_back(source.op->operands.size());
    source.op->operands.push_back(made);
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    Value* source = resized(value_of(sources[i]), axis);
    sources[i].op->operands[places[i]] = source;
  }
  return made;
}

Value* Resizer::carry_through_branch(Op& branch, size_t index, int axis) {
  Values sides;
  for (const auto& region : branch.regions)
    sides.push_back(resized(region->terminator().operands[index], axis));
  for (size_t side = 0; side < sides.size(); ++side)
    branch.region(side).terminator().operands.push_back(sides[side]);
  return branch.add_result(sides[0]->type);
}

}  // namespace tilewright
