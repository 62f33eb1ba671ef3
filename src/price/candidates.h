// candidates.h: the plans that are worth lowering for a kernel, and which of them is best.
#pragma once

#include "price/price.h"

namespace tilewright {

/// The candidates that would differ from `first`, in order of preference.
std::vector<Candidate> rivals_of(const Kernel& first, const Schedule& schedule, const NativeOptions& options);

const char* name_of(const Schedule& first);

/// Makes a candidate whose `team` ran out of shared memory plainer, if it can be.
bool use_less_memory(Candidate& candidate, const Team& team);

/// The geometric mean of a plan's price over small and large launches. No launch's own shape enters, so a
/// row's bits do not depend on the size of its batch.
double typical_price(const Lowered& lowered);

/// Whether a later candidate is cheaper by more than the model can tell.
bool displaces(const Schedule& schedule, double price, const Schedule& best, double best_price);

}  // namespace tilewright
