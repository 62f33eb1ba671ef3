#include "assign/pair_rows.h"

#include <algorithm>

#include "analysis/steps.h"
#include "analysis/uses.h"
#include "assign/unpacked_operands.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

/// Lanes take the rows that are less far apart than this.
constexpr uint32_t kUsualPair = 8;

std::optional<uint32_t> nearest_in_word(const Op& dot, const UnpackedOperand& operand, const Steps& steps) {
  const Op& unpack = *operand.unpack;
  std::optional<uint32_t> best;
  int64_t least = kStepLimit;
  for (uint32_t rows = 1; rows <= kUsualPair; rows *= 2) {
    const uint32_t bit = operand.elements(rows * static_cast<uint32_t>(dot_shape(dot).depth));
    const Step shift = steps.of(*unpack.operands[1], bit);
    if (!steps.of(*unpack.operands[0], bit).repeats() || !shift.is_known() || std::abs(shift.size) >= least)
      continue;
    least = std::abs(shift.size);
    best = rows;
  }
  return best;
}

}  // namespace

void pair_rows(Kernel& kernel) {
  const std::vector<UnpackedOperand> operands = find_unpacked_operands(kernel);
  if (operands.empty()) return;
  const Alignment alignment(kernel);
  const Steps steps(kernel, alignment);
  for (const UnpackedOperand& operand : operands) {
    Op& dot = *operand.dot;
    // Dots that hand on their accumulators in flight would have to agree.
    const auto is_rival = [&](const auto& op) { return op->opcode == Opcode::Dot && op.get() != &dot; };
    if (operand.side != 0 || unit_of(dot) != Unit::Wgmma || std::ranges::any_of(dot.parent->ops, is_rival))
      continue;
    if (const auto rows = nearest_in_word(dot, operand, steps); rows && *rows != kUsualPair)
      dot.attributes["row_pair"] = int64_t{*rows};
  }
}

}  // namespace tilewright
