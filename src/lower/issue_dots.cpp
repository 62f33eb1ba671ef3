#include "lower/issue_dots.h"

#include "ir/builder.h"

namespace tilewright {
namespace {

/// Answers for a loop whose every iteration has a dot, so that the consumers need not run it to find out.
void answer_without_loop(Value& begun, const Value* yes) {
  if (!begun.is(Opcode::For) || value_of(sources_of(begun)[1]) != yes) return;
  Op& loop = *begun.op;
  Builder builder = Builder::before(loop);
  Value* runs = builder.compare("slt", loop.operands[0], loop.operands[1]);
  replace_uses(*loop.parent, {{&begun, builder.binary(Opcode::Or, value_of(sources_of(begun)[0]), runs)}});
}

void become_issue(Op& dot, Value* slot) {
  dot.remove_result(0);
  dot.opcode = Opcode::Issue;
  dot.attributes.clear();
  dot.operands.insert(dot.operands.begin() + 2, slot);
}

/// Gives the slot in which `dot` finds that operand.
Value* send_operand(Op& dot, size_t operand, Value* channel) {
  const Type& tile = channel->type.members[0];
  Builder before = Builder::before(dot);
  Value* empty = before.value(Opcode::Acquire, {channel}, tile);
  before.create(Opcode::Write, {empty, dot.operands[operand]});
  before.create(Opcode::Put, {channel});
  Value* full = before.value(Opcode::Get, {channel}, tile);
  Builder::after(dot).create(Opcode::Release, {channel});
  empty->name = full->name = dot.operands[operand]->name;
  return full;
}

}  // namespace

void send_factor(Op& dot, Value* channel) { dot.operands[0] = send_operand(dot, 0, channel); }

void issue_on_addend(Op& dot, Value* addends, Value* sums) {
  const Type& tile = sums->type.members[0];
  send_operand(dot, 2, addends);
  Builder before = Builder::before(dot);
  Value* slot = before.value(Opcode::Acquire, {sums}, tile);
  dot.operands[2] = before.integer(Type::of(Scalar::I1), 1);

  Builder after = Builder::after(dot);
  after.create(Opcode::Put, {sums});
  Value* full = after.value(Opcode::Get, {sums}, tile);
  Value* result = after.value(Opcode::FromAccumulator, {full, dot.operands[2]}, dot.result()->type);
  after.create(Opcode::Release, {sums});
  slot->name = full->name = result->name = dot.result()->name;
  replace_uses(*dot.parent, {{dot.result(), result}});
  become_issue(dot, slot);
}

void issue_dots(const Accumulation& accumulation, Value* channel) {
  const Type flag = Type::of(Scalar::I1);
  const Type& tile = channel->type.members[0];
  Value* total = accumulation.total;
  const Block& block = *total->home();

  Builder start = Builder::before(*accumulation.first);
  start.location = accumulation.dots[0]->location;
  Value* slot = start.value(Opcode::Acquire, {channel}, tile);
  Value* no = start.integer(flag, 0);
  Value* yes = start.integer(flag, 1);

  Builder end = Builder::after(*total->op);
  end.location = start.location;
  end.create(Opcode::Put, {channel});
  Value* full = end.value(Opcode::Get, {channel}, tile);
  Value* sums = end.value(Opcode::FromAccumulator, {full, no}, total->type);
  end.create(Opcode::Release, {channel});
  slot->name = full->name = sums->name = total->name;
  replace_uses(block, {{total, sums}});
  sums->op->operands[1] = total;

  for (const Use& step : accumulation.steps)
    if (is_zero(*value_of(step))) step.op->operands[step.operand] = no;
  Values carried;
  for (Value* value : accumulation.partial) {
    value->type = flag;
    value->name = "begun";
    if (!value->is(Opcode::Dot)) carried.push_back(value);
  }
  for (Op* dot : accumulation.dots) {
    replace_uses(block, {{dot->result(), yes}});
    become_issue(*dot, slot);
  }
  for (Value* begun : carried) answer_without_loop(*begun, yes);
}

}  // namespace tilewright
