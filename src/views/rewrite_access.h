// rewrite_access.h: replaces a load or store with one through its view.
//
// One tensor map serves every box of a floating view. After the tile's two axes it has two more, which
// together reach every multiple of 16 bytes, since addresses wrap around 2^64:
//
//     extent          stride          coordinate
//     2^30            1 element       2^30 - the columns that exist
//     2^30            a row           2^30 - the rows that exist
//     2^30            16 bytes        bits 4 to 33 of the distance
//     2^30            2^34 bytes      bits 34 to 63
//
// The first two coordinates put the end of the axis just where the box must be cut. The distance is from the
// map's address to the box, less what those coordinates add.
#pragma once

#include "views/view_guards.h"

namespace tilewright {

/// A load with tests keeps its pointers and mask, for where one fails. A store must have none.
void rewrite_access(Op& access, const View& view, const ViewConditions& conditions, const IndexForms& forms);

}  // namespace tilewright
