#include "analysis/tickets.h"

#include <algorithm>

#include "analysis/assumptions.h"
#include "analysis/effects.h"
#include "analysis/uses.h"

namespace tilewright {
namespace {

bool is_draw(const Op& op) {
  return op.opcode == Opcode::AtomicRmw && op.text("kind") == "add" && op.result()->type.is_scalar() &&
         constant_integer(*op.operands[1]).value_or(0) > 0 && constant_integer(*op.operands[2]) == 1;
}

/// Whether every iteration of `loop` gives `value` a new ticket, plus at most a fixed offset.
bool rises_with_draws(const Value& value, const Op& loop, bool carried = false) {
  if (value.block == &loop.region(0) && !carried)
    return rises_with_draws(*loop.region(1).terminator().operands[value.index], loop, true);
  if (value.op == nullptr || value.op->enclosing() != &loop) return false;
  const Values& operands = value.op->operands;
  if (value.is(Opcode::ExtS) || value.is(Opcode::ExtU)) return rises_with_draws(*operands[0], loop, carried);
  if (!value.is(Opcode::Add)) return is_draw(*value.op) && !defined_inside(*operands[0], loop);
  const size_t fixed = is_launch_constant(*operands[0]) ? 0 : 1;
  return is_launch_constant(*operands[fixed]) && rises_with_draws(*operands[1 - fixed], loop, carried);
}

bool ends_by_itself(const Op& loop) {
  const Value& condition = *loop.region(0).terminator().operands[0];
  if (!condition.is(Opcode::Cmp)) return false;
  const std::string& predicate = condition.op->text("predicate");
  if (predicate == "eq" || predicate == "ne") return false;
  const size_t lesser = predicate[1] == 'l' ? 0 : 1;
  const Value& bound = *condition.op->operands[1 - lesser];
  return (is_launch_constant(bound) || !defined_inside(bound, loop)) &&
         rises_with_draws(*condition.op->operands[lesser], loop);
}

}  // namespace

std::vector<OpId> find_tickets(const Kernel& kernel) {
  std::vector<OpId> draws;
  for (const Op* draw : all_ops(*kernel.body)) {
    if (!orders_memory(*draw)) continue;
    if (!is_draw(*draw)) return {};
    for (const Op* outer = draw->enclosing(); outer != nullptr; outer = outer->enclosing())
      if (outer->opcode == Opcode::While && !ends_by_itself(*outer)) return {};
    draws.push_back(draw->id);
  }
  return draws;
}

}  // namespace tilewright
