#include "schedule/plan.h"

#include <algorithm>

#include "analysis/alignment.h"
#include "analysis/effects.h"
#include "analysis/slice.h"
#include "layout/hardware_layouts.h"
#include "schedule/find_streams.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

constexpr int kRegistersInSm = 64 * 1024;
constexpr int kGroupThreads = kWarpSize * kWarpsInGroup;
/// What a consumer thread needs besides its tiles: descriptors, cursors, indices.
constexpr int kConsumerOverhead = 24;
constexpr int kMaxDepth = 8;
constexpr int64_t kMaxPrograms = int64_t{1} << 30;

class Planner {
 public:
  Planner(const Kernel& kernel, const DeclinedAccesses& not_raised, Decisions& decisions)
      : kernel_(kernel),
        not_raised_(not_raised),
        decisions_(decisions),
        options_(decisions.options),
        effects_(kernel) {}

  Plan run(const std::vector<Op*>& loads) {
    choose_warps(!loads.empty());
    group_channels(loads);
    describe_stores();
    const std::optional<Declined> no_roles =
        plan_.specialized() ? std::nullopt : std::optional(Declined{"no load can run ahead of a wgmma"});
    settle("tw_specialize", options_.specialize, "roles", "a producer role", no_roles);
    if (options_.tma == true && (no_roles || !not_raised_.empty()))
      throw UserError(kernel_.location, "tw_tma=True cannot be met, because " +
                                            (no_roles ? no_roles->reason : first_not_raised()));

    plan_.persistent = settle("tw_persistent", options_.persistent, "grid", "a persistent grid",
                              no_roles ? no_roles : why_not_persistent());
    plan_.paired = settle("tw_multicast", options_.multicast, "grid", "multicast between pairs of blocks",
                          no_roles ? no_roles : why_not_paired());
    if (plan_.specialized()) share_registers();
    plan_.defer_store = settle("tw_defer_store", options_.defer_store, "store", "a deferred store",
                               no_roles ? no_roles : why_not_deferred());
    guard_grid();
    return plan_;
  }

 private:
  /// Applies the user's option to a technique, and records the outcome.
  bool settle(const char* option, std::optional<bool> wish, const char* topic, const char* what,
              std::optional<Declined> declined) {
    if (wish == false) declined = Declined{cat(option, " is off")};
    if (wish == true && declined)
      throw UserError(kernel_.location, cat(option, "=True cannot be met, because ", declined->reason));
    if (declined && plan_.specialized())
      decisions_.decline(kernel_.location, topic, cat("does without ", what, ", because ", declined->reason));
    return !declined;
  }

  std::string first_not_raised() const {
    const Op* op = *std::ranges::find_if(effects_.accesses(),
                                         [&](const Op* each) { return not_raised_.contains(each); });
    return cat("for the ", op->name(), " on line ", op->location.line, ", ", not_raised_.at(op).reason);
  }

  void choose_warps(bool specialize) {
    const bool fixed_warps = options_.cooperative || needs_own_block(kernel_);
    const bool too_few = fixed_warps && options_.num_warps < kWarpsInGroup;
    bool two_groups = false;
    walk(*kernel_.body, [&](const Op& op) {
      if (op.opcode != Opcode::Dot) return;
      const auto why = too_few ? "the kernel must keep its fewer than 4 warps" : why_not_wgmma(op);
      if (why)
        return decisions_.decline(op.location, "dot", "multiplied without tensor cores, because " + *why);
      decisions_.note(op.location, "dot", "wgmma");
      plan_.tensor_cores = true;
      const Shape& shape = op.result()->type.shape;
      two_groups |= shape[0] > kWgmmaRows || shape[1] > kWgmmaMaxColumns ||
                    (shape[1] > 64 && options_.num_warps > kWarpsInGroup);
      accumulators_ += op.result()->type.elements();
    });
    plan_.compute_warps = options_.num_warps;
    if (plan_.tensor_cores) plan_.compute_warps = std::max(options_.num_warps, kWarpsInGroup);
    if (specialize) plan_.compute_warps = kWarpsInGroup * (two_groups ? 2 : 1);
  }

  void group_channels(const std::vector<Op*>& loads) {
    const Uses uses(*kernel_.body);
    const Alignment alignment(kernel_);
    for (Op* load : loads) {
      const auto span = span_of_readers(*load, uses);
      auto channel = std::ranges::find_if(plan_.channels, [&](const ChannelPlan& each) {
        return std::pair(each.first_use, each.last_use) == span;
      });
      if (channel == plan_.channels.end()) {
        // Two groups fill an SM, so spare memory has no better use. A single one leaves room for more blocks.
        const int wanted =
            plan_.compute_warps > kWarpsInGroup ? kMaxDepth : std::clamp(options_.num_stages, 4, kMaxDepth);
        channel = plan_.channels.insert(channel, {{}, span.first, span.second, in_loop(*load) ? wanted : 2});
      }
      channel->streams.push_back(describe_stream(*load, alignment));
    }
  }

  Stream describe_stream(Op& load, const Alignment& alignment) {
    if (load.opcode == Opcode::LoadView) {
      decisions_.note(load.location, "load", cat(load.result()->type.str(), " prefetched by TMA"));
      return {&load, load.integers("axes")[0] == 0 ? 0 : 1, 0};
    }
    const int axis = alignment.dense_axis(*load.operands[0]);
    const int bytes = alignment.vector_width(*load.operands[0], *load.operands[1], axis) *
                      load.result()->type.element_bytes();
    const bool asynchronous = bytes >= 4 && is_zero(*load.operands[2]);
    const auto why = not_raised_.find(&load);
    decisions_.decline(load.location, "load",
                       cat(load.result()->type.str(), " prefetched by ", bytes, "-byte ",
                           asynchronous ? "cp.async" : "loads", " and not TMA, because ",
                           why == not_raised_.end() ? "tw_tma is off" : why->second.reason));
    return {&load, axis, bytes};
  }

