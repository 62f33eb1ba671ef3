#include "layout/dot_layouts.h"

#include <algorithm>
#include <array>

#include "layout/hardware_layouts.h"

namespace tilewright {
namespace {

enum DotAxis : uint8_t { kBatch, kRow, kColumn, kDepth };

/// What one bit of a register, lane or warp does: it moves `size` along `axis`. Beyond the tile it copies.
struct Move {
  DotAxis axis = kBatch;
  int64_t size = 0;
};

using Moves = std::vector<Move>;

Moves operator+(Moves first, const Moves& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Moves except(Moves moves, DotAxis axis) {
  std::erase_if(moves, [&](const Move& move) { return move.axis == axis; });
  return moves;
}

/// Hands out the bits of a product's four axes.
class Product {
 public:
  explicit Product(const DotShape& shape)
      : extents_{shape.batch, shape.rows, shape.columns, shape.depth}, ends_(extents_) {}

  int64_t left(DotAxis axis) const { return std::max<int64_t>(1, ends_[axis] / next_[axis]); }

  /// The lowest bits, even if they lie beyond the tile.
  Moves low(DotAxis axis, int count = 1) {
    Moves moves;
    for (; count > 0; --count, next_[axis] *= 2)
      moves.push_back({axis, next_[axis] < ends_[axis] ? next_[axis] : 0});
    return moves;
  }
  Moves high(DotAxis axis) { return {{axis, left(axis) > 1 ? ends_[axis] /= 2 : 0}}; }
  Moves up_to(DotAxis axis, int count) { return low(axis, std::min(count, log2_of(left(axis)))); }
  Moves rest(DotAxis axis) { return low(axis, log2_of(left(axis))); }

  /// The layout of a tile whose axes are the batch, `outer` and `inner`.
  LinearLayout layout(DotAxis outer, DotAxis inner, const Moves& registers, const Moves& lanes,
                      const Moves& warps) const {
    std::array<int64_t, 4> strides{extents_[outer] * extents_[inner]};
    strides[outer] = extents_[inner];
    strides[inner] = 1;
    const auto numbered = [&](const Moves& moves) {
      BitMap map;
      for (const Move& move : moves)
        map.images.push_back(static_cast<uint32_t>(move.size * strides[move.axis]));
      return map;
    };
    return {numbered(registers), numbered(lanes), numbered(warps)};
  }

 private:
  std::array<int64_t, 4> extents_;
  std::array<int64_t, 4> ends_;
  std::array<int64_t, 4> next_{1, 1, 1, 1};
};

/// From an index over `fragments` to one over those of them that do not run along `axis`.
BitMap index_without(const Moves& fragments, DotAxis axis) {
  BitMap map;
  int next = 0;
  for (const Move& move : fragments) map.images.push_back(move.axis == axis ? 0 : 1U << next++);
  return map;
}

/// What a warp does in one tensor-core instruction. A quad of lanes shares a row of `a` and of the sums.
struct Instruction {
  Instruction(Product& product, int element_bytes)
      : word(product.low(kDepth, log2_of(4 / element_bytes))),
        quad_depth(product.low(kDepth, 2)),
        half_depth(product.low(kDepth)),
        columns(product.low(kColumn, 3)),
        rows(product.low(kRow, 3)),
        half_rows(product.low(kRow)) {}

  Moves word, quad_depth, half_depth, columns, rows, half_rows;
};

DotLayouts on_tensor_cores(Product& product, const Instruction& unit, const Moves& warps, bool steps_last,
                           const Moves& low_rows = {}) {
  const Moves columns = product.rest(kColumn);
  const Moves rows = low_rows + product.rest(kRow);
  const Moves fragments = columns + rows + product.rest(kBatch);
  const Moves steps = product.rest(kDepth);
  const Moves of_a = except(fragments, kColumn);
  const Moves quad_columns(unit.columns.begin() + 1, unit.columns.end());
  return {product.layout(
              kRow, kDepth,
              unit.word + unit.half_rows + unit.half_depth + (steps_last ? of_a + steps : steps + of_a),
              unit.quad_depth + unit.rows, warps),
          product.layout(kDepth, kColumn, unit.word + unit.half_depth + except(fragments, kRow) + steps,
                         unit.quad_depth + unit.columns, warps),
          product.layout(kRow, kColumn, Moves{unit.columns[0]} + unit.half_rows + fragments,
                         quad_columns + unit.rows, warps),
          static_cast<int>(steps.size()),
          index_without(fragments, kColumn),
          index_without(fragments, kRow)};
}

}  // namespace

LinearLayout without_copies(LinearLayout layout) {
  std::erase(layout.registers.images, 0);
  return layout;
}

LinearLayout accumulator_layout(int64_t rows, int64_t columns, int warps) {
  return wgmma_layouts({1, rows, columns, 16}, warps).sums;
}

// The steps come before the fragments in `a`, which for 16 bits gives the order of the accumulators.
DotLayouts wgmma_layouts(const DotShape& shape, int warps) {
  Product product(shape);
  const Instruction unit(product, shape.element_bytes);
  Moves split = product.low(kRow, log2_of(kWarpsInGroup));
  while (1 << split.size() < warps) {
    // A group's columns start on a panel boundary, so it keeps at least 64.
    const bool by_columns = product.left(kRow) == 1 && 8 * product.left(kColumn) > 64;
    split = split + (by_columns ? product.high(kColumn) : product.low(kRow));
  }
  DotLayouts layouts = on_tensor_cores(product, unit, split, false);
  layouts.b = {};
  return layouts;
}

DotLayouts tcgen05_layouts(const DotShape& shape, int warps) {
  if (shape.rows <= kWgmmaRows) return wgmma_layouts(shape, warps);
  Product product(shape);
  const Instruction unit(product, shape.element_bytes);
  const Moves half = product.low(kRow);
  const Moves quarters = product.low(kRow, log2_of(kWarpsInGroup));
  DotLayouts layouts = warps > kWarpsInGroup ? on_tensor_cores(product, unit, quarters + half, false)
                                             : on_tensor_cores(product, unit, quarters, false, half);
  layouts.b = {};
  return layouts;
}

LinearLayout scale_layout(int64_t rows, int64_t groups, int warps) {
  Product product({1, rows, groups, 1});
  const Moves word = product.low(kColumn, 2);
  const Moves lanes = product.low(kRow, log2_of(kWarpSize));
  const Moves later_rows = product.rest(kRow);
  return product.layout(kRow, kColumn, word + later_rows + product.rest(kColumn), lanes,
                        Moves(log2_of(warps)));
}

DotLayouts mma_layouts(const DotShape& shape, int warps, bool whole_rows) {
  Product product(shape);
  const Instruction unit(product, shape.element_bytes);
  Moves split;
  while (1 << split.size() < warps) {
    const bool by_rows =
        product.left(kRow) > 1 && (whole_rows || 2 * product.left(kRow) >= product.left(kColumn));
    split = split + (product.left(kBatch) > 1 ? product.low(kBatch)
                     : by_rows                ? product.low(kRow)
                                              : product.high(kColumn));
  }
  return on_tensor_cores(product, unit, split, true);
}

DotLayouts fma_layouts(const DotShape& shape, int warps) {
  Product product(shape);
  const int vector_bits = log2_of(16 / std::max(4, shape.element_bytes));
  const int own_bits =
      log2_of(shape.batch * shape.rows * shape.columns) - log2_of(int64_t{kWarpSize} * warps);
  const Moves vector = product.up_to(kColumn, std::clamp((own_bits + 1) / 2, 0, vector_bits));
  const auto widest = [&] { return 2 * product.left(kColumn) > product.left(kRow) ? kColumn : kRow; };
  const auto any = [&](DotAxis wanted) {
    for (const DotAxis axis : {wanted, kRow, kColumn})
      if (product.left(axis) > 1) return product.low(axis);
    return product.low(kBatch);
  };
  Moves lanes;
  while (1 << lanes.size() < kWarpSize) lanes = lanes + any(lanes.size() < 3 ? kColumn : kRow);
  Moves split;
  while (1 << split.size() < warps)
    split = split + any(product.left(kBatch) > 1 ? kBatch : product.left(kColumn) > 2 ? widest() : kRow);

  const Moves columns = product.rest(kColumn);
  const Moves rows = product.rest(kRow);
  const Moves fragments = vector + columns + rows + product.rest(kBatch);
  const Moves depth = product.up_to(kDepth, vector_bits);
  const Moves steps = product.rest(kDepth);
  return {product.layout(kRow, kDepth, depth + except(fragments, kColumn) + steps, lanes, split),
          product.layout(kDepth, kColumn, depth + except(fragments, kRow) + steps, lanes, split),
          product.layout(kRow, kColumn, fragments, lanes, split),
          static_cast<int>(steps.size()),
          index_without(fragments, kColumn),
          index_without(fragments, kRow)};
}

}  // namespace tilewright
