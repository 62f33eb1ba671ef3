#include "layout/hardware_layouts.h"

#include <algorithm>

namespace tilewright {
namespace {

/// Hands out the bits of one axis, lowest first.
class AxisBits {
 public:
  AxisBits(int64_t extent, int64_t stride) : left_(extent), next_(static_cast<uint32_t>(stride)) {}

  int64_t left() const { return left_; }
  /// Zero once they have run out.
  uint32_t take() {
    if (left_ == 1) return 0;
    left_ /= 2;
    next_ *= 2;
    return next_ / 2;
  }

 private:
  int64_t left_;
  uint32_t next_;
};

LinearLayout fragment_layout(int64_t row_count, int64_t column_count, int warps, bool split_columns) {
  AxisBits rows(row_count, column_count);
  AxisBits columns(column_count, 1);
  LinearLayout layout;
  auto& registers = layout.registers.images;
  registers.push_back(columns.take());
  layout.lanes.images = {columns.take(), columns.take(), rows.take(), rows.take(), rows.take()};
  registers.push_back(rows.take());
  layout.warps.images = {rows.take(), rows.take()};
  // A group's columns start on a panel boundary, so it keeps at least 64.
  auto width = static_cast<uint32_t>(column_count);
  while (1 << layout.warps.bits() < warps) {
    const bool by_columns = rows.left() == 1 && split_columns && width > 64;
    layout.warps.images.push_back(by_columns ? width /= 2 : rows.take());
  }
  for (uint32_t step = 8; step < width; step *= 2) registers.push_back(step);
  while (rows.left() > 1) registers.push_back(rows.take());
  return layout;
}

}  // namespace

LinearLayout coalesced_layout(const Extents& shape, int axis, int vector, int warps) {
  std::vector<uint32_t> dense;
  std::vector<uint32_t> others;
  const BitMap along = coordinate_map(shape, axis);
  for (int bit = 0; bit < along.bits(); ++bit) (along.images[bit] != 0 ? dense : others).push_back(1U << bit);
  const int thread_bits = log2_of(int64_t{kWarpSize} * warps);
  // Wide accesses are not worth leaving threads idle.
  const int vector_bits =
      std::min({log2_of(vector), static_cast<int>(dense.size()), std::max(0, along.bits() - thread_bits)});
  dense.insert(dense.end(), others.begin(), others.end());

  size_t next = 0;
  const auto take = [&](BitMap& level, int count) {
    for (int i = 0; i < count; ++i) level.images.push_back(next < dense.size() ? dense[next++] : 0);
  };
  LinearLayout layout;
  take(layout.registers, vector_bits);
  take(layout.lanes, log2_of(kWarpSize));
  take(layout.warps, log2_of(warps));
  take(layout.registers, static_cast<int>(dense.size() - next));
  return layout;
}

LinearLayout accumulator_layout(int64_t rows, int64_t columns, int warps) {
  return fragment_layout(rows, columns, warps, true);
}
LinearLayout first_operand_layout(int64_t rows, int64_t depth, int warps) {
  return fragment_layout(rows, depth, warps, false);
}

SharedLayout::SharedLayout(const Extents& shape, int inner_axis, int element_bytes)
    : inner_axis(inner_axis),
      element_bytes(element_bytes),
      rows(static_cast<int>(shape[1 - inner_axis])),
      row_bytes(static_cast<int>(std::min<int64_t>(128, shape[inner_axis] * element_bytes))),
      panel_columns(row_bytes / element_bytes),
      panels(static_cast<int>(shape[inner_axis] / panel_columns)) {
  const BitMap row_of = coordinate_map(shape, 1 - inner_axis);
  const BitMap column_of = coordinate_map(shape, inner_axis);
  for (int bit = 0; bit < row_of.bits(); ++bit) {
    const auto plain = static_cast<uint32_t>(
        plain_offset(static_cast<int>(row_of.images[bit]), static_cast<int>(column_of.images[bit])));
    // Address bits 7 to 9 flip bits 4 to 6, as far as a row reaches.
    offsets.images.push_back(plain ^ (plain >> 3 & static_cast<uint32_t>(row_bytes - 16)));
  }
}

int SharedLayout::plain_offset(int row, int column) const {
  return column / panel_columns * panel_bytes() + row * row_bytes + column % panel_columns * element_bytes;
}

}  // namespace tilewright
