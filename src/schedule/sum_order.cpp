#include "schedule/sum_order.h"

#include <algorithm>

#include "analysis/combiners.h"
#include "analysis/dots.h"

namespace tilewright {

bool has_sums(const Kernel& kernel) {
  return std::ranges::any_of(all_ops(*kernel.body),
                             [](const Op* op) { return op->opcode == Opcode::Dot || depends_on_order(*op); });
}

bool give_same_bits(const Kernel& kernel, const SumOrder& a, const SumOrder& b) {
  return a.layouts == b.layouts && a.chunk_width == b.chunk_width &&
         (a.on_wgmma == b.on_wgmma || std::ranges::none_of(all_ops(*kernel.body), is_fp8_dot));
}

void number_sums(Kernel& kernel) {
  int64_t next = 0;
  walk(*kernel.body, [&](Op& op) {
    if (depends_on_order(op)) op.attributes["sum"] = ++next;
  });
}

}  // namespace tilewright
