// tune.h: what the assembler does not find for itself.
#pragma once

#include "analysis/assumptions.h"
#include "support/remark.h"
#include "tileir/options.h"

namespace tilewright::tileir {

bool has_dot(const Block& block);

/// Takes rows that are too wide for the registers of eight warps in chunks, and asks for those warps.
void chunk_wide_rows(Kernel& kernel, TileOptions& options, Assumptions& assumptions,
                     std::vector<Remark>& remarks);

/// The blocks to ask for on an SM, or 0. Left alone, the assembler spends the whole SM on one block.
int choose_occupancy(const Kernel& kernel, const TileOptions& options);

}  // namespace tilewright::tileir
