#include "schedule/sum_order.h"

#include <algorithm>

#include "analysis/combiners.h"

namespace tilewright {

bool has_sums(const Kernel& kernel) {
  return std::ranges::any_of(all_ops(*kernel.body),
                             [](const Op* op) { return op->opcode == Opcode::Dot || depends_on_order(*op); });
}

void number_sums(Kernel& kernel) {
  int64_t next = 0;
  walk(*kernel.body, [&](Op& op) {
    if (depends_on_order(op)) op.attributes["sum"] = ++next;
  });
}

}  // namespace tilewright
