#include "passes/assume_zero_fill.h"

#include "analysis/uses.h"
#include "ir/builder.h"

namespace tilewright {

void assume_zero_fill(Kernel& kernel, Assumptions& assumptions) {
  const std::string assumption = "zero_padding";
  if (!assumptions.allows(assumption)) return;
  walk(*kernel.body, [&](Op& load) {
    if (load.opcode != Opcode::Load || !load.operands[2]->is(Opcode::Splat)) return;
    const Value& fill = *load.operands[2]->op->operands[0];
    if (!fill.is(Opcode::Select) || !is_parameter(*fill.op->operands[0]) || !is_zero(*fill.op->operands[2]))
      return;
    const ExprId flag = assumptions.range_of(*fill.op->operands[0]).value_or(-1);
    assumptions.add(
        {Guard::Kind::Within, flag, 0, 0, assumption, load.location.prefix() + "the padding is zero"});
    load.operands[2] = Builder::before(load).zero(load.result()->type);
  });
}

}  // namespace tilewright
