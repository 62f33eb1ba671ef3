// lower.h: turns our IR into Tile IR, op for op.
#pragma once

#include "tileir/function.h"
#include "tileir/options.h"
#include "tileir/tokens.h"

namespace tilewright::tileir {

/// `kernel` must have been through `fit_views` and `expand`.
Function lower(const Kernel& kernel, const TokenPlan& tokens, const TileOptions& options);

}  // namespace tilewright::tileir
