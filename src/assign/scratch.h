// scratch.h: the shared memory through which an op's threads exchange values.
//
// A role has one scratch area. An op writes it, passes a barrier and reads it. So the next op must start with
// a barrier too, unless it writes other bytes: small reductions, which come in runs, take two halves in turn.
#pragma once

#include "analysis/slice.h"
#include "assign/choose_layouts.h"
#include "layout/conversion.h"

namespace tilewright {

int scratch_bytes(const Op& op, const Layouts& layouts);

struct ScratchClaim {
  int offset = 0;
  bool needs_barrier = true;  ///< Because some thread may still be reading there.
};

/// Which half each small reduction takes.
using ScratchHalves = std::unordered_map<const Op*, int>;

/// Only the ops in `live` run.
ScratchHalves deal_scratch_halves(const Kernel& kernel, const Layouts& layouts, const Slice& live);
/// For an op with scratch bytes.
ScratchClaim plan_scratch_claim(const Op& op, const Layouts& layouts, const Slice& live,
                                const ScratchHalves& halves);

/// Whether one thread runs this access for all that hold the element, and must hand them the result.
bool shares_result(const Op& access, const Layouts& layouts);

/// The number of the element that a gather takes is the sum of these two.
struct GatherMaps {
  BitMap kept;   ///< From the number of the result's element, which keeps its other coordinates.
  BitMap index;  ///< From the index.
};
GatherMaps gather_maps(const Op& gather);
/// Nothing if the gather goes through the scratch area.
std::optional<Shuffles> gather_shuffles(const Op& gather, const Layouts& layouts);

/// The room that `count` elements of `type` take, rounded up so that the next array is aligned.
int array_bytes(const Type& type, int64_t count);

}  // namespace tilewright
