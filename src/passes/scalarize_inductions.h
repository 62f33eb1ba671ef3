// scalarize_inductions.h: loops carry one scalar offset instead of a tile that moves as a whole.
//
//   for (p = p0) { load p; p = addptr p, splat s }   becomes
//   for (d = 0)  { load (addptr p0, splat d); d = d + s }
//
// The pointers then derive from their base in plain sight, can be recomputed in any layout, and cost one
// add an iteration.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Rewrites carried pointers and integer tensors. The step need not be the same in every iteration.
void scalarize_inductions(Kernel& kernel);

/// Replaces each carried scalar that only repeats its loop's index by that index. Tells whether there was
/// any.
bool merge_counters(Kernel& kernel);

}  // namespace tilewright
