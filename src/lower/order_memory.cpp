#include "lower/order_memory.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/uses.h"
#include "ir/builder.h"
#include "lower/split_roles.h"

namespace tilewright {
namespace {

/// Whether other programs may rely on what comes before or after `op`.
bool is_fence(const Op& op) {
  return op.attributes.contains("order") ? op.text("order") != "relaxed" : orders_memory(op);
}

class Orderer {
 public:
  Orderer(const Kernel& kernel, bool roles, Assumptions& assumptions, KnownOrder* known)
      : effects_(kernel),
        uses_(*kernel.body),
        known_(known),
        roles_(roles),
        assumptions_(assumptions),
        bulk_stores_(std::ranges::any_of(effects_.accesses(),
                                         [](const Op* op) { return op->opcode == Opcode::StoreView; })) {}

  /// Accesses that some thread may not have made yet. One stands for all that are like it.
  using Pending = std::vector<const Op*>;

  Pending run(const Block& block, Pending pending) {
    for (const auto& op : block.ops) {
      if (op->opcode == Opcode::If) {
        pending = merged(run(op->region(0), pending), run(op->region(1), pending));
      } else if (is_loop(*op)) {
        // One barrier ahead of a loop spares it one in every iteration.
        if (must_wait_within(*op, pending)) add_barrier(*op, pending);
        // The iterations over chunks are parts of one access, so they need no order among themselves.
        pending = op->flag("chunks") ? merged(pending, run(op->region(), {})) : run_loop(*op, pending);
      } else if (op->opcode == Opcode::Barrier) {
        if (must_drain(pending)) op->attributes["drain"] = int64_t{1};
        pending.clear();
      } else if (op->has(kReads | kWrites)) {
        if (must_wait(*op, pending)) add_barrier(*op, pending);
        pending = merged(pending, {op.get()});
      } else if (known_ != nullptr && known_->synchronizes(*op)) {
        pending.clear();
      }
    }
    return pending;
  }

 private:
  void add_barrier(Op& before, Pending& pending) const {
    Op& barrier = Builder::before(before).create(Opcode::Barrier, {});
    if (must_drain(pending)) barrier.attributes["drain"] = int64_t{1};
    pending.clear();
  }

  struct Visit {
    Pending before;
    Pending after;
  };

  /// A loop is walked again only if something new is pending, or a nest would double the work at each level.
  Pending run_loop(const Op& loop, const Pending& entering) {
    const auto [entry, is_first] = visits_.try_emplace(&loop);
    Visit& visit = entry->second;
    Pending pending = merged(visit.before, entering);
    if (!is_first && pending.size() == visit.before.size()) return visit.after;
    visit.before = pending;
    // The second round meets what the first left pending.
    for (int round = 0; round < 2; ++round) {
      Pending inside = pending;
      for (const auto& region : loop.regions) pending = merged(pending, inside = run(*region, inside));
    }
    return visit.after = pending;
  }

  /// TMA writes through another proxy than threads do. After a fence, the earlier write may be another
  /// program's.
  bool must_drain(const Pending& pending) const {
    return bulk_stores_ && std::ranges::any_of(pending, [](const Op* op) {
             return conflicts_with_loads(*op) || is_fence(*op);
           });
  }

  Pending merged(Pending all, const Pending& more) const {
    for (const Op* op : more) {
      const auto is_alike = [&](const Op* other) {
        if (known_ != nullptr) return op == other;
        return is_unordered_addition(*op, uses_) == is_unordered_addition(*other, uses_) &&
               conflicts_with_loads(*op) == conflicts_with_loads(*other) &&
               is_fence(*op) == is_fence(*other) && effects_.bases_of(*op) == effects_.bases_of(*other);
      };
      if (std::ranges::none_of(all, is_alike)) all.push_back(op);
    }
    return all;
  }

  bool must_wait(const Op& access, const Pending& pending) {
    std::vector<Guard> guards;
    for (const Op* earlier : pending) {
      if (is_fence(access) || is_fence(*earlier)) return true;
      if (!conflicts_with_loads(access) && !conflicts_with_loads(*earlier)) continue;
      if (is_unordered_addition(access, uses_) && is_unordered_addition(*earlier, uses_)) continue;
      if (known_ != nullptr && known_->keeps_order(*earlier, access)) continue;
      // One barrier costs less than a guard at every launch, unless it repeats or holds up an SM's only
      // block. That guard has a name of its own, so that its failure does not cost the kernel its
      // prefetching.
      const char* assumption = in_loop(access) ? "disjoint" : "unordered";
      const auto apart = in_loop(access) || roles_ || (known_ != nullptr && known_->is_wide())
                             ? effects_.separate(access, *earlier, assumptions_, assumption)
                             : std::nullopt;
      if (!apart) return true;
      guards.insert(guards.end(), apart->begin(), apart->end());
    }
    for (Guard& guard : guards) assumptions_.add(std::move(guard));
    return false;
  }

  bool must_wait_within(const Op& loop, const Pending& pending) {
    const auto waits = [&](const Op* op) { return op->has(kReads | kWrites) && must_wait(*op, pending); };
    return !pending.empty() && std::ranges::any_of(loop.regions, [&](const auto& region) {
      return std::ranges::any_of(all_ops(*region), waits);
    });
  }

  const Effects effects_;
  const Uses uses_;
  KnownOrder* known_;
  bool roles_;
  Assumptions& assumptions_;
  bool bulk_stores_;
  std::unordered_map<const Op*, Visit> visits_;
};

}  // namespace

void order_memory(Kernel& kernel, bool roles, Assumptions& assumptions, KnownOrder* known) {
  Orderer orderer(kernel, roles, assumptions, known);
  orderer.run(compute_block(kernel), {});
  for (const auto& op : kernel.body->ops)
    if (op->opcode == Opcode::Role && (has_job(*op, Job::Epilogue) || has_job(*op, Job::Correct)))
      orderer.run(op->region(), {});
}

}  // namespace tilewright
