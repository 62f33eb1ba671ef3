#include "schedule/sum_order.h"

#include <algorithm>

#include "analysis/combiners.h"

namespace tilewright {

bool has_sums(const Kernel& kernel) {
  return std::ranges::any_of(all_ops(*kernel.body),
                             [](const Op* op) { return op->opcode == Opcode::Dot || depends_on_order(*op); });
}

bool give_same_bits(const Kernel& kernel, const SumOrder& a, const SumOrder& b) {
  const auto multiplies_fp8 = [](const Op* op) {
    return op->opcode == Opcode::Dot && op->operands[0]->type.is_float() &&
           op->operands[0]->type.element_bytes() == 1;
  };
  return a.layouts == b.layouts && a.chunk_width == b.chunk_width &&
         (a.on_wgmma == b.on_wgmma || std::ranges::none_of(all_ops(*kernel.body), multiplies_fp8));
}

void number_sums(Kernel& kernel) {
  int64_t next = 0;
  walk(*kernel.body, [&](Op& op) {
    if (depends_on_order(op)) op.attributes["sum"] = ++next;
  });
}

}  // namespace tilewright
