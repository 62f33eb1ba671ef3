// dot_layouts.h: how the threads of a block share a matrix product, for each unit that can compute one.
#pragma once

#include "layout/linear_layout.h"

namespace tilewright {

constexpr int kWgmmaRows = 64;
constexpr int kWgmmaMaxColumns = 256;
/// How far one tensor-core instruction reaches along the summed axis.
constexpr int kInstructionDepthBytes = 32;

/// The fewest registers with which ptxas assembles a wgmma that wide.
constexpr int64_t wgmma_registers(int64_t columns) { return columns / 2 + 32; }

struct DotShape {
  int64_t batch = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  int element_bytes = 2;  ///< Of the factors.
};

/// Registers are in the order that the instruction wants. So, unlike in other layouts, they hold copies
/// where a tile is smaller than an instruction; `without_copies` gives the layout of the value itself.
struct DotLayouts {
  /// The register bits are those of one instruction, then of the fragments, then of the steps of the sum.
  LinearLayout a;
  LinearLayout b;  ///< Empty for wgmma, which reads it from shared memory.
  LinearLayout sums;
  int step_bits = 0;
  /// From a fragment of the sums to the fragments of the factors that it takes. Not for wgmma.
  BitMap a_fragment;
  BitMap b_fragment;
};

LinearLayout without_copies(LinearLayout layout);

/// Warpgroups split the rows, then the columns, and beyond that hold copies.
LinearLayout accumulator_layout(int64_t rows, int64_t columns, int warps);
DotLayouts wgmma_layouts(const DotShape& shape, int warps);
/// For 4 or 8 warps. From 128 rows on, a warp has the 32 that its lanes of tensor memory hold, or 16 of
/// those.
DotLayouts tcgen05_layouts(const DotShape& shape, int warps);
/// Of the scales of a tcgen05 operand, with a row for each of its rows or columns. Each warp holds them all:
/// a lane has every 32nd row, and four neighbours fill a word.
LinearLayout scale_layout(int64_t rows, int64_t groups, int warps);
/// mma.sync, in fragments of 16x8. With `whole_rows`, warps split columns only once the rows have run out.
DotLayouts mma_layouts(const DotShape& shape, int warps, bool whole_rows);
/// Plain arithmetic: each thread takes a small block, and a step is up to 16 bytes deep.
DotLayouts fma_layouts(const DotShape& shape, int warps);

}  // namespace tilewright
