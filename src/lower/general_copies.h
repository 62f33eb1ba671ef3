// general_copies.h: gives a copy that rests on loaded values a test, and a general path for when that fails.
//
//   if test { copy_view slot, ... }
//   else    { for first in range(elements) { write_at slot, (load pointer(first), mask(first)), first } }
//
// The general path is a loop that computes each pointer as the source does. So it takes few registers and
// little time to compile, whatever the size of the tile.
#pragma once

#include "ir/builder.h"

namespace tilewright {

/// `copy` is a copy_view with the operands of a tested load_view. One thread runs its general path.
void branch_around_bulk_copy(Op& copy);

/// Takes the copies that test_alignment has hopes for. Those outside any role are made by that many `warps`.
void branch_around_hoped_copies(Kernel& kernel, int warps);

}  // namespace tilewright
