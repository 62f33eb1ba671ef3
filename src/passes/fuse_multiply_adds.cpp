#include "passes/fuse_multiply_adds.h"

#include "analysis/combiners.h"
#include "analysis/uses.h"
#include "ir/builder.h"
#include "passes/remove_dead_code.h"

namespace tilewright {
namespace {

bool is_made_for(const Value& value, Opcode opcode, const Op& reader, const Uses& uses) {
  return value.is(opcode) && bits_of(value.type.scalar) >= 32 && value.op->parent == reader.parent &&
         uses.of(&value).size() == 1;
}

/// Makes an fma of `sum`, if its operand `side` is a product or the negative of one.
bool fuse_side(Op& sum, size_t side, const Uses& uses) {
  const bool subtracts = sum.opcode == Opcode::FSub;
  const bool is_negative = is_made_for(*sum.operands[side], Opcode::FNeg, sum, uses);
  const Value& product = is_negative ? *sum.operands[side]->op->operands[0] : *sum.operands[side];
  if (!is_made_for(product, Opcode::FMul, sum, uses)) return false;

  Builder builder = Builder::before(sum);
  const auto negated_if = [&](bool negates, Value* value) {
    return negates ? builder.value(Opcode::FNeg, {value}, value->type) : value;
  };
  sum.operands = {negated_if(is_negative != (subtracts && side == 1), product.op->operands[0]),
                  product.op->operands[1], negated_if(subtracts && side == 0, sum.operands[1 - side])};
  sum.opcode = Opcode::Fma;
  return true;
}

}  // namespace

void fuse_multiply_adds(Kernel& kernel) {
  const Uses uses(*kernel.body);
  for (Op* op : all_ops(*kernel.body)) {
    if ((op->opcode == Opcode::FAdd || op->opcode == Opcode::FSub) && !fuse_side(*op, 0, uses))
      fuse_side(*op, 1, uses);
    if (op->opcode == Opcode::Reduce && sole_opcode(*op) == Opcode::FAdd &&
        is_made_for(*op->operands[0], Opcode::FMul, *op, uses))
      op->operands[0]->op->attributes["summed"] = int64_t{1};
  }
  remove_dead_code(kernel);
}

}  // namespace tilewright
