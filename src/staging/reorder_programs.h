// reorder_programs.h: runs a grid's programs in a better order than the user's.
//
// Programs that run at the same time should share tiles. Where one factor follows the fast part of the
// program id and another the slow part, the user's order runs one long row of results, and L2 must hold a
// whole factor. Bands of 16 rows, walked column by column, need far less. And where programs grow longer
// along x, starting with the last leaves the short ones to fill the end of the launch.
#pragma once

#include "schedule/find_streams.h"

namespace tilewright {

/// Replaces program ids by a permutation of them. For a kernel with roles, whose programs never wait for each
/// other.
void reorder_programs(Kernel& kernel, const std::vector<Stream>& streams, bool persistent,
                      Decisions& decisions);

}  // namespace tilewright
