// share_operands.h: has the members of a group share an operand of each dot, where they only may.
//
// Members that agree on their keys (find_sharing.h) work together. A group gets a block for each of its
// members: that of the first in each agreeing set does the set's work, and the others leave at once. So
// members that disagree still run side by side.
//
//   key = load(experts + member)      key = load(experts + first + place)
//   ...                               agreeing = a bit for each member that loads the same
//                                     if member is one, and none comes before place: ...
//
// A loop with bounds runs without them while they hold for all members. Each member then takes its turn for
// the rest.
#pragma once

#include "grid/members.h"

namespace tilewright {

/// Rewrites the kernel for one program still. It may add a coordinate. Does nothing if that would not help.
void share_operands(TiledKernel& tiled, const Group& group, int coordinate);

}  // namespace tilewright
