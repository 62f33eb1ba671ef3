#include "passes/remove_dead_code.h"

#include "analysis/uses.h"

namespace tilewright {
namespace {

void drop_operands(const std::vector<Use>& uses) {
  for (const Use& use : uses)
    use.op->operands.erase(use.op->operands.begin() + static_cast<std::ptrdiff_t>(use.operand));
}

void drop_dead_carried_values(Op& op, const Slice& live) {
  // A `for` hands each value to an argument and a result; a `while` does so from its condition.
  Block* twin = is_loop(op) ? op.regions.back().get() : nullptr;
  const size_t shift = op.opcode == Opcode::For ? 1 : 0;
  for (size_t i = op.results.size(); i-- > 0;) {
    if (live.contains(*op.result(i)) || (twin != nullptr && live.contains(*twin->argument(i + shift))))
      continue;
    drop_operands(sources_of(*op.result(i)));
    op.remove_result(i);
    if (twin != nullptr) twin->remove_argument(i + shift);
  }
  if (op.opcode != Opcode::While) return;
  Block& before = op.region(0);
  for (size_t i = before.arguments.size(); i-- > 0;) {
    if (live.contains(*before.argument(i))) continue;
    drop_operands(sources_of(*before.argument(i)));
    before.remove_argument(i);
  }
}

}  // namespace

void keep_only(Block& block, const Slice& live) {
  block.ops.remove_if([&](const auto& op) { return !live.contains(*op) && !op->has(kTerminator); });
  for (const auto& op : block.ops) {
    if (is_control_flow(*op)) drop_dead_carried_values(*op, live);
    for (const auto& region : op->regions) keep_only(*region, live);
  }
}

void remove_dead_code(Kernel& kernel) { keep_only(*kernel.body, live_code(*kernel.body)); }

}  // namespace tilewright
