// report.h: an account of a scheduled kernel, for people. Nothing in the compiler reads it.
#pragma once

#include "assign/allocate_shared.h"
#include "report/timeline.h"
#include "support/remark.h"

namespace tilewright {

struct RoleReport {
  std::string name;  ///< Its job, or "all warps" in a kernel without roles.
  int first_warp = 0;
  int warps = 0;
  int registers = 0;              ///< For each thread, if the roles trade registers. Otherwise 0.
  std::vector<std::string> work;  ///< The kinds of thing that it does, in order of first appearance.
};

struct MemoryRegion {
  std::string kind;  ///< "ring", "buffer", "staging", "scratch" or "barriers".
  int offset = 0;
  int bytes = 0;
  int slots = 1;  ///< Equal parts that are used in turn.
  std::string text;
  Location location;
};

struct Report {
  Location location;  ///< The kernel's.
  /// What became of the loads, stores and atomics that threads do themselves. The planner speaks of the rest.
  std::vector<Remark> accesses;
  std::vector<RoleReport> roles;
  std::vector<MemoryRegion> memory;  ///< By offset. Two that are never in use at once may overlap.
  int shared_limit = 0;
  std::vector<Timeline> loops;
};

/// `kernel` has been through every pass. `compute_warps` run it, or its computing role.
Report make_report(const Kernel& kernel, const Layouts& layouts, const SharedMemory& memory,
                   int compute_warps, int sm);

}  // namespace tilewright
