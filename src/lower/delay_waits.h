// delay_waits.h: list scheduling of the wgmmas within one block.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Moves each wgmma whose operands are ready up to the block's first, if a thread's `budget` of registers
/// holds all the block's sums at once. Gives whether any moved.
bool start_dots_early(Block& block, int warps, int budget);

/// Makes the block's wgmmas asynchronous, waits for each as late as possible, and moves the releases of their
/// tiles behind those waits. None is in flight at the end of the block, or across control flow.
void delay_waits(Block& block);

}  // namespace tilewright
