// shared_access.h: the instructions with which threads move a tile to or from shared memory.
#pragma once

#include "layout/linear_layout.h"

namespace tilewright {

constexpr int kChunkBytes = 16;
constexpr int kBankRowBytes = 128;
constexpr int kMostMatrices = 4;

struct SharedAccess {
  enum class Kind : uint8_t { Vector, Matrices, TransposedMatrices };

  Kind kind = Kind::Vector;
  int elements = 1;  ///< Of each thread, in one instruction.
  BitMap order;      ///< From a position to a register. The positions of one instruction are consecutive.
  BitMap threads;    ///< With `positions`, the offset that a thread gives to an instruction.
  BitMap positions;
  int cost = 0;  ///< The instructions of a warp, plus the cycles for which they hold the banks.
};

struct AccessLimits {
  /// The fewest matrices that an instruction may move. Above kMostMatrices, there are only vectors.
  int least_matrices = 1;
  /// The register bits from this one on keep their place in `order`, and no instruction spans them.
  int fixed_from = 32;
  /// The matrices of an instruction stay within an aligned window of this many bytes.
  uint32_t window = 1U << 31;
};

/// What stores allow: stmatrix moves four matrices, and needs sm_90 and lanes that hold no copies.
AccessLimits store_limits(const LinearLayout& layout, int sm);

/// Element n is at byte `offsets(n)`.
SharedAccess plan_access(const LinearLayout& layout, const BitMap& offsets, int element_bytes,
                         const AccessLimits& limits = {});

}  // namespace tilewright
