// skip_masks.h: most tiles of a causal or windowed loop lie wholly inside the mask.
//
//   select (rows >= cols), s, -inf      becomes      if least row >= greatest column { s } else { select ...
//   }
//
// The test takes a few scalar ops, where the mask takes two or more for every element.
#pragma once

#include "ir/ir.h"
#include "support/remark.h"

namespace tilewright {

/// The selects in loops of dots that put a constant into a tile, under a mask that has such a test.
std::vector<Op*> find_skippable_masks(const Kernel& kernel);
/// A loop with a fixed number of trips, that starts anywhere, was most likely split off for its mask.
std::optional<Declined> why_mask_is_needed(const Op& select);
void skip_mask(Op& select);

}  // namespace tilewright
