// pair_rows.h: where weights are packed across the rows of wgmma's first operand, a thread takes two rows
// from one byte.
//
// A thread holds rows r and r + 8 of the operand and of the accumulators. Which rows of the tile those are is
// free, as long as both agree. With rows that share a word, it reads half as much from shared memory.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Gives such dots {row_pair}.
void pair_rows(Kernel& kernel);

}  // namespace tilewright
