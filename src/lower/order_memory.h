// order_memory.h: keeps a program's accesses to global memory in order across its threads.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// What layouts tell about the order of accesses.
class KnownOrder {
 public:
  virtual ~KnownOrder() = default;
  /// Whether all threads pass a barrier within `op`.
  virtual bool synchronizes(const Op& op) const = 0;
  /// Whether a barrier would hold up so much of an SM that a guard is cheaper.
  virtual bool is_wide() const = 0;
  /// Whether only one thread, the same in both, can touch any address that both touch.
  virtual bool keeps_order(const Op& first, const Op& second) = 0;
};

/// A program is sequential, but different threads run its accesses. This puts a barrier between two that
/// may overlap, one of them a write. In loops and roles it first tries to guard that they use different
/// storage.
void order_memory(Kernel& kernel, bool roles, Assumptions& assumptions, KnownOrder* known = nullptr);

}  // namespace tilewright
