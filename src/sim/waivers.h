// waivers.h: rules of PTX that stock Triton's code breaks. Tests waive them in order to run that code.
//
// Our own kernels get no waiver.
#pragma once

namespace tilewright::sim {

struct Waivers {
  /// A product may read what cp.async wrote, with no proxy fence between.
  bool fence_after_copies = false;
  /// TMA may overwrite what an ordinary store, a tcgen05.alloc or an mbarrier left, with no proxy fence.
  bool fence_before_overwriting = false;
  /// Threads may store the same value at one place in shared memory, in no order.
  bool equal_stores = false;
  /// Each tcgen05 instruction acts as if it had the two fences for threads around it.
  bool tensor_fences = false;
  /// An mbarrier may be invalidated while a tcgen05.commit has yet to arrive on it.
  bool late_commits = false;
};

}  // namespace tilewright::sim
