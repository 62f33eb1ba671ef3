#include "passes/scalarize_inductions.h"

#include "analysis/uses.h"
#include "ir/builder.h"

namespace tilewright {
namespace {

Value* as_scalar(Value* value) {
  if (value->type.is_scalar()) return value;
  return value->is(Opcode::Splat) ? value->op->operands[0] : nullptr;
}

/// The scalars whose sum takes `argument` to `next`.
std::optional<Values> steps_between(const Value* argument, Value* next) {
  Values steps;
  while (next != argument) {
    if (!next->is(Opcode::AddPtr) && !next->is(Opcode::Add)) return std::nullopt;
    const Values& operands = next->op->operands;
    const int step = next->is(Opcode::Add) && as_scalar(operands[1]) == nullptr ? 0 : 1;
    steps.push_back(as_scalar(operands[step]));
    if (steps.back() == nullptr) return std::nullopt;
    next = operands[1 - step];
  }
  return steps;
}

/// Whether `value` is one step before the loop's first index.
bool precedes_first_index(const Value& value, const Op& loop) {
  if (value.op == nullptr || value.op->operands.size() != 2 || value.op->operands[0] != loop.operands[0])
    return false;
  const auto step = constant_integer(*loop.operands[2]);
  if (value.is(Opcode::Add)) return step && *step > 0 && constant_integer(*value.op->operands[1]) == -*step;
  return value.is(Opcode::Sub) && value.op->operands[1] == loop.operands[2];
}

void merge_with_index(Op& loop, size_t index, ValueMap& replacements) {
  Value* counter = loop.region().argument(index + 1);
  Value* next = loop.region().terminator().operands[index];
  const Value& first = *loop.operands[kLoopBounds + index];
  if (!next->is(Opcode::Add) || steps_between(counter, next) != Values{loop.operands[2]} ||
      !counter->type.is_scalar())
    return;
  if (&first == loop.operands[0]) replacements[counter] = loop.region().argument(0);
  if (precedes_first_index(first, loop)) replacements[next] = loop.region().argument(0);
}

void scalarize(Op& loop, size_t index, ValueMap& replacements) {
  Block& body = loop.region();
  Value* argument = body.argument(index + 1);
  const Type type = argument->type;
  if (!type.pointer && !(type.is_tensor() && type.is_integer())) return;
  const auto steps = steps_between(argument, body.terminator().operands[index]);
  if (!steps) return;

  const Type offset_type = Type::of(type.pointer ? Scalar::I64 : type.scalar);
  loop.operands.push_back(Builder::before(loop).zero(offset_type));
  Value* offset = body.add_argument(offset_type, argument->name.empty() ? "" : argument->name + "_offset");
  Builder end = Builder::before(body.terminator());
  Value* next = offset;
  for (Value* step : *steps) next = end.binary(Opcode::Add, next, end.resize(step, offset_type.scalar));
  body.terminator().operands.push_back(next);

  const auto moved = [&](Builder builder, Value* by) {
    Value* first = loop.operands[kLoopBounds + index];
    Value* value =
        builder.binary(type.pointer ? Opcode::AddPtr : Opcode::Add, first, builder.splat(by, type.shape));
    value->name = argument->name;
    return value;
  };
  replacements[argument] = moved(Builder::before(*body.ops.front()), offset);
  replacements[loop.result(index)] = moved(Builder::after(loop), loop.add_result(offset_type));
}

}  // namespace

bool merge_counters(Kernel& kernel) {
  ValueMap replacements;
  walk(*kernel.body, [&](Op& op) {
    for (size_t index = 0; op.opcode == Opcode::For && index < op.results.size(); ++index)
      merge_with_index(op, index, replacements);
  });
  replace_uses(*kernel.body, replacements);
  return !replacements.empty();
}

void scalarize_inductions(Kernel& kernel) {
  // Inner loops first: each turns into a plain step of the loop around it.
  const std::vector<Op*> ops = all_ops(*kernel.body);
  ValueMap replacements;
  for (size_t i = ops.size(); i-- > 0;) {
    if (ops[i]->opcode != Opcode::For) continue;
    replace_uses(ops[i]->region(), replacements);
    const size_t carried = ops[i]->results.size();
    for (size_t index = 0; index < carried; ++index) scalarize(*ops[i], index, replacements);
  }
  replace_uses(*kernel.body, replacements);
}

}  // namespace tilewright
