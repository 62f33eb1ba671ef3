#include "analysis/dependence.h"

#include <utility>

#include "analysis/uses.h"

namespace tilewright {

Dependence::Dependence(const Block& block, const Values& sources, Agreed agreed)
    : agreed_(std::move(agreed)) {
  for (size_t i = 0; i < sources.size(); ++i)
    if (sources[i] != nullptr) sets_[sources[i]] |= Set{1} << i;
  while (std::exchange(changed_, false)) visit(block);
}

Dependence::Set Dependence::of(const Value* value) const {
  const auto found = sets_.find(value);
  return found == sets_.end() ? 0 : found->second;
}

Dependence::Set Dependence::of_operands(const Op& op) const {
  Set set = 0;
  for (const Value* operand : op.operands) set |= of(operand);
  return set;
}

Dependence::Set Dependence::of_decision(const Op& op) const {
  if (op.opcode == Opcode::For) return of(op.operands[0]) | of(op.operands[1]) | of(op.operands[2]);
  if (op.opcode == Opcode::While) return of(op.region(0).terminator().operands[0]);
  return op.opcode == Opcode::If ? of(op.operands[0]) : 0;
}

Dependence::Set Dependence::of_control(const Op& op) const {
  Set set = 0;
  for (const Op* outer = op.enclosing(); outer != nullptr; outer = outer->enclosing())
    set |= of_decision(*outer);
  return set;
}

void Dependence::add(const Value& value, Set set) {
  for (const Use& source : sources_of(value)) set |= of(value_of(source));
  if (const auto found = agreed_.find(&value); found != agreed_.end()) set &= ~found->second;
  if ((set & ~of(&value)) == 0) return;
  sets_[&value] |= set;
  changed_ = true;
}

void Dependence::visit(const Block& block) {
  for (const auto& op : block.ops) {
    if (op->opcode == Opcode::For) add(*op->region().argument(0), of(op->operands[0]) | of(op->operands[2]));
    for (const auto& region : op->regions) {
      for (const auto& argument : region->arguments) add(*argument, 0);
      visit(*region);
    }
    Set set = is_control_flow(*op) ? of_decision(*op) : of_operands(*op);
    if (!op->regions.empty() && !is_control_flow(*op))  // A combiner may read scalars from outside.
      set |= of_operands(op->region().terminator());
    for (const auto& result : op->results) add(*result, set);
  }
}

}  // namespace tilewright
