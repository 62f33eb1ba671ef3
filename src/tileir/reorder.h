// reorder.h: puts the instructions of each region in another order that Tile IR allows.
#pragma once

#include "tileir/function.h"

namespace tilewright::tileir {

/// Drops what no effect needs, and moves each value to just before its first use. With a seed, the effects
/// come in a random order that only values and tokens constrain, so that a missing token shows. Nothing moves
/// across an assert or a jump.
void reorder(Function& function, std::optional<uint64_t> seed);

}  // namespace tilewright::tileir
