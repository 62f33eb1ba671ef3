#include "layout/hardware_layouts.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace tilewright {
namespace {

int64_t elements_in(const Extents& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

}  // namespace

LinearLayout coalesced_layout(const Extents& shape, int axis, int vector, int warps) {
  return crossed_layout(shape, axis, vector, axis, warps);
}

LinearLayout crossed_layout(const Extents& shape, int axis, int vector, int lane_axis, int warps,
                            bool may_idle) {
  const BitMap along = coordinate_map(shape, axis);
  const BitMap across = coordinate_map(shape, lane_axis);
  const int spare_bits = std::max(0, along.bits() - (may_idle ? 0 : log2_of(int64_t{kWarpSize} * warps)));
  const int vector_bits = std::min({log2_of(vector), log2_of(shape[axis]), spare_bits});
  std::vector<uint32_t> order;
  order.reserve(along.bits());
  for (const int rank : {0, 1, 2})  // Within a vector, along the lanes' axis, and the rest.
    for (int bit = 0; bit < along.bits(); ++bit) {
      const bool is_in_vector = along.images[bit] != 0 && along.images[bit] >> vector_bits == 0;
      if (rank == (is_in_vector ? 0 : across.images[bit] != 0 ? 1 : 2)) order.push_back(1U << bit);
    }

  size_t next = 0;
  const auto take = [&](BitMap& level, int count) {
    for (int i = 0; i < count; ++i) level.images.push_back(next < order.size() ? order[next++] : 0);
  };
  LinearLayout layout;
  take(layout.registers, vector_bits);
  take(layout.lanes, log2_of(kWarpSize));
  take(layout.warps, log2_of(warps));
  take(layout.registers, static_cast<int>(order.size() - next));
  return layout;
}

LinearLayout blocked_layout(const Extents& shape, int axis, int vector, int lanes, int warps) {
  const BitMap coordinate = coordinate_map(shape, axis);
  std::vector<uint32_t> along;
  std::vector<uint32_t> across;
  for (const uint32_t bit : identity_map(coordinate.bits()).images)
    (coordinate(bit) != 0 ? along : across).push_back(bit);
  const auto take = [](BitMap& level, std::vector<uint32_t>& bits, int total) {
    const int count = std::clamp<int>(total - level.bits(), 0, static_cast<int>(bits.size()));
    level.images.insert(level.images.end(), bits.begin(), bits.begin() + count);
    bits.erase(bits.begin(), bits.begin() + count);
  };
  const int lane_bits = log2_of(kWarpSize);
  const int warp_bits = log2_of(warps);
  LinearLayout layout;
  take(layout.registers, along, std::min(log2_of(vector), coordinate.bits() - lane_bits - warp_bits));
  take(layout.lanes, along, log2_of(lanes));
  const int spare_rows = static_cast<int>(across.size()) - (lane_bits - layout.lanes.bits()) - warp_bits;
  take(layout.registers, across, layout.registers.bits() + spare_rows);
  for (const auto& [level, bits] : {std::pair{&layout.lanes, lane_bits}, {&layout.warps, warp_bits}}) {
    take(*level, across, bits);
    take(*level, along, bits);
    level->images.resize(bits);
  }
  take(layout.registers, along, coordinate.bits());
  return layout;
}

SharedLayout::SharedLayout(const Extents& shape, int inner_axis, int element_bytes)
    : inner_axis(inner_axis),
      element_bytes(element_bytes),
      rows(static_cast<int>(elements_in(shape) / shape[inner_axis])),
      row_bytes(static_cast<int>(std::min<int64_t>(128, shape[inner_axis] * element_bytes))),
      panel_columns(row_bytes / element_bytes),
      panels(static_cast<int>(shape[inner_axis] / panel_columns)) {
  Extents others = shape;
  others[inner_axis] = 1;
  const BitMap row_of = projection_map(shape, others);
  const BitMap column_of = coordinate_map(shape, inner_axis);
  for (int bit = 0; bit < row_of.bits(); ++bit) {
    const auto plain = static_cast<uint32_t>(
        plain_offset(static_cast<int>(row_of.images[bit]), static_cast<int>(column_of.images[bit])));
    // Address bits 7 to 9 flip bits 4 to 6, as far as a row reaches.
    offsets.images.push_back(plain ^ (plain >> 3 & static_cast<uint32_t>(std::max(0, row_bytes - 16))));
  }
}

int SharedLayout::plain_offset(int row, int column) const {
  return column / panel_columns * panel_bytes() + row * row_bytes + column % panel_columns * element_bytes;
}

}  // namespace tilewright
