#include "analysis/combiners.h"

#include <algorithm>
#include <array>

namespace tilewright {

std::optional<Opcode> sole_opcode(const Op& op) {
  const Block& region = op.region();
  const Op* step = region.terminator().operands[0]->op;
  const Values arguments{region.argument(0), region.argument(1)};
  if (op.operands.size() > 1 || region.ops.size() != 2 || step == nullptr ||
      !std::ranges::is_permutation(step->operands, arguments))
    return std::nullopt;
  return step->opcode;
}

bool is_symmetric(const Op& op) {
  using enum Opcode;
  constexpr std::array kSymmetric{Add,  Mul,  And,  Or,   Xor,  MinS,     MinU,    MaxS,
                                  MaxU, FAdd, FMul, FMin, FMax, FMinimum, FMaximum};
  return std::ranges::find(kSymmetric, sole_opcode(op)) != kSymmetric.end();
}

bool depends_on_order(const Op& op) {
  if (op.opcode != Opcode::Reduce && op.opcode != Opcode::Scan) return false;
  return !is_symmetric(op) || sole_opcode(op) == Opcode::FAdd || sole_opcode(op) == Opcode::FMul;
}

}  // namespace tilewright
