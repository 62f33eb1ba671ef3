// test_alignment.h: an access whose address is loaded moves vectors if the address turns out to be aligned.
//
//   store (p + n + range), x      becomes      if n % 8 == 0 { store (p + (n & -8) + range), x }
//                                              else          { store (p + n + range), x }
//
// Tables of pointers and of offsets are mostly aligned, but the host cannot see them.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Takes `streams`, and the accesses in which each of `threads` would move a whole vector. Gives their
/// places. A stream is only marked as {hoped}, and gets its branch once it is a copy.
std::vector<Location> test_alignment(Kernel& kernel, int threads, const std::vector<Op*>& streams);

struct AlignedAccess {
  Value* test;
  Value* pointers;  ///< These two equal the access's own if the test is true.
  Value* mask;
};

/// Builds them before `access`, from the operands at those positions and the scalars that are {tested}.
AlignedAccess assume_tested_divisors(Op& access, size_t pointers, size_t mask);

}  // namespace tilewright
