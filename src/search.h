// search.h: lowers a kernel's candidates, and keeps the cheapest for a variant.
#pragma once

#include "pipeline.h"

namespace tilewright {

/// A shape class's first variant is searched for. Any other keeps its candidate and its order of sums, and so
/// its bits.
Compilation schedule(const Kernel& kernel, const NativeOptions& options, size_t passes = kAllPasses);

/// See BackendLimits.
bool copies_too_much(const Kernel& kernel, const NativeOptions& options);

}  // namespace tilewright
