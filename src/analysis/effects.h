// effects.h: which accesses to global memory may touch the same bytes, and in what order they may run.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// Whether no access may be moved across `op`.
bool orders_memory(const Op& op);

/// The op, if any, through which one program may be waiting for another: an atomic or a volatile load
/// that decides how long a loop runs.
const Op* find_wait(const Kernel& kernel);

/// A snapshot of a kernel's accesses. Arguments may alias unless a guard says otherwise.
class Effects {
 public:
  explicit Effects(const Kernel& kernel);

  /// Ops that read, write or order memory, in program order.
  const std::vector<Op*>& accesses() const { return accesses_; }
  /// Whether, within one program, `first` may run before `second` does.
  bool may_precede(const Op& first, const Op& second) const;
  /// The guards under which `a` and `b` touch different storage. Nothing if no guard can show that, or if
  /// this variant may not assume it.
  std::optional<std::vector<Guard>> separate(const Op& a, const Op& b, const Assumptions& assumptions) const;
  /// Whether some access goes through a pointer that is not derived from a parameter.
  bool has_unknown_pointers() const;

 private:
  const Kernel& kernel_;
  std::vector<Op*> accesses_;
  std::unordered_map<const Op*, int> positions_;
};

}  // namespace tilewright