  void describe_stores() {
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
    return std::nullopt;
  }

  std::optional<Declined> why_not_paired() const {
    if (!plan_.persistent) return Declined{"the grid is not persistent"};
    if (!decisions_.assumptions.allows("pairs")) return Declined{"the grid has an odd number of programs"};
    if (plan_.compute_warps == kWarpsInGroup && options_.multicast != true)
      return Declined{"small tiles gain nothing from it"};
    Slice control;
    Slice carried;
    for (const ChannelPlan& channel : plan_.channels) {
      for (const Stream& stream : channel.streams) {
        if (stream.copy_bytes != 0) return Declined{"not every operand comes by TMA"};
        control.add_control_of(*stream.load);
        Slice starts;
        starts.add(*stream.load);
        for (const Op* op : starts.ops())
          for (const Value* operand : op->operands)
            if (!sources_of(*operand).empty()) carried.add(*operand);
      }
    }
    const auto per_program = [](const Op& op) { return op.opcode == Opcode::ProgramId || op.has(kReads); };
    if (control.find(per_program) != nullptr || carried.find(per_program) != nullptr)
      return Declined{"programs may differ in which loads they run"};
    return std::nullopt;
  }

  int accumulator_registers() const {
    return static_cast<int>(accumulators_ / (plan_.compute_warps * kWarpSize));
  }

  // A producer that only starts TMA needs few registers. One that copies keeps a pointer for each chunk.
  void share_registers() {
    const int even_share = kRegistersInSm / (plan_.warps() * kWarpSize) / 8 * 8;
    consumer_budget_ = std::min(even_share, 248);
    if (plan_.compute_warps == kWarpsInGroup) return;
    int64_t chunks = 0;
    for (const ChannelPlan& channel : plan_.channels) {
      for (const Stream& stream : channel.streams) {
        const Type& tile = stream.load->result()->type;
        if (stream.copy_bytes != 0)
          chunks += tile.elements() * tile.element_bytes() / stream.copy_bytes / kGroupThreads;
      }
    }
    const int64_t producer =
        chunks == 0 ? 40 : std::clamp<int64_t>((32 + 3 * chunks + 15) / 16 * 16 + 8, 72, 152);
    if (chunks > 0 && accumulator_registers() <= 64) return;
    plan_.entry_registers = even_share;
    plan_.producer_registers = static_cast<int>(producer);
    plan_.consumer_registers = consumer_budget_ = (3 * even_share - plan_.producer_registers) / 16 * 8;
  }

  std::optional<Declined> why_not_deferred() {
    const Op* store = nullptr;
    for (const Op* op : effects_.accesses()) {
      if (orders_memory(*op) || (op->has(kWrites) && store != nullptr))
        return Declined{"other writes or barriers may have to follow the store"};
      if (op->has(kWrites)) store = op;
    }
    if (store == nullptr || store->opcode != Opcode::StoreView)
      return Declined{"the result does not leave by TMA"};
    if (dot_loop_before(*store) == nullptr || !(plan_.persistent || in_loop(*store)))
      return Declined{"no later loop of dots could hide the store"};
    const Type& tile = store->operands.back()->type;
    const int64_t words = tile.elements() * tile.element_bytes() / 4 / (plan_.compute_warps * kWarpSize);
    if (accumulator_registers() + words + kConsumerOverhead > consumer_budget_)
      return Declined{"the tile does not fit beside the accumulators"};
    if (options_.defer_store == false) return std::nullopt;
    std::vector<Guard> guards;
    for (const Op* read : effects_.accesses()) {
      if (read == store || !effects_.may_precede(*store, *read)) continue;
      const auto apart = effects_.separate(*read, *store, decisions_.assumptions);
      if (!apart) return Declined{cat("the load on line ", read->location.line, " may read what is stored")};
      guards.insert(guards.end(), apart->begin(), apart->end());
    }
    for (Guard& guard : guards) decisions_.assumptions.add(std::move(guard));
    return std::nullopt;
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
  const DeclinedAccesses& not_raised_;
  Decisions& decisions_;
  const NativeOptions& options_;
  const Effects effects_;
  Plan plan_;
  int64_t accumulators_ = 0;  ///< Elements, over all wgmma dots.
  int consumer_budget_ = 0;
};

}  // namespace

Plan choose_plan(const Kernel& kernel, const std::vector<Op*>& loads, const DeclinedAccesses& not_raised,
                 Decisions& decisions) {
  return Planner(kernel, not_raised, decisions).run(loads);
}

std::string Plan::str() const {
  if (!specialized()) return cat("roles: none; ", compute_warps, " warps run each program\n");
  const auto budget = [](int registers) {
    return registers == 0 ? "" : cat(", ", registers, " registers a thread");
  };
  return cat("producer: ", kProducerWarps, " warps", budget(producer_registers),
             "\nconsumers: ", compute_warps, " warps", budget(consumer_registers),
             "\ngrid: ", persistent ? "persistent" : "one block a program",
             paired ? ", in pairs that share tiles by multicast" : "", "\nepilogue: ",
             defer_store ? "deferred under the next tile's dots" : "after the tile's last dot", "\n");
}

}  // namespace tilewright
