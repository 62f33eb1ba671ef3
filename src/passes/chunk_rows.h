// chunk_rows.h: rows that are too wide for registers go through them a chunk at a time.
//
//   row = load p                        for each chunk: peak = max(peak, load p[chunk])
//   peak = reduce max row       becomes peak = reduce max peak
//   store q, row - peak                 for each chunk: store q[chunk], load p[chunk] - peak
//
// Every reader loads and computes its rows again, mostly from L1. A chunk that lies inside its masks drops
// them, and one that lies outside loads nothing. A store to a row that may start anywhere first takes the
// columns up to a cache line, and then moves vectors. A reduction never does, so that its order is the same
// for every row.
#pragma once

#include "analysis/wide_rows.h"

namespace tilewright {

/// `rows` must allow remaking. Gives the stores that align themselves.
std::vector<Location> chunk_rows(Kernel& kernel, const WideRows& rows, int64_t width, bool prefetch,
                                 Assumptions& assumptions);

}  // namespace tilewright
