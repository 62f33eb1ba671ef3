#include "passes/hoist_scalar_loads.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/slice.h"

namespace tilewright {
namespace {

bool stops_loads(const Op* op) {
  using enum Opcode;
  // A scalar from another role may be a ticket, which orders what follows it.
  const bool gets_scalar = op->opcode == Get && std::ranges::any_of(op->results, [](const auto& result) {
                             return result->type.kind == Type::Kind::Tile;
                           });
  return orders_memory(*op) || is_atomic(*op) || gets_scalar ||
         std::ranges::count(std::array{Assert, GridWait, VolatileAsm}, op->opcode) > 0;
}

void hoist_to_start(Op& loop, const Effects& effects, Assumptions& assumptions) {
  std::vector<Op*> passed;
  for (Op* op : all_ops(loop.region())) {
    if (stops_loads(op)) return;
    const auto is_passed_store = [&](const Op& other) {
      return other.has(kWrites) && std::ranges::count(passed, &other) > 0;
    };
    passed.push_back(op);
    if (op->opcode != Opcode::Load || !op->result()->type.is_scalar() || op->parent != &loop.region() ||
        std::ranges::count(passed, Opcode::Dot, &Op::opcode) == 0)
      continue;
    Slice recipe([&](const Value& value) { return value.op == nullptr || !defined_inside(value, loop); });
    recipe.add(*op->result());
    std::vector<Guard> guards;
    if (recipe.find([&](const Op& step) { return &step != op && !can_speculate(step); }) != nullptr ||
        effects.keep_apart(*op, is_passed_store, assumptions, guards) != nullptr)
      continue;
    for (Guard& guard : guards) assumptions.add(std::move(guard));
    for (auto step = passed.rbegin(); step != passed.rend(); ++step)
      if (recipe.contains(**step) && *step != loop.region().ops.front().get())
        (*step)->move_before(*loop.region().ops.front());
  }
}

}  // namespace

void hoist_scalar_loads(Kernel& kernel, Assumptions& assumptions) {
  std::optional<Effects> effects;
  for (Op* op : all_ops(*kernel.body)) {
    if (op->opcode != Opcode::For) continue;
    if (!effects) effects.emplace(kernel);
    hoist_to_start(*op, *effects, assumptions);
  }
}

}  // namespace tilewright
