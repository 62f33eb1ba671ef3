// price.h: how long a scheduled kernel takes.
//
// A group of warps that had an SM to itself would take some time over one program: its instructions, and its
// waits for loads, dots and barriers. That is its *path*. It also keeps each unit of the SM busy for a while.
// The groups, roles and blocks that share an SM hide each other's waits, until the busiest unit or HBM is
// full.
#pragma once

#include "assign/allocate_shared.h"
#include "price/work.h"
#include "target/rates.h"

namespace tilewright {

/// What only a launch knows.
struct LaunchShape {
  double programs_per_sm = 1;
  double trips = 1;  ///< Of each innermost loop whose length is not a constant.
};

/// How often `loop` runs in a launch with those trips.
double likely_trips(const Op& loop, double trips);

struct Lowered {
  const Kernel& kernel;
  const Schedule& schedule;
  const SharedMemory& memory;
  const KernelWork& work;
};

/// A stretch of one group's or block's work, in cycles.
struct Stretch {
  enum Resource : uint8_t { kIssue, kSpecial, kBanks, kTensor, kL2, kResources };

  double path = 0;
  std::array<double, kResources> busy{};

  void add(const Stretch& other, double times = 1);
};

class ProgramPrice {
 public:
  ProgramPrice(const Lowered& lowered, double trips, const Rates& rates);

  /// The cycles of a launch, of whose programs each moves `hbm_bytes`.
  double of_launch(double programs_per_sm, double hbm_bytes) const;
  /// If each block had an SM to itself.
  ProgramPrice alone() const {
    ProgramPrice price = *this;
    price.resident_blocks_ = 1;
    return price;
  }

 private:
  const Rates& rates_;
  Stretch program_;
  double misses_;  ///< What its path grows by if every tile comes from HBM.
  double once_;    ///< For each launch.
  int resident_blocks_;
};

}  // namespace tilewright
