// assume_unwrapped.h: lets a thread reach its elements from one address, by constant offsets.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// Offsets of 32 bits may wrap around between two elements, so each needs an address of its own. Where one of
/// `threads` would hold many, and the host can bound the offsets, this guards that they do not.
void assume_unwrapped(Kernel& kernel, int threads, Assumptions& assumptions);

}  // namespace tilewright
