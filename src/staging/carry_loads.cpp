#include "staging/carry_loads.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "ir/builder.h"
#include "passes/batch_loads.h"
#include "passes/predicate_loads.h"
#include "passes/remove_dead_code.h"

namespace tilewright {
namespace {

/// The eight rows of lanes in a warp of a dot's layout each hold other elements, and each takes a register.
constexpr int64_t kMostElementsInWarp = 8 * 8;

/// Computes early values for one iteration, whose counters `values` starts with.
struct EarlyIteration {
  Builder builder;
  const Op& loop;
  Value* runs;
  ValueMap values;

  Value* of(Value* value) {
    if (!defined_inside(*value, loop) || values.contains(value)) return mapped(values, value);
    for (Value* operand : value->op->operands) of(operand);
    Op& copy = builder.clone(*value->op, values);
    make_total(copy);
    if (copy.opcode == Opcode::Load) load_only_if(copy, runs);
    return copy.result();
  }
};

void carry(Op& loop, const Values& counters, const std::vector<Op*>& loads) {
  Block& body = loop.region();
  Value *index = counters[0], *upper = loop.operands[1], *step = loop.operands[2];
  Builder before = Builder::before(loop);
  EarlyIteration first{
      before, loop, before.compare("slt", loop.operands[0], upper), {{index, loop.operands[0]}}};

  // A get may hold a fence, which would wait for the loads before it.
  Builder top = Builder::before(*body.ops.front());
  for (const auto& op : body.ops)
    if (op->opcode == Opcode::Get) top = Builder::after(*op);
  EarlyIteration current{top, loop, top.integer(Type::of(Scalar::I1), 1), {}};
  for (Value* counter : counters) current.values[counter] = counter;
  // The distance to the bound is exact without a sign, where the next index could overflow.
  EarlyIteration next{top,
                      loop,
                      top.compare("ugt", top.binary(Opcode::Sub, upper, index), step),
                      {{index, top.binary(Opcode::Add, index, step)}}};
  for (Value* counter : Values(counters.begin() + 1, counters.end())) {
    first.values[counter] = loop.operands[kLoopBounds + counter->index - 1];
    next.values[counter] = current.of(body.terminator().operands[counter->index - 1]);
  }

  ValueMap carried;
  for (const Op* load : loads) {
    Value* tile = load->result();
    loop.operands.push_back(first.of(tile));
    body.terminator().operands.push_back(next.of(tile));
    carried[tile] = body.add_argument(tile->type, tile->name);
    loop.add_result(tile->type);
  }
  replace_uses(body, carried);
}

}  // namespace

void carry_loads(Kernel& kernel, const Team& team, Decisions& decisions) {
  bool changed = false;
  for (Op* loop : all_ops(*kernel.body)) {
    if (loop->opcode != Opcode::For || !is_innermost_loop(*loop) || decisions.options.frugal) continue;
    const std::vector<Op*> ops = all_ops(loop->region());
    if (std::ranges::any_of(ops, [](const Op* op) { return op->has(kWrites) || orders_memory(*op); }))
      continue;
    Slice operands(
        [&](const Value& value) { return value.op == nullptr || value.type.kind != Type::Kind::Tile; });
    if (std::ranges::count(ops, Opcode::Unpack, &Op::opcode) == 0) continue;
    for (const Op* op : ops)
      for (size_t side = 0; op->opcode == Opcode::Dot && side < 2; ++side) operands.add(*op->operands[side]);

    const EarlyWork early(*loop, [&](const Op& load) {
      return operands.contains(load) && load.result()->type.elements() <= kMostElementsInWarp * team.warps;
    });
    if (early.loads.empty()) continue;
    for (const Op* load : early.loads)
      decisions.note(load->location, "load", "loaded into registers one iteration ahead");
    carry(*loop, early.counters, early.loads);
    changed = true;
  }
  if (changed) remove_dead_code(kernel);
}

}  // namespace tilewright
