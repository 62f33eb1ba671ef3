// work.h: what each op of a scheduled kernel asks of the SM. These are counts; price.h turns them into time.
#pragma once

#include "assign/choose_layouts.h"

namespace tilewright {

/// All but the last two are for one warp.
struct Work {
  double instructions = 0;
  double special = 0;    ///< Those of them that go to the special-function unit.
  double accesses = 0;   ///< Those of them that go to global memory, and so need an address.
  double bank_rows = 0;  ///< The cycles for which it holds the banks of shared memory and L1.
  int exchanges = 0;     ///< Shuffles, or trips through shared memory, that wait for each other.
  int barriers = 0;
  double tensor_cycles = 0;  ///< Of the whole SM, at its peak rate.
  double bytes = 0;          ///< To or from L2.
};

struct KernelWork {
  std::unordered_map<const Op*, Work> of;     ///< Ops that cost nothing are left out.
  std::unordered_set<const Value*> by_tma;    ///< The channels that TMA fills.
  std::unordered_set<const Value*> computed;  ///< Those that another role writes.
  /// By channel of sums, the tensor cores' cycles for which a reader waits because the issuer has waited for
  /// it.
  std::unordered_map<const Value*, double> round_trips;
  double addresses = 0;    ///< Those that a thread keeps for the accesses of one loop, at most.
  int live_registers = 0;  ///< The most that a computing thread's tiles need at once.
};

/// `warps` run the code outside roles.
KernelWork count_work(const Kernel& kernel, const Layouts& layouts, int warps);

}  // namespace tilewright
