// compile_tile.h: the pipeline of the Tile IR backend.
#pragma once

#include "ir/ir.h"
#include "launch/launch_plan.h"
#include "support/remark.h"
#include "tileir/options.h"

namespace tilewright {

struct TileProgram {
  std::string ir;  ///< Our IR, as it was lowered.
  std::string bytecode;
  /// One thread a block and no shared memory: the driver takes the real numbers from the cubin.
  LaunchPlan launch;
  std::vector<Remark> remarks;
};

/// Compiles one variant of a prepared kernel.
TileProgram compile_tile(const Kernel& kernel, const TileOptions& options);

}  // namespace tilewright
