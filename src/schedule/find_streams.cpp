#include "schedule/find_streams.h"

#include <algorithm>

#include "analysis/combiners.h"
#include "analysis/effects.h"
#include "analysis/slice.h"
#include "schedule/cost_model.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

class StreamFinder {
 public:
  StreamFinder(const Kernel& kernel, Team& team, Decisions& decisions)
      : team_(team), decisions_(decisions), uses_(*kernel.body), effects_(kernel) {
    walk(*kernel.body, [&](const Op& op) {
      if (op.has(kWrites) || orders_memory(op)) obstacles_.push_back(&op);
      if (is_loop(op))
        for (const Op* outer = op.enclosing(); outer != nullptr; outer = outer->enclosing())
          hold_loops_.insert(outer);
      if (op.opcode != Opcode::Dot) return;
      hold_dots_.insert(op.parent);
      for (size_t operand = 0; operand < op.operands.size(); ++operand)
        if (operand != 2) feeds_dots_.add(*op.operands[operand]);
    });
  }

  std::vector<Op*> run() {
    std::vector<Op*> candidates = effects_.accesses();
    std::erase_if(candidates, [&](const Op* op) { return !is_candidate(*op); });
    // What another load's address needs must be in registers by then.
    Slice addresses;
    for (const Op* load : candidates) {
      addresses.add_control_of(*load);
      for (const Value* operand : load->operands) addresses.add(*operand);
    }

    std::vector<Op*> streams;
    for (Op* load : candidates) {
      auto terms = addresses.contains(*load) ? Declined{"the address of another load depends on it"}
                                             : may_run_ahead(*load);
      if (const auto* why = std::get_if<Declined>(&terms)) {
        decisions_.decline(load->location, "load", "not prefetched, because " + why->reason);
        continue;
      }
      for (Guard& guard : std::get<Terms>(terms).guards) decisions_.assumptions.add(std::move(guard));
      for (const Op* store : std::get<Terms>(terms).awaited) await(*store);
      streams.push_back(load);
    }
    return streams;
  }

 private:
  /// Under which a load may run ahead.
  struct Terms {
    std::vector<Guard> guards;
    std::vector<const Op*> awaited;
  };

  void await(const Op& store) {
    if (std::ranges::count(team_.awaited, store.id) > 0) return;
    team_.awaited.push_back(store.id);
    decisions_.note(store.location, "roles",
                    "the producer does not pass this store, which may change what it reads");
  }

  /// A producer that waits for a store still runs ahead within the loops that follow it.
  bool can_await(const Op& store, const Op& load, const Op& first_use, bool comes_first) const {
    if (!team_.roles || store.opcode != Opcode::Store || lies_between(store, load, first_use)) return false;
    const Op* repeats_store = loop_around(store);
    if (repeats_store != nullptr && hold_dots_.contains(repeats_store->regions.back().get())) return false;
    return !comes_first || (in_loop(load) && !store.is_inside(*loop_around(load)));
  }

  bool is_candidate(const Op& load) const {
    if (load.opcode != Opcode::Load || load.flag("volatile") || !load.result()->type.is_tensor())
      return false;
    const bool factor = std::ranges::any_of(readers_of(*load.result(), uses_), is_factor);
    if (!factor && decisions_.candidate.prefetch != Prefetch::All) return false;
    const Op* loop = load.enclosing();
    const bool feeds_dot = feeds_dots_.contains(load);
    const bool beside_dots =
        loop != nullptr && is_loop(*loop) && hold_dots_.contains(loop->regions.back().get());
    if (team_.roles)
      return factor || beside_dots || (feeds_dot && load.result()->type.rank() > 1 && !is_index(load)) ||
             is_gathered_after_dots(load) || (team_.prefetches_epilogue && is_epilogue_tile(&load));
    if (loop == nullptr || loop->opcode != Opcode::For || stages_of(*loop, decisions_.options) < 2)
      return false;
    return loop->attributes.contains("num_stages") ? !hold_loops_.contains(loop) || factor
                                                   : feeds_dot && beside_dots;
  }

  /// Such as a weight for each routed row. The tensor cores would stand idle while the consumers fetched it.
  static bool is_gathered_after_dots(const Op& load) {
    const auto loads_tile = [](const Op& op) {
      return op.opcode == Opcode::Load && op.result()->type.is_tensor();
    };
    return load.result()->type.rank() == 1 && load.result()->type.scalar == Scalar::F32 &&
           dot_loop_before(load) != nullptr && is_computed_from(*load.operands[0], loads_tile);
  }

  /// The producer waits for each of these where it stands, and passes none.
  bool is_ticket(const Op* op) const {
    return op != nullptr && std::ranges::count(team_.tickets, op->id) > 0;
  }

  static bool lies_between(const Op& op, const Op& first, const Op& last) {
    return std::any_of(first.position, last.position,
                       [&](const auto& each) { return &op == each.get() || op.is_inside(*each); });
  }

  static bool is_index(const Op& load) {
    return load.result()->type.is_integer() && load.result()->type.element_bytes() >= 4;
  }

  static bool holds_only(const Op& op, const Slice& slice) {
    return std::ranges::all_of(op.regions,
                               [&](const auto& region) {
                                 return std::ranges::all_of(region->ops, [&](const auto& inner) {
                                   return inner->has(kTerminator) || slice.contains(*inner);
                                 });
                               }) &&
           (!is_control_flow(op) ||
            std::ranges::all_of(op.results, [&](const auto& result) { return slice.contains(*result); }));
  }

