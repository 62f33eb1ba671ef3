#include "staging/load_ahead.h"

#include <algorithm>
#include <bit>

#include "analysis/alignment.h"
#include "analysis/effects.h"
#include "analysis/uses.h"
#include "layout/hardware_layouts.h"
#include "passes/batch_loads.h"
#include "passes/simplify.h"
#include "schedule/cost_model.h"

namespace tilewright {
namespace {

constexpr int64_t kMostInBatch = 16;
/// What a batch may load, in a thread's registers. A block of many threads has enough in flight with half.
constexpr int64_t kSerialRegisters = 32;
constexpr int64_t kRegistersInBatch = 16;
constexpr int64_t kManyThreads = 256;
/// Blocks of so many threads, each loading so much in one iteration, keep memory busy if enough of them fit
/// an SM.
constexpr int64_t kFullRegisters = 8;
constexpr int64_t kFullThreads = 128;
/// What a thread needs besides.
constexpr int64_t kOwnRegisters = 32;
/// Loading a batch ahead doubles the registers, and wastes the last batch's loads.
constexpr int64_t kLeastBatchesAhead = 8;
/// These two bound the code of a batch: in a thread's instructions, and in ops that the compilers must read.
constexpr int64_t kInstructionsInBatch = 512;
constexpr int64_t kOpsInBatch = 400;

/// Whether `upper` is at most a few steps past the start of `loop`, as in `min(start + 16, n)`.
bool ends_soon(const Op& loop, const Value& upper, int depth = 4) {
  if (depth > 0 && (upper.is(Opcode::MinS) || upper.is(Opcode::ExtS)))
    return std::ranges::any_of(upper.op->operands,
                               [&](const Value* bound) { return ends_soon(loop, *bound, depth - 1); });
  const bool is_offset = upper.is(Opcode::Add) && upper.op->operands[0] == loop.operands[0];
  const auto start = is_offset ? 0 : constant_integer(*loop.operands[0]);
  const auto end = constant_integer(is_offset ? *upper.op->operands[1] : upper);
  const auto step = constant_integer(*loop.operands[2]);
  return start && end && step && *end / kMostInBatch - *start / kMostInBatch <= *step;
}

class LoadPlanner {
 public:
  LoadPlanner(const Kernel& kernel, int warps, Decisions& decisions)
      : effects_(kernel), alignment_(kernel), threads_(int64_t{warps} * kWarpSize), decisions_(decisions) {}

  struct Choice {
    Op* loop;
    EarlyWork early;
    Batching batching;
  };

  std::optional<Choice> choose(Op& loop) {
    const std::vector<Op*> ops = all_ops(loop.region());
    // A loop with a ring has its own way, and the chunks of a row are prefetched whole.
    if (loop.flag("chunks") ||
        std::ranges::any_of(ops, [](const Op* op) { return op->opcode == Opcode::Get; }) ||
        std::ranges::none_of(ops, [](const Op* op) { return op->opcode == Opcode::Load; }))
      return std::nullopt;
    std::unordered_map<const Op*, std::optional<std::vector<Guard>>> guards;
    EarlyWork early(loop, [&](const Op& load) {
      if (!guards.contains(&load)) guards[&load] = guards_for_moving(load, ops);
      return guards[&load].has_value();
    });
    std::optional<Declined> impossible;
    if (early.loads.empty())
      impossible = {"each load needs an earlier iteration's result, or may read what it wrote"};
    for (const Op* op : ops)
      if (orders_memory(*op) || op->has(kEffect))
        impossible = {cat("no load may pass the ", op->name(), " on line ", op->location.line)};

    Batching batching = batching_for(loop, ops, early);
    std::optional<Declined> unwise;
    if (batching.iterations == 1 && !batching.ahead) unwise = {"it may be short, or has enough in flight"};
    if (decisions_.options.frugal) unwise = {"registers ran out"};
    if (!decisions_.adopt(kLoadAhead, loop.location, impossible, unwise)) return std::nullopt;
    batching.ahead |= batching.iterations == 1;

    for (const auto* loads : {&early.loads, &early.fixed_loads})
      for (const Op* load : *loads)
        for (const Guard& guard : guards[load].value_or(std::vector<Guard>()))
          decisions_.assumptions.add(guard);
    decisions_.spends_registers = true;
    decisions_.note(loop.location, "loop",
                    batching.iterations == 1 ? "loads for the next iteration while it computes"
                                             : cat("loads for ", batching.iterations, " iterations at once",
                                                   batching.ahead ? ", while it computes those before" : ""));
    return Choice{&loop, std::move(early), batching};
  }

 private:
  std::optional<std::vector<Guard>> guards_for_moving(const Op& load, const std::vector<Op*>& ops) const {
    std::vector<Guard> guards;
    const auto is_passed = [&](const Op& op) { return op.has(kWrites) && std::ranges::count(ops, &op) > 0; };
    if (effects_.keep_apart(load, is_passed, decisions_.assumptions, guards) != nullptr) return std::nullopt;
    return guards;
  }

