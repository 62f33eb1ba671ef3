// edits.h: changes that only a kernel's author may make, carried out on its IR so that they can be priced.
//
// Each gives the first op that it changed, or null. The results are never run: an edit keeps what decides the
// speed, and not what the kernel computes.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Dots of f32 take tf32, whatever precision they asked for.
const Op* round_dots_to_tf32(Kernel& kernel);

/// A dot with an operand that was widened from 16 bits takes both in that type.
const Op* keep_operands_narrow(Kernel& kernel);

/// Every f64 becomes an f32, in memory too.
const Op* compute_in_f32(Kernel& kernel);

/// Atomics whose results are unused lose their order, unless other atomics could be waiting for them.
const Op* relax_atomics(Kernel& kernel);

/// The accesses at these places take consecutive elements of their tensors, which are aligned.
const Op* make_contiguous(Kernel& kernel, const std::vector<Location>& places);

/// Whether programs could each take a part of the loop, and combine what they carry afterwards.
bool can_share_out(const Op& loop);

}  // namespace tilewright
