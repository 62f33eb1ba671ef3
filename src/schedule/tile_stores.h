// tile_stores.h: the ways in which a dot's result leaves for global memory.
//
// A thread's accumulators hold pairs of neighbours, and the four lanes of a quad share a row. If those lanes
// trade pairs, each has 16 bytes of 16-bit results, and the quad stores two whole sectors. That needs no
// shared memory and no barrier, and each row stays with the threads that already have its index.
#pragma once

#include "ir/ir.h"
#include "layout/linear_layout.h"

namespace tilewright {

/// A store_view, or a defer_store that stands for one.
inline bool is_bulk_store(const Op& op) { return op.has(kWrites) && op.attributes.contains("axes"); }

/// The layout of a tile of that type after those trades, if it has 16-bit elements and `sums` has such quads.
std::optional<LinearLayout> after_trading_pairs(const LinearLayout& sums, const Type& tile);

/// The last store that follows a loop of dots in `block`, at any depth; or null.
Op* store_after_dots(const Block& block);

}  // namespace tilewright