  int64_t share_of(const Type& type) const { return std::max<int64_t>(1, type.elements() / threads_); }

  /// Narrow elements share a register only if they come in one vector.
  int64_t registers_for(const Op& load) const {
    const Value& pointers = *load.operands[0];
    const int64_t bytes = load.result()->type.element_bytes();
    const int64_t width = pointers.type.is_tensor() ? alignment_.vector_width(pointers, *load.operands[1],
                                                                              alignment_.dense_axis(pointers))
                                                    : 1;
    return std::max<int64_t>(1, share_of(pointers.type) * std::max<int64_t>(4, width * bytes) / (4 * width));
  }

  int64_t instructions_of(const Op& op) const {
    constexpr int64_t kShuffles = 10;
    constexpr int64_t kSpecial = 8;
    if (op.opcode == Opcode::Reduce || op.opcode == Opcode::Scan)
      return share_of(op.operands[0]->type) + kShuffles;
    if (!op.has(kElementwise) || op.operands.empty() || !op.operands.back()->type.is_float()) return 0;
    return share_of(op.result()->type) * (op.opcode == Opcode::Extern ? kSpecial : 1);
  }

  Batching batching_for(const Op& loop, const std::vector<Op*>& ops, const EarlyWork& early) const {
    int64_t registers = 0;
    bool is_thin = true;
    for (const Op* load : early.loads) {
      registers += registers_for(*load);
      is_thin &= load->result()->type.elements() <= threads_;
    }
    int64_t instructions = 1;
    for (const Op* op : ops) instructions += instructions_of(*op);
    // Such a loop waits for one result after another, and mostly has too few blocks to hide that.
    const bool is_serial = is_thin || std::ranges::any_of(ops, [](const Op* op) {
                             return op->opcode == Opcode::Reduce || op->opcode == Opcode::Scan;
                           });
    // Any other may well run once, if its length is unknown, and would only lose registers.
    const std::optional<int64_t> trips = trip_count(loop);
    if (registers == 0 || (trips ? *trips < 2 : !is_serial)) return {};
    if (!trips && registers >= kFullRegisters && threads_ >= kFullThreads) return {};
    // A short loop over a few elements comes with a large grid, which is better served by more blocks on an
    // SM.
    if (is_thin && !trips && ends_soon(loop, *loop.operands[1])) return {};

    // A vector for each of so many threads is half of that, so a short batch will do. The loop may be as
    // short.
    const bool is_half_full =
        !trips && 2 * registers >= kFullRegisters && threads_ >= kFullThreads && !is_thin;
    const bool runs_ahead = is_serial && !is_half_full;

    const int64_t wanted = runs_ahead                ? kSerialRegisters
                           : threads_ < kManyThreads ? kRegistersInBatch
                                                     : kRegistersInBatch / 2;
    const int64_t most = std::min(wanted, (kRegistersInSm / threads_ - kOwnRegisters) / 4);
    const int64_t fitting = std::max<int64_t>(
        1, std::min({most / registers, kMostInBatch, kOpsInBatch / std::ssize(ops),
                     (is_thin ? kInstructionsInBatch / 3 : kInstructionsInBatch) / instructions}));
    int64_t iterations = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(fitting)));
    // Whole batches need no tests between their iterations.
    for (int64_t size = fitting / 2 + 1; trips && size <= fitting; ++size)
      if (*trips % size == 0) iterations = size;
    if (trips && *trips <= fitting) return {*trips};
    const bool is_long = trips && *trips >= kLeastBatchesAhead * iterations;
    return {iterations, (runs_ahead || is_long) && registers <= most};
  }

  const Effects effects_;
  const Alignment alignment_;
  int64_t threads_;
  Decisions& decisions_;
};

}  // namespace

void load_ahead(Kernel& kernel, const Team& team, Decisions& decisions) {
  std::vector<Op*> loops = all_ops(*kernel.body);
  std::erase_if(loops, [](const Op* op) {
    return op->opcode != Opcode::For || !is_innermost_loop(*op) ||
           std::ranges::any_of(all_ops(op->region()),
                               [](const Op* inner) { return inner->opcode == Opcode::Dot; });
  });
  std::vector<LoadPlanner::Choice> choices;
  if (!team.roles && !loops.empty()) {
    LoadPlanner planner(kernel, team.warps, decisions);
    for (Op* loop : loops)
      if (auto choice = planner.choose(*loop)) choices.push_back(std::move(*choice));
  }
  decisions.outcomes.try_emplace(kLoadAhead.name,
                                 Declined{"no innermost loop without dots loads into registers"});
  for (const auto& [loop, early, batching] : choices) batch_loads(*loop, early, batching, trip_count(*loop));
  if (!choices.empty()) simplify(kernel);
}

}  // namespace tilewright
