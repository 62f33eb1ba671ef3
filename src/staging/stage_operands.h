// stage_operands.h: decides what passes through shared memory on its way to a dot, or to any other reader.
//
//   a = load ...; dot a, b          becomes     s = to_shared (load ...); dot s, t
//   x = load ...; y = fmul x, c                 s = to_shared (load ...); y = fmul (from_shared s), c
//
// A dot reads a factor from shared memory, unless the factor is computed in just the registers that the
// instruction wants. Later passes replace the `to_shared` of a stream by a slot of a ring.
#pragma once

#include "schedule/find_streams.h"

namespace tilewright {

/// `loads` come from find_streams. Those that turn out not to be worth a ring stay ordinary loads.
std::vector<Stream> stage_operands(Kernel& kernel, const std::vector<Op*>& loads, const Team& team,
                                   Decisions& decisions);

}  // namespace tilewright
