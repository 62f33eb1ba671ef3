// hardware_layouts.h: the layouts that memory and the tensor cores ask for.
#pragma once

#include "layout/linear_layout.h"

namespace tilewright {

constexpr int kWarpSize = 32;
constexpr int kWarpsInGroup = 4;
constexpr int kWgmmaRows = 64;
constexpr int kWgmmaDepth = 16;
constexpr int kWgmmaMaxColumns = 256;

/// Each thread takes up to `vector` neighbours along `axis`, and neighbouring threads take the next.
LinearLayout coalesced_layout(const Extents& shape, int axis, int vector, int warps);

/// The accumulators of wgmma. Warpgroups split the rows, then the columns, and beyond that hold copies.
LinearLayout accumulator_layout(int64_t rows, int64_t columns, int warps);
/// A 16-bit first operand of wgmma, in registers.
LinearLayout first_operand_layout(int64_t rows, int64_t depth, int warps);

/// A matrix in shared memory as TMA and wgmma want it. The dense axis is cut into panels of 32, 64 or 128
/// bytes, each panel is a stack of such rows, and a row's 16-byte chunks are permuted by its address.
struct SharedLayout {
  SharedLayout(const Extents& shape, int inner_axis, int element_bytes);

  int inner_axis;
  int element_bytes;
  int rows;           ///< The extent of the other axis.
  int row_bytes;      ///< In one panel; also the width of the swizzle.
  int panel_columns;  ///< Elements in `row_bytes`.
  int panels;
  BitMap offsets;  ///< From an element's number to its byte offset from a 1024-byte boundary.

  int panel_bytes() const { return rows * row_bytes; }
  int bytes() const { return panels * panel_bytes(); }
  /// The byte offset before swizzling, which is what descriptors and TMA take.
  int plain_offset(int row, int column) const;
};

}  // namespace tilewright
