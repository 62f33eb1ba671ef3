// refill_late.h: a short local ring is refilled after its loop's dots have started.
//
// A dot in flight holds the slot before the one being read. That leaves a ring of three a single slot to fill
// at the top of the loop, so each copy would start only when the last had landed. At the bottom, the earlier
// dot is done and its slot is free, for the price of a second barrier.
#pragma once

#include "assign/allocate_shared.h"

namespace tilewright {

void refill_late(Kernel& kernel, SharedMemory& memory, Decisions& decisions);

}  // namespace tilewright
