// line_up_pairs.h: lays the grid so that neighbours along x can share their dots. See schedule/choose_pair.h.
#pragma once

#include "grid/tiled_kernel.h"

namespace tilewright {

/// Gives the coordinate that now runs along x. Nothing if there is none, or if x already is one.
std::optional<int> line_up_pairs(TiledKernel& tiled);

}  // namespace tilewright
