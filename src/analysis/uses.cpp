#include "analysis/uses.h"

#include <algorithm>

namespace tilewright {

Uses::Uses(const Block& block) {
  walk(block, [&](Op& op) {
    for (size_t i = 0; i < op.operands.size(); ++i) uses_[op.operands[i]].push_back({&op, i});
  });
}

const std::vector<Use>& Uses::of(const Value* value) const {
  static const std::vector<Use> none;
  const auto found = uses_.find(value);
  return found == uses_.end() ? none : found->second;
}

std::vector<Use> sources_of(const Value& value) {
  Op* op = value.op != nullptr ? value.op : value.block->parent;
  if (op == nullptr || !is_control_flow(*op)) return {};
  size_t index = value.index;
  Op* first_end = &op->region(0).terminator();
  if (op->opcode == Opcode::For) {
    if (value.op == nullptr && index-- == 0) return {};
    return {{op, kLoopBounds + index}, {first_end, index}};
  }
  Op* second_end = &op->region(1).terminator();
  if (op->opcode == Opcode::If) return {{first_end, index}, {second_end, index}};
  if (value.block == &op->region(0)) return {{op, index}, {second_end, index}};
  return {{first_end, index + 1}};
}

Values destinations_of(const Use& use) {
  const Op& op = *use.op;
  size_t index = use.operand;
  const auto carried = [&](const Op& loop) {
    return Values{loop.region().argument(index + 1), loop.result(index)};
  };
  if (op.opcode == Opcode::For && index >= kLoopBounds) {
    index -= kLoopBounds;
    return carried(op);
  }
  if (op.opcode == Opcode::While) return {op.region(0).argument(index)};
  const Op* parent = op.enclosing();
  if (!op.has(kTerminator) || parent == nullptr) return {};
  if (op.opcode == Opcode::Condition)
    return index == 0 ? Values{} : Values{parent->region(1).argument(index - 1), parent->result(index - 1)};
  switch (parent->opcode) {
    case Opcode::For: return carried(*parent);
    case Opcode::While: return {parent->region(0).argument(index)};
    case Opcode::If: return {parent->result(index)};
    default: return {};
  }
}

const Op& outermost(const Op& op) { return op.enclosing() == nullptr ? op : outermost(*op.enclosing()); }

const Op* loop_around(const Op& op) {
  const Op* outer = op.enclosing();
  while (outer != nullptr && !is_loop(*outer)) outer = outer->enclosing();
  return outer;
}

bool in_loop(const Op& op) { return loop_around(op) != nullptr; }

bool is_innermost_loop(const Op& loop) {
  // A copy's general path does not count.
  const auto is_inner_loop = [](const Op* op) { return is_loop(*op) && !op->enclosing()->flag("likely"); };
  return std::ranges::none_of(all_ops(*loop.regions.back()), is_inner_loop);
}

Op* ancestor_in(const Block& block, Op& op) {
  Op* ancestor = &op;
  while (ancestor != nullptr && ancestor->parent != &block) ancestor = ancestor->enclosing();
  return ancestor;
}

Value* untransposed(Value* value) {
  while (value->is(Opcode::Transpose)) value = value->op->operands[0];
  return value;
}

}  // namespace tilewright
