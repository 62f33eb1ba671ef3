#include "schedule/choose_grid.h"

#include "analysis/effects.h"
#include "analysis/slice.h"

namespace tilewright {
namespace {

constexpr int64_t kMaxPrograms = int64_t{1} << 30;

bool is_program_id(const Op& op) { return op.opcode == Opcode::ProgramId; }
bool reads_memory(const Op& op) { return op.has(kReads); }

bool lengths_vary_with(const std::vector<Stream>& streams, bool (*source)(const Op&)) {
  return std::ranges::any_of(loops_around(streams), [&](const Op* loop) {
    if (loop->opcode == Opcode::While)
      return is_computed_from(*loop->region(0).terminator().operands[0], source);
    return is_computed_from(*loop->operands[0], source) || is_computed_from(*loop->operands[1], source);
  });
}

std::optional<Declined> why_not_persistent(const Kernel& kernel, const Assumptions& host) {
  if (needs_own_block(kernel)) return Declined{"its programs draw their own tiles"};
  if (!host.allows("persistent")) return Declined{"the grid has more than 2^30 programs"};
  // The next launch could then draw from the same counter.
  if (std::ranges::count(all_ops(*kernel.body), Opcode::GridSignal, &Op::opcode) > 0)
    return Declined{"it lets the next launch start early"};
  return std::nullopt;
}

bool takes_over(const Location& where, const GridSchedule& grid, Decisions& decisions) {
  const bool exists = decisions.options.target().has_tensor_memory;
  if (!exists || !grid.persistent) {
    decisions.outcomes.try_emplace(kLaunchControl.name, Declined{exists ? "the grid is not persistent"
                                                                        : "only sm_100 and sm_103 use it"});
    return false;
  }
  if (!decisions.adopt(kLaunchControl, where, std::nullopt)) return false;
  decisions.note(where, "grid", "a block that has finished takes over one that has not started");
  return true;
}

bool evens_rounds(const Location& where, const std::vector<Stream>& streams, const GridSchedule& grid,
                  Decisions& decisions) {
  if (!grid.persistent) {
    decisions.outcomes.try_emplace(kEvenRounds.name, Declined{"the grid is not persistent"});
    return false;
  }
  std::optional<Declined> unwise;
  if (grid.lengths_are_loaded || lengths_vary_with(streams, is_program_id))
    unwise = Declined{"its programs differ in length"};
  if (grid.takes_over) unwise = Declined{"the GPU starts the blocks"};
  if (!decisions.adopt(kEvenRounds, where, std::nullopt, unwise)) return false;
  decisions.note(
      where, "grid",
      cat("a launch of up to ", kMostEvenRounds, " rounds gets the fewest blocks that need no more"));
  return true;
}

std::optional<Declined> why_not_multicast(const std::vector<Stream>& streams, const GridSchedule& grid,
                                          const Assumptions& host) {
  if (!grid.persistent) return Declined{"the grid is not persistent"};
  if (grid.shares_dots) return Declined{"each block already holds only half of the tile that both need"};
  if (!host.allows("pairs")) return Declined{"the grid has an odd number of programs"};
  Slice repeated;  // What decides whether and how often the loads run, and what their loops carry.
  bool any_by_tma = false;
  for (const Stream& stream : streams) {
    repeated.add_control_of(stream.load());
    if (stream.copy_bytes != 0) continue;
    any_by_tma = true;
    if (stream.load().flag("tested")) return Declined{"a tile may take a general path"};
    if (stream.load().operands[0]->op->flag("built")) return Declined{"the kernel writes a tensor map"};
    Slice starts;
    starts.add(stream.load());
    if (starts.find([&](const Op& op) { return op.has(kReads) && &op != &stream.load(); }) != nullptr)
      return Declined{"which tiles a program needs depends on what it loads"};
    for (const Op* op : starts.ops())
      for (const Value* operand : op->operands)
        if (!sources_of(*operand).empty()) repeated.add(*operand);
  }
  if (!any_by_tma) return Declined{"no tile comes by TMA"};
  if (repeated.find([](const Op& op) { return is_program_id(op) || reads_memory(op); }) != nullptr)
    return Declined{"programs may differ in which loads they run"};
  return std::nullopt;
}

}  // namespace

ExprId count_programs(Assumptions& host) {
  ExprId programs = host.grid_size(0);
  for (int axis = 1; axis < 3; ++axis)
    programs = host.combine(HostExpr::Kind::Mul, programs, host.grid_size(axis));
  return programs;
}

GridSchedule choose_grid(const Kernel& kernel, const Team& team, const std::vector<Stream>& streams,
                         Decisions& decisions) {
  Assumptions& host = decisions.assumptions;
  const Location& where = kernel.location;
  GridSchedule grid;
  grid.persistent = decisions.adopt(kPersistent, where, why_not_persistent(kernel, host));
  grid.lengths_are_loaded = lengths_vary_with(streams, reads_memory);
  grid.takes_over = takes_over(where, grid, decisions);
  grid.even_rounds = evens_rounds(where, streams, grid, decisions);
  grid.shares_dots = team.pair;
  grid.multicasts =
      decisions.adopt(kMulticast, where,
                      decisions.options.target().has_multicast ? why_not_multicast(streams, grid, host)
                                                               : Declined{"this GPU lacks it"},
                      Declined{"pairs gain too little, and can leave SMs idle on a shared card"});
  if (grid.persistent)
    host.add({Guard::Kind::Within, count_programs(host), 0, kMaxPrograms, "persistent",
              where.prefix() + "there are at most 2^30 programs"});
  if (grid.multicasts)
    host.add({Guard::Kind::Multiple, count_programs(host), 2, 0, "pairs",
              where.prefix() + "the number of programs is even"});
  return grid;
}

}  // namespace tilewright
