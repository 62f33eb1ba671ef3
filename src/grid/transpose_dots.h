// transpose_dots.h: computes C = A B as the transpose of B^T A^T.
//
// wgmma takes only its first operand from registers, and needs 64 rows of it. So the transpose is faster
// where B is computed in the loop, as dequantized weights are, where B is in tf32 and not dense along its
// depth, and where A has few rows. Each element still adds the same products in the same order.
#pragma once

#include "grid/tiled_kernel.h"

namespace tilewright {

/// Applies to the dots of loops, whose accumulators are then carried transposed. Throws a Refusal if it
/// cannot.
void transpose_dots(TiledKernel& tiled);

}  // namespace tilewright
