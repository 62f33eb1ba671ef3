#include "schedule/plan.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "layout/hardware_layouts.h"
#include "schedule/cost_model.h"
#include "schedule/group_channels.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

constexpr int64_t kMostCopiesInHalf = 4;
constexpr int64_t kMaxPrograms = int64_t{1} << 30;

bool is_program_id(const Op& op) { return op.opcode == Opcode::ProgramId; }
bool reads_memory(const Op& op) { return op.has(kReads); }

class Planner {
 public:
  Planner(const Kernel& kernel, const std::vector<Stream>& streams, const DeclinedAccesses& not_raised,
          Decisions& decisions)
      : kernel_(kernel), streams_(streams), not_raised_(not_raised), decisions_(decisions), effects_(kernel) {
    for (const Stream& stream : streams) {
      for (const Op* outer = stream.load().enclosing(); outer != nullptr; outer = outer->enclosing())
        if (is_loop(*outer)) loops_.insert(outer);
      control_.add_control_of(stream.load());
    }
  }

  Plan run(const Team& team) {
    plan_.team = team;
    plan_.blocks_per_sm = team.blocks_per_sm;
    if (team.roles && streams_.empty()) throw Replan{&Limits::no_roles, {"no load can run ahead of its dot"}};
    plan_.channels = group_channels(kernel_, team, streams_, decisions_.options);
    describe_accesses();
    if (decisions_.options.tma == true && (!team.roles || !not_raised_.empty()))
      throw UserError(kernel_.location,
                      "tw_tma=True cannot be met, because " +
                          (team.roles ? first_not_raised() : "only a producer role uses it"));
    walk(*kernel_.body, [&](const Op& loop) {
      if (loop.flag("flatten") && team.roles)
        decisions_.note(loop.location, "loop",
                        "needs no flattening, because the producer already runs ahead across it");
      if (loop.flag("flatten") && !team.roles)
        decisions_.decline(loop.location, "loop",
                           "is not flattened, because only a producer role fetches across loops");
    });
    if (!team.roles) return plan_;

    const Location& where = kernel_.location;
    plan_.persistent = decisions_.adopt(kPersistent, where, why_not_persistent());
    plan_.lengths_are_loaded = lengths_vary_with(reads_memory);
    plan_.even_rounds = evens_rounds();
    plan_.paired =
        decisions_.adopt(kMulticast, where, why_not_paired(),
                         Declined{"pairs gain too little, and can leave SMs idle on a shared card"});
    plan_.least_depth = std::clamp(decisions_.options.num_stages, plan_.least_depth, 4);
    plan_.copiers = splits_producer();
    share_registers();
    plan_.defer_store = defers_store();
    guard_grid();
    return plan_;
  }

 private:
  bool lengths_vary_with(bool (*source)(const Op&)) const {
    return std::ranges::any_of(loops_, [&](const Op* loop) {
      if (loop->opcode == Opcode::While)
        return is_computed_from(*loop->region(0).terminator().operands[0], source);
      return is_computed_from(*loop->operands[0], source) || is_computed_from(*loop->operands[1], source);
    });
  }

  std::string first_not_raised() const {
    const Op* op = *std::ranges::find_if(effects_.accesses(),
                                         [&](const Op* each) { return not_raised_.contains(each); });
    return cat("for the ", op->name(), " on line ", op->location.line, ", ", not_raised_.at(op).reason);
  }

  void describe_accesses() {
    for (const Stream& stream : streams_) {
      const Op& load = stream.load();
      const std::string how = stream.copy_bytes == 0 ? "TMA"
                                                     : cat(stream.copy_bytes, "-byte ",
                                                           stream.asynchronous ? "cp.async" : "loads");
      const std::string text = cat(load.result()->type.str(), " prefetched by ", how);
      if (const auto why = not_raised_.find(&load); why != not_raised_.end())
        decisions_.decline(load.location, "load", cat(text, " and not TMA, because ", why->second.reason));
      else
        decisions_.note(load.location, "load", text);
    }
    for (const Op* op : effects_.accesses()) {
      if (op->opcode == Opcode::StoreView)
        decisions_.note(op->location, "store", cat(op->operands.back()->type.str(), " stored by TMA"));
      if (op->opcode == Opcode::Store && not_raised_.contains(op))
        decisions_.decline(op->location, "store",
                           "stored from registers and not by TMA, because " + not_raised_.at(op).reason);
    }
  }

  std::optional<Declined> why_not_persistent() const {
    if (!decisions_.assumptions.allows("persistent")) return Declined{"the grid has more than 2^30 programs"};
    // The next launch could then draw from the same counter.
    if (std::ranges::count(all_ops(*kernel_.body), Opcode::GridSignal, &Op::opcode) > 0)
      return Declined{"it lets the next launch start early"};
    return std::nullopt;
  }