  OrDeclined<Terms> may_run_ahead(const Op& load) const {
    // Without roles, only the load's own loop is repeated, and all that precedes it has happened.
    const Op* scope = team_.roles ? nullptr : load.enclosing();
    const auto in_scope = [&](const Op& op) { return scope == nullptr || op.is_inside(*scope); };
    Slice slice([&](const Value& value) {
      return is_ticket(value.op) || (scope != nullptr && !defined_inside(value, *scope));
    });
    slice.add(load);
    if (slice.find([&](const Op& op) { return op.opcode == Opcode::Dot; }) != nullptr)
      return Declined{"it depends on the result of a dot"};
    if (const Op* effect = slice.find(has_effect))
      return Declined{cat("it depends on an op with effects (", effect->name(), ")")};
    if (const Op* sum = team_.roles ? slice.find(depends_on_order) : nullptr)
      return Declined{cat("a producer would take the ", sum->name(), " on line ", sum->location.line,
                          " in another order")};
    // prefetch_loops repeats whole ops.
    const auto is_busy = [&](const Op& op) {
      return scope != nullptr && op.is_inside(*scope) && !holds_only(op, slice);
    };
    if (slice.find(is_busy) != nullptr)
      return Declined{"it depends on a branch or loop that does other work too"};

    // The tile may land at any time until its first use.
    const Op& first_use = *span_of(readers_of(*load.result(), uses_), *load.parent).first;
    Terms terms;
    std::set<std::pair<Effects::Bases, bool>> passed;
    for (const Op* other : obstacles_) {
      if (!in_scope(*other)) continue;
      const bool comes_first =
          effects_.may_precede(*other, first_use) && !(other->is_inside(first_use) && !in_loop(first_use));
      if (is_ticket(other) ? lies_between(*other, load, first_use) : orders_memory(*other) && comes_first)
        return Declined{cat("it may not pass the ", other->name(), " on line ", other->location.line)};
      if (!other->has(kWrites) || passed.contains({effects_.bases_of(*other), comes_first})) continue;
      // The loads that the address depends on are repeated, at different times, and must agree.
      const auto is_affected = [&](const Op& read) {
        return slice.contains(read) && (&read != &load || comes_first);
      };
      std::vector<Guard> guards;
      if (effects_.keep_apart(*other, is_affected, decisions_.assumptions, guards) == nullptr) {
        passed.insert({effects_.bases_of(*other), comes_first});
        terms.guards.insert(terms.guards.end(), guards.begin(), guards.end());
      } else if (can_await(*other, load, first_use, comes_first)) {
        terms.awaited.push_back(other);
      } else {
        return Declined{cat("the write on line ", other->location.line, " may change what it reads")};
      }
    }
    return terms;
  }

  Team& team_;
  Decisions& decisions_;
  const Uses uses_;
  const Effects effects_;
  std::vector<const Op*> obstacles_;  ///< The accesses that a load might not pass.
  Slice feeds_dots_;
  std::unordered_set<const Op*> hold_loops_;    ///< At any depth.
  std::unordered_set<const Block*> hold_dots_;  ///< Directly.
};

}  // namespace

std::set<const Op*> loops_around(const std::vector<Stream>& streams) {
  std::set<const Op*> loops;
  for (const Stream& stream : streams)
    for (const Op* loop = loop_around(stream.load()); loop != nullptr; loop = loop_around(*loop))
      loops.insert(loop);
  return loops;
}

int stages_of(const Op& loop, const NativeOptions& options) {
  const int64_t asked =
      loop.attributes.contains("num_stages") ? loop.integer("num_stages") : options.num_stages;
  const int64_t trips = trip_count(loop).value_or(asked);
  return static_cast<int>(trips < 2 ? 1 : std::min({asked, trips + 1, int64_t{16}}));
}

std::vector<Use> readers_of(const Value& tile, const Uses& uses) {
  std::vector<Use> readers;
  for (const Use& use : uses.of(&tile)) {
    const bool looks_through = use.op->opcode == Opcode::Transpose && tile.type.rank() == 2;
    const std::vector<Use> found = looks_through ? readers_of(*use.op->result(), uses) : std::vector{use};
    readers.insert(readers.end(), found.begin(), found.end());
  }
  return readers;
}

std::pair<Op*, Op*> span_of(const std::vector<Use>& readers, const Block& block) {
  std::unordered_set<const Op*> holders;
  for (const Use& use : readers) holders.insert(ancestor_in(block, *use.op));
  holders.erase(nullptr);
  if (holders.empty()) return {nullptr, nullptr};
  // Outward from any one of them, because a span is mostly far shorter than its block.
  auto back = (*holders.begin())->position, ahead = back;
  std::pair span{back->get(), back->get()};
  for (holders.erase(span.first); !holders.empty();) {
    if (back != block.ops.begin() && holders.erase((--back)->get()) > 0) span.first = back->get();
    if (std::next(ahead) != block.ops.end() && holders.erase((++ahead)->get()) > 0)
      span.second = ahead->get();
  }
  return span;
}

std::vector<Op*> find_streams(const Kernel& kernel, Team& team, Decisions& decisions) {
  if (decisions.candidate.prefetch == Prefetch::None) return {};
  return StreamFinder(kernel, team, decisions).run();
}

}  // namespace tilewright
