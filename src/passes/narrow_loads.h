// narrow_loads.h: a load that reads each element several times reads it once, and the tile is stretched.
//
//   load (w + (ks // 8)[:, None] * n + cols) : 64x128     becomes     broadcast (load (w + ks' * n + cols) :
//   8x128)
//
// Packed weights and their scales are loaded so. Prefetched as written, they would cost that many times the
// traffic and the shared memory.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Rewrites those of `loads` that it can in place, and gives them.
std::vector<const Op*> narrow_loads(const Kernel& kernel, const std::vector<Op*>& loads);

}  // namespace tilewright