  bool evens_rounds() {
    if (!plan_.persistent) {
      decisions_.outcomes.try_emplace(kEvenRounds.name, Declined{"the grid is not persistent"});
      return false;
    }
    std::optional<Declined> unwise;
    if (lengths_vary_with(is_program_id) || plan_.lengths_are_loaded)
      unwise = Declined{"its programs differ in length"};
    if (!decisions_.adopt(kEvenRounds, kernel_.location, std::nullopt, unwise)) return false;
    decisions_.note(
        kernel_.location, "grid",
        cat("a launch of up to ", kMostEvenRounds, " rounds gets the fewest blocks that need no more"));
    return true;
  }

  std::optional<Declined> why_not_paired() const {
    if (!plan_.persistent) return Declined{"the grid is not persistent"};
    if (!decisions_.assumptions.allows("pairs")) return Declined{"the grid has an odd number of programs"};
    Slice carried;
    bool any_by_tma = false;
    for (const Stream& stream : streams_) {
      if (stream.copy_bytes != 0) continue;
      any_by_tma = true;
      Slice starts;
      starts.add(stream.load());
      if (starts.find([&](const Op& op) { return op.has(kReads) && &op != &stream.load(); }) != nullptr)
        return Declined{"which tiles a program needs depends on what it loads"};
      for (const Op* op : starts.ops())
        for (const Value* operand : op->operands)
          if (!sources_of(*operand).empty()) carried.add(*operand);
    }
    if (!any_by_tma) return Declined{"no tile comes by TMA"};
    const auto per_program = [](const Op& op) { return is_program_id(op) || reads_memory(op); };
    if (control_.find(per_program) != nullptr || carried.find(per_program) != nullptr)
      return Declined{"programs may differ in which loads they run"};
    return std::nullopt;
  }

  /// How many copies each of that many warps' threads makes, to fill one slot of every ring.
  int64_t copies_in_thread(int warps) const {
    std::map<int, int64_t> copies_of_ring;
    for (const ChannelPlan& channel : plan_.channels) {
      int64_t copies = 0;
      for (const Stream& stream : channel.streams) {
        const Type& tile = stream.staged->result()->type;
        if (stream.copy_bytes != 0)
          copies +=
              1 + (tile.elements() * tile.element_bytes() - 1) / stream.copy_bytes / (warps * kWarpSize);
      }
      copies_of_ring[channel.ring] = copies;
    }
    int64_t copies = 0;
    for (const auto& ring : copies_of_ring) copies += ring.second;
    return copies;
  }

  // One warp that starts TMA and makes copies too can take longer over a step than the consumers do.
  bool splits_producer() {
    const auto& channels = plan_.channels;
    if (std::ranges::all_of(channels, &ChannelPlan::is_all_tma) ||
        std::ranges::none_of(channels, &ChannelPlan::is_all_tma)) {
      decisions_.outcomes.try_emplace(kCopiers.name, Declined{"its rings are all filled alike"});
      return false;
    }
    std::optional<Declined> unwise;
    if (copies_in_thread(kProducerWarps / 2) > kMostCopiesInHalf) unwise = {"there is work for all four"};
    if (std::ranges::all_of(
            channels, [](const ChannelPlan& each) { return each.is_all_tma() || !in_loop(*each.first_use); }))
      unwise = {"no loop has such copies"};
    if (!decisions_.adopt(kCopiers, kernel_.location, std::nullopt, unwise)) return false;
    decisions_.note(kernel_.location, "roles", "two warps of the producer copy what TMA cannot");
    return true;
  }

  // A producer that only starts TMA needs few registers. One that copies keeps a pointer for each copy.
  int producer_needs(int pressure) const {
    const int64_t copies = copies_in_thread(plan_.copiers ? kProducerWarps / 2 : kProducerWarps);
    if (copies == 0) return pressure > 176 ? 24 : 40;
    return static_cast<int>(std::min<int64_t>((24 + 3 * copies + 15) / 16 * 16 + 8, 152));
  }

  // A single group of consumers leaves half the SM to a second block, whose dots hide its epilogue.
  void share_registers() {
    const int groups = plan_.team.warps / kWarpsInGroup;
    const int pressure = register_pressure(kernel_, plan_.team.warps);
    plan_.blocks_per_sm = groups == 1 ? 2 : 1;
    const int even_share = kRegistersInSm / (plan_.blocks_per_sm * plan_.warps() * kWarpSize) / 8 * 8;
    int producer = producer_needs(pressure);
    const auto consumer = [&] { return (even_share + (even_share - producer) / groups) / 8 * 8; };
    while (producer > 56 && consumer() < pressure + 16) producer -= 16;
    if (groups == 1 && (consumer() < pressure || decisions_.options.frugal)) {
      plan_.blocks_per_sm = 1;
    } else if (producer < even_share) {
      plan_.entry_registers = even_share;
      plan_.producer_registers = producer;
      plan_.consumer_registers = consumer();
    }
    decisions_.spends_registers |= plan_.blocks_per_sm > 1;
  }

