#include "passes/assume_unsigned.h"

#include <algorithm>

#include "analysis/alignment.h"

namespace tilewright {

void assume_unsigned(Kernel& kernel, Assumptions& assumptions) {
  const std::string assumption = "nonnegative";
  if (!assumptions.allows(assumption)) return;
  const Alignment alignment(kernel);
  // The host follows only signed ops, so every range is taken before any op changes.
  std::vector<Op*> guarded;
  walk(*kernel.body, [&](Op& op) {
    if (op.opcode != Opcode::RemS && op.opcode != Opcode::DivS) return;
    bool pays = false;
    for (int axis = 0; axis < op.result()->type.rank(); ++axis) {
      const AxisFacts& a = alignment.of(*op.operands[0], axis);
      const AxisFacts& b = alignment.of(*op.operands[1], axis);
      // A remainder shows its runs only once it is unsigned.
      const bool has_runs =
          (a.consecutive > 1 && a.divisor > 1) || std::ranges::count(guarded, op.operands[0]->op) > 0;
      pays |= has_runs && b.equal > 1 && b.divisor > 1;
    }
    if (!pays) return;
    const auto dividend = assumptions.range_of(*op.operands[0]);
    const auto divisor = assumptions.range_of(*op.operands[1]);
    if (!dividend || !divisor) return;
    const std::string claim = op.location.prefix() + "the operands of % or // are not negative";
    for (ExprId range : {*dividend, *divisor})
      assumptions.add({Guard::Kind::Within, range, 0, INT64_MAX, assumption, claim});
    guarded.push_back(&op);
  });
  for (Op* op : guarded) op->opcode = op->opcode == Opcode::RemS ? Opcode::RemU : Opcode::DivU;
}

}  // namespace tilewright
