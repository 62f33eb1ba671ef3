// assign_layouts.h: gives every tensor exactly one layout.
#pragma once

#include "assign/choose_layouts.h"

namespace tilewright {

/// Carries out choose_layouts: repeats the cheap tensors for each layout, and inserts convert_layout
/// wherever else an op wants another than its operand has. No pass may change tensors afterwards.
Layouts assign_layouts(Kernel& kernel, int warps, SumLayouts& sums);

}  // namespace tilewright
