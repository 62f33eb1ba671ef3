// test_alignment.h: an access whose address is loaded moves vectors if the address turns out to be aligned.
//
//   store (p + n + range), x      becomes      if n % 8 == 0 { store (p + (n & -8) + range), x }
//                                              else          { store (p + n + range), x }
//
// Tables of pointers and of offsets are mostly aligned, but the host cannot see them.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Takes the accesses in which each of `threads` would move a whole vector, but for `streams` and the factors
/// of dots. Gives their places.
std::vector<Location> test_alignment(Kernel& kernel, int threads, const std::vector<Op*>& streams);

}  // namespace tilewright
