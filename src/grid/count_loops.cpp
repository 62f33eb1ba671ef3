#include "grid/count_loops.h"

#include <algorithm>
#include <utility>

#include "analysis/uses.h"

namespace tilewright {
namespace {

/// The difference of two i32 may not fit one, so it is taken in 64 bits.
Value* count_of(Op& loop) {
  Builder builder = Builder::before(loop);
  const Type type = loop.operands[0]->type;
  const auto lower = constant_integer(*loop.operands[0]), upper = constant_integer(*loop.operands[1]);
  const auto step = constant_integer(*loop.operands[2]);
  const bool fits = type.scalar == Scalar::I32 && (lower >= 0 || step > 2);
  const Scalar counter = fits ? Scalar::I32 : Scalar::I64;
  int64_t distance = 0;
  if (lower && upper && step > 0 && !__builtin_sub_overflow(*upper, *lower, &distance))
    return builder.integer(Type::of(counter), distance <= 0 ? 0 : (distance - 1) / step.value_or(1) + 1);
  if (lower == 0 && step == 1 && fits) return builder.binary(Opcode::MaxS, loop.operands[1], builder.i32(0));

  const auto bound = [&](size_t i) { return builder.resize(loop.operands[i], Scalar::I64); };
  Value* from = bound(0);
  Value* length = builder.binary(Opcode::Sub, builder.binary(Opcode::MaxS, bound(1), from), from);
  Value* rounded = builder.binary(Opcode::Add, length, builder.binary(Opcode::Sub, bound(2), builder.i64(1)));
  return builder.resize(builder.binary(Opcode::DivS, rounded, bound(2)), counter);
}

/// The scalars from outside `loop` that an iteration adds to `argument`, if it does nothing else to it.
std::optional<Values> increments_of(const Value* argument, const Op& loop) {
  if (!argument->type.is_scalar() || !argument->type.is_integer()) return std::nullopt;
  Values increments;
  for (const Value* next = loop.region().terminator().operands[argument->index - 1]; next != argument;) {
    if (!next->is(Opcode::Add) || !defined_inside(*next, loop)) return std::nullopt;
    Values sides = next->op->operands;
    if (defined_inside(*sides[1], loop)) std::swap(sides[0], sides[1]);
    if (defined_inside(*sides[1], loop)) return std::nullopt;
    increments.push_back(sides[1]);
    next = sides[0];
  }
  return increments;
}

Value* advanced(Builder& builder, Value* start, const Values& increments, Value* times) {
  Value* value = start;
  for (Value* increment : increments)
    value = builder.binary(Opcode::Add, value,
                           builder.binary(Opcode::Mul, builder.resize(times, start->type.scalar), increment));
  return value;
}

}  // namespace

bool is_induction(const Value& argument) {
  return argument.index == 0 || increments_of(&argument, *argument.block->parent).has_value();
}

void count_iterations(Op& loop) {
  Block& body = loop.region();
  Value* count = count_of(loop);
  Value* trip = body.argument(0);
  const std::vector<Use> index_uses = Uses(body).of(trip);
  trip->type = count->type;

  Builder inside = Builder::before(*body.ops.front());
  Builder after = Builder::after(loop);
  ValueMap closed;
  for (size_t i = 0; i < loop.results.size(); ++i) {
    const Value* argument = body.argument(i + 1);
    const auto increments = increments_of(argument, loop);
    if (!increments) continue;
    closed[argument] = advanced(inside, loop.operands[kLoopBounds + i], *increments, trip);
    closed[loop.result(i)] = advanced(after, loop.operands[kLoopBounds + i], *increments, count);
  }
  Value* index = advanced(inside, loop.operands[0], {loop.operands[2]}, trip);
  index->name = std::exchange(trip->name, "trip");
  for (const Use& use : index_uses) use.op->operands[use.operand] = index;
  replace_uses(*loop.parent, closed);

  Builder before = Builder::before(loop);
  loop.operands[0] = before.zero(count->type);
  loop.operands[1] = count;
  loop.operands[2] = before.integer(count->type, 1);
}

Op& divide_loop(Op& loop, Value* middle) {
  ValueMap copies, later;
  Op& rest = Builder::after(loop).clone(loop, copies);
  for (const auto& result : loop.results) later[result.get()] = rest.result(result->index);
  replace_uses(*loop.parent, later);
  std::ranges::copy(loop.result_values(), rest.operands.begin() + kLoopBounds);
  loop.operands[1] = rest.operands[0] = middle;
  return rest;
}

}  // namespace tilewright
