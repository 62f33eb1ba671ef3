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
  return a.layouts == b.layouts && a.chunk_width == b.chunk_width && a.scaled_dots == b.scaled_dots &&
         (a.on_wgmma == b.on_wgmma || std::ranges::none_of(all_ops(*kernel.body), is_fp8_dot));
}

void follow_layouts(Kernel& kernel, const SumOrder& order) {
  int64_t number = 0;
  walk(*kernel.body, [&](Op& op) {
    const auto found = depends_on_order(op) ? order.layouts.find(++number) : order.layouts.end();
    if (found == order.layouts.end() || !op.attributes.contains("tree")) return;
    const BitMap along = coordinate_map(op.operands[0]->type.shape, static_cast<int>(op.integer("axis")));
    const LinearLayout& layout = found->second;
    std::vector<int64_t> tree = op.integers("tree");
    std::ranges::sort(tree, {}, [&](int64_t bit) {
      const auto holds = [&](const BitMap& level) { return (level.then(along).reach() >> bit & 1) != 0; };
      return std::tuple(holds(layout.warps), holds(layout.lanes), bit);
    });
    op.attributes["tree"] = tree;
  });
}

void number_sums(Kernel& kernel) {
  int64_t next = 0;
  walk(*kernel.body, [&](Op& op) {
    if (depends_on_order(op)) op.attributes["sum"] = ++next;
  });
}

}  // namespace tilewright
