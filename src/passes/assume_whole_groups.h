// assume_whole_groups.h: a scale that a whole tile shares is loaded once.
//
// In `load(scales + columns % N // group)`, every column of a tile has the same address, provided that N and
// `group` are multiples of the tile's width. Triton says no more than that they are multiples of 16.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// Raises the known divisors of such arguments, under guards, for the loads in loops of dots.
void assume_whole_groups(Kernel& kernel, Assumptions& assumptions);

}  // namespace tilewright
