// merge_programs.h: has one program do the work of several neighbours along a coordinate.
//
// members.h says how their values are combined. Where they disagree on a branch, each side runs if any of
// them takes it, with the accesses of the others masked off. Where they disagree on a loop's length, it runs
// as long as any goes on, and the others keep their carried values. A loop of dots first runs their common
// part, which needs no such care.
#pragma once

#include "grid/tiled_kernel.h"

namespace tilewright {

/// Throws a Refusal if it cannot.
void merge_programs(TiledKernel& tiled, int coordinate, int64_t factor);

}  // namespace tilewright
