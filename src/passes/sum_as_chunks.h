// sum_as_chunks.h: reduces whole rows in the order in which chunk_rows would.
//
//   total = reduce add row      becomes      total = reduce add (row[chunk 0] + row[chunk 1] + ...)
#pragma once

#include "analysis/wide_rows.h"

namespace tilewright {

/// For a variant that may not load its rows again, where the first variant takes them in chunks of `width`.
void sum_as_chunks(const WideRows& rows, int64_t width);

}  // namespace tilewright
