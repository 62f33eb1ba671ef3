#include "staging/choose_chunks.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "layout/hardware_layouts.h"
#include "passes/chunk_rows.h"
#include "passes/sum_as_chunks.h"
#include "schedule/cost_model.h"

namespace tilewright {
namespace {

constexpr int64_t kElementsInThread = 16;
/// That leaves each thread 64 registers.
constexpr int64_t kWarpsInSm = 32;
/// With more than this in each of two blocks of every SM, the rows are no longer in L2 when they are needed
/// again.
constexpr int64_t kMostBytesBesideOthers = 192 << 10;
constexpr int64_t kLeastChunks = 4;
/// Shorter rows only crowd registers in tiles of many rows, which more warps serve better.
constexpr int64_t kLeastExtent = 4096;
/// With this much data, a thread needs twice the registers in all, and few warps fit an SM.
constexpr int kCrowdedRegisters = 96;

std::optional<Declined> why_warps_are_fixed(const Kernel& kernel, const NativeOptions& options) {
  if (std::ranges::any_of(all_ops(*kernel.body), [](const Op* op) { return op->opcode == Opcode::Dot; }))
    return Declined{"the kernel has a dot"};
  if (options.max_registers > 0) return Declined{"maxnreg is set"};
  if (options.cooperative || needs_own_block(kernel))
    return Declined{"each program needs a block of its own"};
  return std::nullopt;
}

/// For each of `warps`: the most registers that one block's loaded and carried tiles take, and the elements
/// of the largest of them.
std::pair<int, int64_t> tiles_in_thread(const Kernel& kernel, int warps) {
  std::unordered_map<const Block*, int> registers;
  std::pair<int, int64_t> most;
  const auto add = [&](const Value& tile) {
    if (!tile.type.is_tensor() || tile.type.pointer) return;
    most.first = std::max(most.first, registers[tile.home()] += registers_of(tile.type, warps));
    most.second = std::max(most.second, tile.type.elements() / (int64_t{warps} * kWarpSize));
  };
  walk(*kernel.body, [&](const Op& op) {
    if (op.opcode == Opcode::Load) add(*op.result());
    if (op.opcode == Opcode::For)
      for (const auto& carried : op.region().arguments) add(*carried);
  });
  return most;
}

/// For each of `warps`, the most elements of a tile that a loop reduces into a scalar that it carries on.
int64_t scanned_in_thread(const Kernel& kernel, int warps) {
  int64_t most = 0;
  walk(*kernel.body, [&](const Op& loop) {
    if (loop.opcode != Opcode::For || !is_innermost_loop(loop)) return;
    Slice carried([&](const Value& value) { return value.type.is_tensor() || !defined_inside(value, loop); });
    for (const Value* next : loop.region().terminator().operands)
      if (next->type.is_scalar()) carried.add(*next);
    for (const Op* op : carried.ops())
      if (op->opcode == Opcode::Reduce && op->is_inside(loop))
        most = std::max(most, op->operands[0]->type.elements() / (int64_t{warps} * kWarpSize));
  });
  return most;
}

/// Tiles of many short rows crowd a few warps' registers, and more warps share them at no cost.
/// So do the long pieces in which a loop searches a row, as a sampler does its vocabulary.
void add_warps(const Kernel& kernel, Team& team, Decisions& decisions) {
  const auto is_crowded = [&](int warps, int registers) {
    const auto [held, elements] = tiles_in_thread(kernel, warps);
    return warps < kWarpsInSm / 2 && held >= registers && elements > kElementsInThread;
  };
  const auto scans = [&](int warps, int64_t elements) {
    return warps < kWarpsInSm / 2 && scanned_in_thread(kernel, warps) >= elements;
  };
  const bool would_gain =
      scans(team.warps, 4 * kElementsInThread) ||
      (is_crowded(team.warps, kCrowdedRegisters) && WideRows(kernel).extent() < kLeastExtent);
  std::optional<Declined> impossible = why_warps_are_fixed(kernel, decisions.options);
  if (team.warps >= kWarpsInSm) impossible = {"a block has no more"};
  if ((!would_gain || impossible) && !decisions.forces(kMoreWarps)) return;
  if (!decisions.adopt(kMoreWarps, kernel.location, impossible)) return;
  do team.warps *= 2;
  while (is_crowded(team.warps, kCrowdedRegisters / 2) || scans(team.warps, 2 * kElementsInThread));
  decisions.note(kernel.location, "tile",
                 cat("takes ", team.warps, " warps, so that its tiles fit their registers"));
}

}  // namespace

void choose_chunks(Kernel& kernel, Team& team, Decisions& decisions) {
  add_warps(kernel, team, decisions);
  // ptxas would rather spill than let a wide block have an SM to itself, so a frugal plan says that it may.
  if (!team.roles && team.warps >= kWarpsInSm / 2) {
    decisions.spends_registers = true;
    if (decisions.options.frugal) team.blocks_per_sm = 1;
  }
  const bool would_spill = outgrows_registers(kernel, team.warps);
  if (!would_spill && !decisions.forces(kChunk)) return;
  // Left to itself, ptxas gives a kernel that must spill only 32 registers.
  team.blocks_per_sm = 1;
  const WideRows rows(kernel);
  if (rows.extent() < kLeastExtent && !decisions.forces(kChunk)) return;

  const bool shares_sm = rows.loaded_bytes() <= kMostBytesBesideOthers;
  const int64_t most_warps = shares_sm ? kWarpsInSm / 2 : kWarpsInSm;
  const int64_t width =
      std::min(rows.extent() / kLeastChunks, most_warps * kWarpSize * kElementsInThread / rows.rows());
  auto guards = rows.guards_for_remaking(decisions.assumptions);
  std::optional<Declined> impossible = why_warps_are_fixed(kernel, decisions.options);
  if (const auto* why = std::get_if<Declined>(&guards); why != nullptr && !impossible) impossible = *why;
  if (width < 2) impossible = {"its rows are too short"};
  if (!decisions.adopt(kChunk, kernel.location, impossible)) {
    if (decisions.sums.chunk_width == 0) return;
    team.warps = decisions.sums.warps;
    decisions.note(kernel.location, "tile", "sums whole rows in the order of the first variant's chunks");
    return sum_as_chunks(rows, decisions.sums.chunk_width);
  }

  for (Guard& guard : std::get<0>(guards)) decisions.assumptions.add(std::move(guard));
  team.warps = static_cast<int>(
      std::clamp<int64_t>(width * rows.rows() / kElementsInThread / kWarpSize, kWarpsInGroup, most_warps));
  team.blocks_per_sm = decisions.options.frugal ? 1 : static_cast<int>(kWarpsInSm) / team.warps;
  decisions.spends_registers = true;
  decisions.sums.warps = team.warps;
  decisions.sums.chunk_width = width;
  decisions.note(kernel.location, "tile",
                 cat("rows of ", rows.extent(), " go through registers in chunks of ", width,
                     ", and are loaded again for each reduction and store"));
  for (const Location& store : chunk_rows(kernel, rows, width, shares_sm, decisions.assumptions))
    decisions.note(store, "store", "takes the columns up to a cache line first, and then moves vectors");
}

}  // namespace tilewright
