// hardware_layouts.h: the layouts that global and shared memory ask for.
#pragma once

#include "layout/linear_layout.h"

namespace tilewright {

constexpr int kWarpSize = 32;
constexpr int kWarpsInGroup = 4;
constexpr int kRegistersInSm = 64 * 1024;

/// Each thread takes up to `vector` neighbours along `axis`, and neighbouring threads take the next.
LinearLayout coalesced_layout(const Extents& shape, int axis, int vector, int warps);
/// The same, but neighbouring threads run along `lane_axis`: for reading along one axis and writing another.
/// A small tile gets narrower vectors, unless threads `may_idle`.
LinearLayout crossed_layout(const Extents& shape, int axis, int vector, int lane_axis, int warps,
                            bool may_idle = false);

/// Each thread takes a block: `vector` neighbours along `axis`, in each of some neighbouring rows. Up to
/// `lanes` lanes run along `axis`, and the other lanes and the warps across it, as far as there are rows.
LinearLayout blocked_layout(const Extents& shape, int axis, int vector, int lanes, int warps);

/// A tile in shared memory as TMA, wgmma and ldmatrix want it. The dense axis is cut into panels of at most
/// 128 bytes, each panel is a stack of such rows, and a row's 16-byte chunks are permuted by its address.
struct SharedLayout {
  SharedLayout(const Extents& shape, int inner_axis, int element_bytes);

  int inner_axis;
  int element_bytes;
  int rows;           ///< The product of the other axes.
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
