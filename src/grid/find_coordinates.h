// find_coordinates.h: undoes the arithmetic by which a kernel finds its tile in a flattened grid.
//
//   i = pid // n, j = pid % n      If n divides the grid, (i, j) takes each pair in a box once.
//
//   first = pid // (g * n) * g     Bands of g rows, each walked column by column. If the grid has m * n
//   programs, h = min(m - first, g)          the band that starts at `first` has h * n of them. Those with
//   one j are h i = first + pid % (g * n) % h  consecutive ones, and so have each remainder once. j = pid %
//   (g * n) // h
//
// Programs are independent, so any order of the pairs is as good as the user's. Then i and j are coordinates
// themselves. The arithmetic is compared as polynomials, so its spelling does not matter.
#pragma once

#include "grid/tiled_kernel.h"

namespace tilewright {

/// An id that is read in any other way remains a coordinate.
void find_coordinates(TiledKernel& tiled);

}  // namespace tilewright
