// find_streams.h: the loads that a producer role may issue ahead of the code that uses them.
#pragma once

#include "analysis/uses.h"
#include "schedule/plan.h"

namespace tilewright {

/// A load is a stream if only wgmma reads its tile, if its address and the control flow around it need no
/// dot, and if no write or barrier that may come first can affect it. Adds the guards that this relies on.
std::vector<Op*> find_streams(const Kernel& kernel, Decisions& decisions);

/// Every use of `tile`, looking through transposes.
std::vector<Use> readers_of(const Value& tile, const Uses& uses);
/// The first and the last op of the load's block that read its tile, or hold an op that does.
std::pair<Op*, Op*> span_of_readers(const Op& load, const Uses& uses);

}  // namespace tilewright
