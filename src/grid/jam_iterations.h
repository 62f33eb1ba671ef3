// jam_iterations.h: changes how much work a loop does in an iteration, and keeps the order of its arithmetic.
//
// Tensor cores add a dot's products to its accumulator a few at a time, in order. So a chain of shallow dots
// rounds exactly as a deep one does, and a loop that only accumulates dots may take steps of any depth.
//
// A loop without dots waits for memory in each iteration. Jammed, it starts the loads of several, and then
// does their arithmetic one after another. Likewise a loop that rescales each product has a second dot to run
// meanwhile.
#pragma once

#include "grid/tiled_kernel.h"

namespace tilewright {

/// What one instruction of the tensor cores takes of each row of an operand.
constexpr int64_t kBytesOfDepth = 32;

/// Whether all that `op` does is to add dots to accumulators, on tensor cores.
bool is_chain_of_dots(const Op& op);
/// Whether `op` is an innermost loop without dots, which has loads that need no result of an earlier
/// iteration.
bool is_stream_of_loads(const Op& op);
/// Whether `op` multiplies two loaded tiles in each iteration, and adds up something else than that product.
bool is_rescaled_product(const Op& op);

// Each applies to all such loops, and throws a Refusal if there is none.

void deepen_dots(TiledKernel& tiled, int64_t factor);
/// The reverse, for tiles so deep that few fit in shared memory.
void cut_dots(TiledKernel& tiled, int64_t factor);
/// With `stages` above 1, the loads also go through a ring of that many slots.
void jam_loads(TiledKernel& tiled, int64_t factor, int64_t stages);

}  // namespace tilewright
