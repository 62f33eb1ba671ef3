#include "passes/hoist_loads.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "analysis/dots.h"
#include "analysis/effects.h"
#include "analysis/uses.h"

namespace tilewright {
namespace {

/// The registers for loads that pass such ops, through which they are held.
constexpr int64_t kRegistersAcrossReductions = 8, kRegistersAcrossStores = 8, kRegistersAcrossDots = 16;
/// A thread with fewer elements needs few registers, and ptxas leaves its loads together.
constexpr int64_t kLeastElementsInGroup = 16;

bool is_combining(const Op& op) { return op.opcode == Opcode::Reduce || op.opcode == Opcode::Scan; }

/// Whether a load may pass these stores. It adds the guards for that.
using PassesStores = std::function<bool(const Op& load, const std::vector<Op*>& stores)>;

/// Loads that can all start together, and the ops after them that a further one could pass.
class LoadGroup {
 public:
  LoadGroup(int threads, int registers, const PassesStores& passes)
      : threads_(threads), room_(3 * registers / 8), passes_(&passes) {}

  /// False if `op` is a load or an assert that must start a group of its own.
  bool add(Op& op) {
    const bool is_free =
        std::ranges::none_of(op.operands, [&](const Value* value) { return waiting_.contains(value->op); });
    if (op.opcode == Opcode::Load) return is_free && add_load(op);
    if (op.opcode == Opcode::Assert) {
      if (!is_free || !stores_.empty()) return false;
      if (first_waiting_ != nullptr) hoist(op);
      return true;
    }
    if (op.opcode == Opcode::Store) {
      stores_.push_back(&op);
      room_ = std::min(room_, held_ + kRegistersAcrossStores);
      if (first_waiting_ == nullptr) first_waiting_ = &op;
      return true;
    }
    if (op.opcode == Opcode::Dot) room_ = std::min(room_, held_ + kRegistersAcrossDots);
    if (is_combining(op)) room_ = std::min(room_, held_ + kRegistersAcrossReductions);
    if (is_free && !is_combining(op) && op.opcode != Opcode::Dot) {
      if (first_waiting_ != nullptr) movable_.insert(&op);
      return true;
    }
    if (first_waiting_ == nullptr) first_waiting_ = &op;
    waiting_.insert(&op);
    return true;
  }

  /// After a reduction, a thread may still hold its row, and then has no room for all of a group at once.
  void finish(bool follows_reduction) const {
    if (!follows_reduction && last_ != nullptr && elements_ >= kLeastElementsInGroup && held_ <= room_)
      last_->attributes["ends_group"] = int64_t{1};
  }

 private:
  bool add_load(Op& load) {
    const Type& type = load.result()->type;
    const int64_t registers = std::max<int64_t>(1, type.elements() * type.element_bytes() / 4 / threads_);
    if (first_waiting_ != nullptr) {
      if (held_ + registers > room_ || !(*passes_)(load, stores_)) return false;
      hoist(load);
    }
    held_ += registers;
    elements_ = std::max(elements_, type.elements() / threads_);
    waiting_.insert(last_ = &load);
    return true;
  }

  void hoist(Op& op) {
    for (const Value* operand : op.operands)
      if (movable_.erase(operand->op) != 0) hoist(*operand->op);
    op.move_before(*first_waiting_);
  }

  int threads_;
  int64_t room_;
  const PassesStores* passes_;
  int64_t held_ = 0;
  int64_t elements_ = 0;
  Op* last_ = nullptr;
  Op* first_waiting_ = nullptr;
  std::vector<Op*> stores_;
  std::unordered_set<const Op*> waiting_;  ///< The loads, the reductions, and what needs their results.
  std::unordered_set<const Op*> movable_;  ///< They go along if a load needs them.
};

void hoist_within(const Block& block, int threads, int registers, const PassesStores& passes,
                  bool marks_groups) {
  std::vector<Op*> ops;
  for (const auto& op : block.ops) ops.push_back(op.get());
  LoadGroup group(threads, registers, passes);
  bool has_reduced = false;
  bool follows_reduction = false;
  for (Op* op : ops) {
    has_reduced |= is_combining(*op);
    if (is_control_flow(*op))
      for (const auto& region : op->regions) hoist_within(*region, threads, registers, passes, marks_groups);
    const auto may_be_passed = [](const Op* each) { return can_speculate(*each) || each->has(kTerminator); };
    const bool acts = is_combining(*op) ? !std::ranges::all_of(all_ops(op->region()), may_be_passed)
                      : op->opcode == Opcode::Load || op->opcode == Opcode::Store
                          ? orders_memory(*op)
                          : op->opcode != Opcode::Assert && !can_speculate(*op);
    if (!acts && group.add(*op)) continue;
    if (marks_groups) group.finish(std::exchange(follows_reduction, has_reduced));
    group = LoadGroup(threads, registers, passes);
    if (!acts) group.add(*op);
  }
}

}  // namespace

void hoist_loads(Kernel& kernel, int threads, int registers, Assumptions& assumptions) {
  if (holds_dot(*kernel.body)) return;
  const Effects effects(kernel);
  const PassesStores passes = [&](const Op& load, const std::vector<Op*>& stores) {
    std::vector<Guard> guards;
    for (const Op* store : stores) {
      const auto apart = effects.separate(load, *store, assumptions, "unordered");
      if (!apart) return false;
      guards.insert(guards.end(), apart->begin(), apart->end());
    }
    for (Guard& guard : guards) assumptions.add(std::move(guard));
    return true;
  };
  hoist_within(*kernel.body, threads, registers, passes, true);
}

void hoist_loads_above_dots(Kernel& kernel, int threads, int registers) {
  std::vector<Op*> dots = all_ops(*kernel.body);
  std::erase_if(dots, [](const Op* op) { return op->opcode != Opcode::Dot; });
  if (!dots.empty() && std::ranges::none_of(dots, [](const Op* dot) { return in_loop(*dot); }))
    hoist_within(
        *kernel.body, threads, registers,
        [](const Op&, const std::vector<Op*>& stores) { return stores.empty(); }, false);
}

}  // namespace tilewright
