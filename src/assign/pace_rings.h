// pace_rings.h: when the slots of a local ring are refilled, now that its depth is known.
//
// A dot in flight holds the slot before the one being read. That leaves a ring of three a single slot to fill
// at the top of the loop, so each copy would start only when the last had landed. At the bottom, the earlier
// dot is done and its slot is free, for the price of a second barrier. A ring that has no slot to spare, and
// cannot be refilled there, waits for the dot.
#pragma once

#include "assign/allocate_shared.h"

namespace tilewright {

void pace_rings(Kernel& kernel, SharedMemory& memory, Decisions& decisions);

}  // namespace tilewright
