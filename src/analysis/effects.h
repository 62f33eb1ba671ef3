// effects.h: which accesses to global memory may touch the same bytes, and in what order they may run.
#pragma once

#include "analysis/assumptions.h"
#include "analysis/uses.h"

namespace tilewright {

inline bool is_atomic(const Op& op) {
  return op.opcode == Opcode::AtomicRmw || op.opcode == Opcode::AtomicCas ||
         op.opcode == Opcode::AtomicLoad || op.opcode == Opcode::AtomicStore;
}
/// Its operands are (pointers, mask, fill).
inline bool is_pointer_load(const Op& op) {
  return op.opcode == Opcode::Load || op.opcode == Opcode::AtomicLoad;
}
/// Whether it must keep its order even with loads of the same bytes. An atomic load must, or a later one
/// could see an older value.
inline bool conflicts_with_loads(const Op& op) { return op.has(kWrites) || is_atomic(op); }
inline bool is_asm(const Op& op) {
  return op.opcode == Opcode::InlineAsm || op.opcode == Opcode::VolatileAsm;
}

/// A relaxed atomic addition whose result is unused. Such additions may be combined, and take any order.
inline bool is_unordered_addition(const Op& op, const Uses& uses) {
  return op.opcode == Opcode::AtomicRmw && (op.text("kind") == "add" || op.text("kind") == "fadd") &&
         op.text("order") == "relaxed" && uses.of(op.result()).empty();
}

/// Whether no access may be moved across `op`.
bool orders_memory(const Op& op);

/// Whether its asm has effects or reads special registers, or it prints its id.
bool sees_hardware(const Kernel& kernel);

/// Whether each program must have a block of its own, with the warps that the user asked for. It must if
/// it may wait for another (an atomic or a volatile load decides how long a loop runs), or if it sees the
/// hardware.
bool needs_own_block(const Kernel& kernel);

/// Whether its asm can tell how blocks form clusters.
bool sees_clusters(const Kernel& kernel);

/// Why a launch cannot be tried out on copies of its arguments, if it cannot.
std::optional<std::string> why_not_repeatable(const Kernel& kernel);

/// A snapshot of a kernel's accesses. Arguments may alias unless a guard says otherwise.
class Effects {
 public:
  /// The parameters that addresses may derive from, or nothing if some derive from none.
  using Bases = std::optional<std::set<int>>;

  explicit Effects(const Kernel& kernel);

  /// Ops that read, write or order memory, in program order.
  const std::vector<Op*>& accesses() const { return accesses_; }
  const Bases& bases_of(const Op& access) const { return bases_.at(&access); }
  /// Whether, within one program, `first` may run before `second` does.
  bool may_precede(const Op& first, const Op& second) const;
  /// The guards under which `a` and `b` touch different storage. Nothing if no guard can show that, or if
  /// this variant may not assume it.
  std::optional<std::vector<Guard>> separate(const Op& a, const Op& b, const Assumptions& assumptions,
                                             const char* assumption = "disjoint") const;
  /// Adds to `guards` those that separate `access` from each other access that `matters`. Gives the first
  /// from which none can, or null.
  const Op* keep_apart(const Op& access, const std::function<bool(const Op&)>& matters,
                       const Assumptions& assumptions, std::vector<Guard>& guards) const;
  /// Whether some access goes through a pointer that is not derived from a parameter.
  bool has_unknown_pointers() const;
  /// For each parameter, whether memory may be read and whether it may be written through it.
  std::vector<std::pair<bool, bool>> by_parameter() const;

 private:
  const Kernel& kernel_;
  std::vector<Op*> accesses_;
  std::unordered_map<const Op*, int> positions_;
  std::unordered_map<const Op*, Bases> bases_;
};

}  // namespace tilewright
