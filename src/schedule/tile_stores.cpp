#include "schedule/tile_stores.h"

#include <algorithm>

#include "schedule/tensor_cores.h"

namespace tilewright {

std::optional<LinearLayout> after_trading_pairs(const LinearLayout& sums, const Type& tile) {
  constexpr uint32_t kTraded = 1 | 8 | 16;
  if (tile.element_bytes() != 2 || tile.shape.back() < 32 || (sums.registers.reach() & kTraded) != kTraded ||
      sums.lanes.images[0] != 2 || sums.lanes.images[1] != 4)
    return std::nullopt;
  LinearLayout traded = sums;
  traded.lanes.images[0] = 8;
  traded.lanes.images[1] = 16;
  std::vector<uint32_t>& registers = traded.registers.images;
  std::erase_if(registers, [](uint32_t image) { return (image & kTraded) != 0; });
  registers.insert(registers.begin(), {1, 2, 4});
  return traded;
}

Op* store_after_dots(const Block& block) {
  Op* last = nullptr;
  walk(block, [&](Op& op) {
    if ((op.opcode == Opcode::Store || op.opcode == Opcode::StoreView) && dot_loop_before(op) != nullptr)
      last = &op;
  });
  return last;
}

}  // namespace tilewright