  bool defers_store() {
    auto guards = guards_for_deferring();
    const auto* why = std::get_if<Declined>(&guards);
    const auto unwise = why_deferring_loses();
    if (!decisions_.adopt(kDeferStore, kernel_.location, why != nullptr ? *why : std::optional<Declined>(),
                          unwise))
      return false;
    for (Guard& guard : std::get<0>(guards)) decisions_.assumptions.add(std::move(guard));
    return decisions_.spends_registers = true;
  }

  std::optional<Declined> why_deferring_loses() const {
    if (decisions_.options.frugal) return Declined{"ptxas ran out of registers"};
    const auto has_arithmetic = [](const Op* loop) {
      const Cycles cycles = cycles_of(*loop->regions.back());
      return is_innermost_loop(*loop) && 4 * cycles.arithmetic >= cycles.tensor;
    };
    if (std::ranges::any_of(loops_, has_arithmetic))
      return Declined{"the loop is busy with arithmetic of its own"};
    return std::nullopt;
  }

  OrDeclined<std::vector<Guard>> guards_for_deferring() const {
    const Op* store = nullptr;
    for (const Op* op : effects_.accesses()) {
      if (orders_memory(*op) || (op->has(kWrites) && store != nullptr))
        return Declined{"other writes or barriers may have to follow the store"};
      if (op->has(kWrites)) store = op;
    }
    if (store == nullptr || store->opcode != Opcode::StoreView)
      return Declined{"the result does not leave by TMA"};
    const Op* loop = dot_loop_before(*store);
    if (loop == nullptr || !(plan_.persistent || in_loop(*store)))
      return Declined{"no later loop of dots could hide the store"};
    if (std::ranges::count_if(loop->region().ops, [](const auto& op) { return op->opcode == Opcode::Dot; }) >
        1)
      return Declined{"the loop's registers are better spent on overlapping its dots"};
    if (register_pressure(kernel_, plan_.team.warps) +
            registers_of(store->operands.back()->type, plan_.team.warps) >
        plan_.budget())
      return Declined{"the tile does not fit beside the accumulators"};
    std::vector<Guard> guards;
    for (const Op* read : effects_.accesses()) {
      if (read == store || !effects_.may_precede(*store, *read)) continue;
      const auto apart = effects_.separate(*read, *store, decisions_.assumptions);
      if (!apart) return Declined{cat("the load on line ", read->location.line, " may read what is stored")};
      guards.insert(guards.end(), apart->begin(), apart->end());
    }
    return guards;
  }

  void guard_grid() {
    Assumptions& host = decisions_.assumptions;
    ExprId programs = host.grid_size(0);
    for (int axis = 1; axis < 3; ++axis)
      programs = host.combine(HostExpr::Kind::Mul, programs, host.grid_size(axis));
    const std::string at = kernel_.location.prefix();
    if (plan_.persistent)
      host.add({Guard::Kind::Within, programs, 0, kMaxPrograms, "persistent",
                at + "there are at most 2^30 programs"});
    if (plan_.paired)
      host.add({Guard::Kind::Multiple, programs, 2, 0, "pairs", at + "the number of programs is even"});
  }

  const Kernel& kernel_;
  const std::vector<Stream>& streams_;
  const DeclinedAccesses& not_raised_;
  Decisions& decisions_;
  const Effects effects_;
  Slice control_;              ///< What decides whether and how often the streams' loads run.
  std::set<const Op*> loops_;  ///< Those around them.
  Plan plan_;
};

}  // namespace

Plan choose_plan(const Kernel& kernel, const Team& team, const std::vector<Stream>& streams,
                 const DeclinedAccesses& not_raised, Decisions& decisions) {
  return Planner(kernel, streams, not_raised, decisions).run(team);
}

std::string Plan::str() const {
  if (!team.roles) return cat("roles: none; ", team.warps, " warps run each program\n");
  const auto trade = [](int registers) {
    return registers == 0 ? "" : cat(", ", registers, " registers a thread");
  };
  return cat("producer: ", kProducerWarps, " warps", trade(producer_registers), "\nconsumers: ", team.warps,
             " warps", trade(consumer_registers),
             "\ngrid: ", persistent ? "persistent" : "one block a program",
             paired ? ", in pairs that share tiles by multicast" : "", "\nepilogue: ",
             defer_store ? "deferred under the next tile's dots" : "after the tile's last dot", "\n");
}

}  // namespace tilewright
