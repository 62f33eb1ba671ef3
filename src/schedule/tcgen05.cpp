#include "schedule/tcgen05.h"

#include <algorithm>

#include "analysis/uses.h"
#include "layout/hardware_layouts.h"

namespace tilewright {

int columns_of(const Type& tile) {
  return static_cast<int>(std::max<int64_t>(1, tile.shape[0] / kTensorLanes) * tile.shape[1] *
                          tile.element_bytes() / 4);
}

int scales_in_instruction(const Op& dot) {
  if (!has_scales(dot)) return 0;
  return static_cast<int>(dot.operands[3]->type.shape[1] * kInstructionDepthBytes / dot_shape(dot).depth);
}

bool are_of_one_kind(const Op& dot, const Op& other) {
  return dot_shape(dot).element_bytes == dot_shape(other).element_bytes &&
         scales_in_instruction(dot) == scales_in_instruction(other);
}

std::optional<Declined> why_not_tcgen05(const Op& dot) {
  if (!dot.operands[0]->type.is_float())
    return Declined{"not every GPU with tensor memory multiplies integers there"};
  // The dots of one block may all be in flight at once. Those before this one come first.
  int columns = 0;
  for (auto position = dot.parent->ops.begin(); position != std::next(dot.position); ++position) {
    const Op& other = **position;
    if (other.opcode != Opcode::Dot || other.result()->type.rank() != 2) continue;
    if (!other.operands[2]->is(Opcode::Dot) || &other == &dot) columns += columns_of(other.result()->type);
    const Value& first = *untransposed(other.operands[0]);
    if (first.type.element_bytes() == 2 && !first.is(Opcode::Load))
      columns += columns_of(other.operands[0]->type);
  }
  if (columns > kTensorColumns)
    return Declined{cat("it would need column ", columns, " of tensor memory, which has ", kTensorColumns)};
  return std::nullopt;
}

std::optional<Declined> why_not_tcgen05(const Op& dot, int warps, bool programs_may_wait) {
  if (programs_may_wait)
    return Declined{"a block could hold the tensor memory that another needs, and wait for it"};
  if (warps > 2 * kWarpsInGroup) return Declined{"it takes 4 or 8 warps"};
  if (warps > kWarpsInGroup && dot_shape(dot).rows < kTensorLanes) return Declined{"8 warps need 128 rows"};
  return std::nullopt;
}

bool has_large_dots(const Kernel& kernel) {
  return std::ranges::any_of(all_ops(*kernel.body), [](const Op* op) {
    if (op->opcode != Opcode::Dot || dot_shape(*op).rows < kWgmmaRows) return false;
    const bool is_rounded = op->attributes.contains("precision") && op->text("precision") != "ieee";
    return dot_shape(*op).element_bytes < 4 || (op->operands[0]->type.scalar == Scalar::F32 && is_rounded);
  });
}

}  // namespace tilewright
