#include "passes/skip_masks.h"

#include <algorithm>

#include "analysis/uses.h"
#include "passes/mask_test.h"

namespace tilewright {
namespace {

/// Below this, a thread has too few elements for the test to pay.
constexpr int64_t kLeastElements = 2048;

/// The operand of a select that is data, or a zero that will be added to data. The other hides it.
std::optional<size_t> open_side(const Op& select) {
  for (size_t side = 1; side <= 2; ++side) {
    const Value& open = *select.operands[side];
    const Value& hidden = *select.operands[3 - side];
    if (hidden.is(Opcode::Splat) && (!open.is(Opcode::Splat) || (is_zero(open) && !is_zero(hidden))))
      return side;
  }
  return std::nullopt;
}

/// The sum that a select between two constants goes into, since a branch should not hand on a whole tile of
/// one.
Op* sum_after(const Op& select) {
  const Uses uses(*select.parent);
  const std::vector<Use>& readers = uses.of(select.result());
  if (readers.size() != 1 || readers[0].op->parent != select.parent) return nullptr;
  const auto [sum, operand] = readers[0];
  return sum->opcode == Opcode::FAdd || (sum->opcode == Opcode::Fma && operand == 2) ? sum : nullptr;
}

bool is_constant_mask(const Value* value) {
  return value->is(Opcode::Select) && value->op->operands[1]->is(Opcode::Splat) &&
         value->op->operands[2]->is(Opcode::Splat);
}

bool is_skippable(const Op& op) {
  if (op.opcode != Opcode::Select || !op.result()->type.is_float() ||
      op.result()->type.elements() < kLeastElements)
    return false;
  const auto side = open_side(op);
  if (!side || op.enclosing() == nullptr || !is_loop(*op.enclosing())) return false;
  if (std::ranges::none_of(op.parent->ops, [](const auto& other) { return other->opcode == Opcode::Dot; }))
    return false;
  if (op.operands[*side]->is(Opcode::Splat)) {
    const Op* sum = sum_after(op);
    if (sum == nullptr || std::ranges::count_if(sum->operands, is_constant_mask) > 1) return false;
  }
  return can_test_mask(op.operands[0], *side == 1);
}

}  // namespace

std::vector<Op*> find_skippable_masks(const Kernel& kernel) {
  std::vector<Op*> selects = all_ops(*kernel.body);
  std::erase_if(selects, [](const Op* op) { return !is_skippable(*op); });
  return selects;
}

std::optional<Declined> why_mask_is_needed(const Op& select) {
  const Op& loop = *select.enclosing();
  if (loop.opcode != Opcode::For || !loop.operands[1]->is(Opcode::Add)) return std::nullopt;
  const Values& sum = loop.operands[1]->op->operands;
  if (sum[0] != loop.operands[0] || !constant_integer(*sum[1])) return std::nullopt;
  return Declined{"its loop covers only a band of fixed width"};
}

void skip_mask(Op& select) {
  const size_t side = open_side(select).value_or(1);
  Op& last = select.operands[side]->is(Opcode::Splat) ? *sum_after(select) : select;
  Builder builder = Builder::before(last);
  Value* is_inside = test_mask(builder, select.operands[0], side == 1);
  Op& branch = builder.create(Opcode::If, {is_inside}, {last.result()->type});
  for (const bool inside : {true, false}) {
    Builder arm(branch.add_region(), last.location);
    ValueMap map{{select.result(), select.operands[side]}};
    if (!inside) arm.clone(select, map);
    if (&last != &select) arm.clone(last, map);
    arm.create(Opcode::Yield, {map.at(last.result())});
  }
  branch.result()->name = last.result()->name;
  replace_uses(*last.parent, {{last.result(), branch.result()}});
}

}  // namespace tilewright
