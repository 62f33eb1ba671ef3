// price.h: how long a scheduled kernel takes.
//
// A group of warps that had an SM to itself would take some time over one program: its instructions, and its
// waits for loads, dots and barriers. That is its *path*. It also keeps each unit of the SM busy for a while.
// The groups and blocks that share an SM hide each other's waits, until the busiest unit is full.
#pragma once

#include "assign/allocate_shared.h"
#include "price/tasks.h"
#include "target/rates.h"

namespace tilewright {

/// What only a launch knows.
struct LaunchShape {
  double programs_per_sm = 1;
  double trips = 1;  ///< Of each innermost loop that has no {trips}.
};

struct Lowered {
  const Kernel& kernel;
  const Schedule& schedule;
  const SharedMemory& memory;
  const Tasks& tasks;
};

/// In cycles.
double price(const Lowered& lowered, const LaunchShape& shape, const Rates& rates = {});

}  // namespace tilewright
