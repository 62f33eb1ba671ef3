#include "pipeline.h"

#include <algorithm>
#include <span>

#include "analysis/effects.h"
#include "assign/assign_layouts.h"
#include "assign/pace_rings.h"
#include "assign/pair_rows.h"
#include "assign/read_words.h"
#include "assign/take_turns.h"
#include "assign/thread_order.h"
#include "guarded.h"
#include "ir/builder.h"
#include "layout/hardware_layouts.h"
#include "lower/check_channels.h"
#include "lower/defer_store.h"
#include "lower/expand_loops.h"
#include "lower/general_copies.h"
#include "lower/make_persistent.h"
#include "lower/order_memory.h"
#include "lower/prefetch_loops.h"
#include "lower/register_factors.h"
#include "lower/share_dots.h"
#include "lower/split_roles.h"
#include "passes/assume_strides.h"
#include "passes/assume_unsigned.h"
#include "passes/assume_unwrapped.h"
#include "passes/assume_whole_groups.h"
#include "passes/assume_zero_fill.h"
#include "passes/fuse_multiply_adds.h"
#include "passes/grid_dependencies.h"
#include "passes/hoist_loads.h"
#include "passes/hoist_scalar_loads.h"
#include "passes/narrow_loads.h"
#include "passes/predicate_loads.h"
#include "passes/remove_dead_code.h"
#include "passes/scalarize_inductions.h"
#include "passes/simplify.h"
#include "passes/skip_masks.h"
#include "passes/squeeze_accesses.h"
#include "passes/test_alignment.h"
#include "passes/unpack_operands.h"
#include "schedule/candidates.h"
#include "schedule/choose_loops.h"
#include "schedule/choose_schedule.h"
#include "schedule/find_streams.h"
#include "schedule/tensor_cores.h"
#include "staging/annotate.h"
#include "staging/carry_loads.h"
#include "staging/choose_chunks.h"
#include "staging/legalize_dots.h"
#include "staging/load_ahead.h"
#include "staging/look_ahead.h"
#include "staging/raise_scaled_dots.h"
#include "staging/reorder_programs.h"
#include "staging/stage_operands.h"

namespace tilewright {
namespace {

struct Pass {
  const char* name;
  void (*run)(Compilation&);
};

/// Removes dead code, and with it the loads that were listed before their last use went away.
void sweep(Compilation& c) {
  const Slice live = live_code(*c.kernel.body);
  std::erase_if(c.loads, [&](const Op* load) { return !live.contains(*load); });
  std::erase_if(c.not_raised, [&](const auto& entry) { return !live.contains(*entry.first); });
  keep_only(*c.kernel.body, live);
}

// Only what TMA would move is worth a view and its guards.
void raise_tiles(Compilation& c) {
  if (!c.team.roles || !c.decisions.adopt(kTma, c.kernel.location, std::nullopt)) return;
  const auto wanted = [&](const Op& op) {
    if (std::ranges::count(c.loads, &op) == 0)
      return !c.team.epilogue && stores_accumulators(op) && std::ranges::count(c.team.awaited, op.id) == 0;
    const Type& tile = op.result()->type;
    return tile.rank() == 2 && std::ranges::min(tile.shape) * tile.element_bytes() >= 32 &&
           std::ranges::min(tile.shape) >= 8;
  };
  c.not_raised = raise_views(c.kernel, wanted, c.decisions.assumptions, true);
  sweep(c);
}

void narrow(Compilation& c) {
  for (const Op* load : narrow_loads(c.kernel, c.loads))
    c.decisions.note(load->location, "tile",
                     cat("its addresses repeat, so only ", load->result()->type.str(), " is fetched"));
  sweep(c);
}

void unpack(Compilation& c) {
  const std::vector<Location> conversions = unpack_operands(c.kernel);
  for (const Location& conversion : conversions)
    c.decisions.note(conversion, "tile", "unpacked in pairs, by bit operations");
  if (!conversions.empty()) sweep(c);
}

void test_loaded_offsets(Compilation& c) {
  for (const Location& access : test_alignment(c.kernel, c.team.warps * kWarpSize, c.loads))
    c.decisions.note(access, "tile", "tests whether its loaded offsets are aligned, and then moves vectors");
}

void skip_masks(Compilation& c) {
  for (Op* select : find_skippable_masks(c.kernel)) {
    if (!c.decisions.adopt(kSkipMasks, select->location, std::nullopt, why_mask_is_needed(*select))) continue;
    c.decisions.note(select->location, "loop", "skips the mask on tiles that lie inside it");
    skip_mask(*select);
  }
  sweep(c);
}

void reorder(Compilation& c) {
  if (c.team.roles && !needs_own_block(c.kernel))
    reorder_programs(c.kernel, c.streams, c.schedule.grid.persistent, c.decisions);
}

int registers_in_thread(const Team& team) { return std::min(256, kRegistersInSm / (team.warps * kWarpSize)); }

void expand(Compilation& c) {
  expand_loops(c.kernel, c.schedule);
  if (has_endangered_factor(c.kernel))
    throw Unfit{kResident, {"ptxas could overwrite it with another dot's, in a loop that is not rotated"}};
}

void check_schedule(Compilation& c) {
  if (const auto fault = check_channels(c.kernel)) throw InternalError(*fault);
  c.decisions.outcomes.try_emplace(kShapeClasses.name);  // True asks for no more than the default.
  c.decisions.check_forced(c.kernel.location);
}

// clang-format off
constexpr std::array kPrepare{
    Pass{"simplify", [](Compilation& c) { simplify(c.kernel), fuse_dots_with_sums(c.kernel); }},
    Pass{"scalarize-inductions", [](Compilation& c) { scalarize_inductions(c.kernel), simplify(c.kernel); }},
    Pass{"merge-counters", [](Compilation& c) { if (merge_counters(c.kernel)) simplify(c.kernel); }},
    // After merging repeated ops, so that a value has all of its readers.
    Pass{"fuse-multiply-adds", [](Compilation& c) { if (c.decisions.options.fuse) fuse_multiply_adds(c.kernel), simplify(c.kernel); }},
};

constexpr std::array kNative{
    Pass{"legalize-dots", [](Compilation& c) { legalize_dots(c.kernel, c.decisions.options.target()), remove_dead_code(c.kernel); }},
    Pass{"squeeze-accesses", [](Compilation& c) { if (squeeze_accesses(c.kernel)) simplify(c.kernel); }},
    Pass{"count-trips", [](Compilation& c) { count_trips(c.kernel); }},
    Pass{"number-sums", [](Compilation& c) { number_sums(c.kernel); }},
    Pass{"find-grid-dependencies", [](Compilation& c) { if (c.decisions.options.target().has_grid_dependencies) find_grid_dependencies(c.kernel); }},
    Pass{"assume-zero-fill", [](Compilation& c) { assume_zero_fill(c.kernel, c.decisions.assumptions); }},
    // Who computes, and how tiles reach them.
    Pass{"choose-team", [](Compilation& c) { assign_units(c.kernel, c.team = choose_team(c.kernel, c.decisions)); }},
    Pass{"raise-scaled-dots", [](Compilation& c) { raise_scaled_dots(c.kernel, c.decisions); }},
    Pass{"hoist-grid-waits", [](Compilation& c) { hoist_grid_waits(c.kernel, c.team.roles); }},
    Pass{"predicate-loads", [](Compilation& c) { if (!c.team.roles) predicate_loads(c.kernel, c.team.warps * kWarpSize); }},
    Pass{"hoist-above-dots", [](Compilation& c) { if (!c.team.roles) hoist_loads_above_dots(c.kernel, c.team.warps * kWarpSize, registers_in_thread(c.team)); }},
    Pass{"chunk-rows", [](Compilation& c) { choose_chunks(c.kernel, c.team, c.decisions); }},
    Pass{"find-streams", [](Compilation& c) { c.loads = find_streams(c.kernel, c.team, c.decisions); }},
    Pass{"raise-views", raise_tiles},
    // After raising, which leaves only the remainders that threads will really compute.
    Pass{"assume-unsigned", [](Compilation& c) { assume_unsigned(c.kernel, c.decisions.assumptions, true); }},
    Pass{"assume-whole-groups", [](Compilation& c) { assume_whole_groups(c.kernel, c.decisions.assumptions); }},
    Pass{"test-alignment", test_loaded_offsets},
    Pass{"assume-strides", [](Compilation& c) { assume_strides(c.kernel, c.decisions.assumptions); }},
    Pass{"assume-unwrapped", [](Compilation& c) { assume_unwrapped(c.kernel, c.team.warps * kWarpSize, c.decisions.assumptions); }},
    Pass{"narrow-loads", narrow},
    Pass{"unpack-operands", unpack},
    Pass{"skip-masks", skip_masks},
    Pass{"stage-operands", [](Compilation& c) { c.streams = stage_operands(c.kernel, c.loads, c.team, c.decisions); }},
    Pass{"choose-schedule", [](Compilation& c) { c.schedule = choose_schedule(c.kernel, c.team, c.streams, c.not_raised, c.decisions); }},
    Pass{"reorder-programs", reorder},
    // One of these two gives the streams their channels.
    Pass{"split-roles", [](Compilation& c) { split_roles(c.kernel, c.schedule); }},
    Pass{"prefetch-loops", [](Compilation& c) { prefetch_loops(c.kernel, c.schedule); }},
    Pass{"share-dots", [](Compilation& c) { share_dots(c.kernel, c.schedule); }},
    Pass{"carry-loads", [](Compilation& c) { carry_loads(c.kernel, c.team, c.decisions); }},
    Pass{"test-copies", [](Compilation& c) { branch_around_hoped_copies(c.kernel, c.team.warps); }},
    // What overlaps what, within a program and then across programs.
    Pass{"choose-loops", [](Compilation& c) { c.schedule.loops = choose_loops(c.kernel, c.schedule, c.decisions); }},
    Pass{"expand-loops", expand},
    // Before the loop over programs exists, because different programs need no order.
    Pass{"order-memory", [](Compilation& c) { if (c.team.roles) order_memory(c.kernel, true, c.decisions.assumptions); }},
    Pass{"make-persistent", [](Compilation& c) { make_persistent(c.kernel, c.schedule); }},
    Pass{"defer-store", [](Compilation& c) { defer_store(c.kernel, c.schedule); }},
    Pass{"look-ahead", [](Compilation& c) { look_ahead(c.kernel, c.team, c.decisions); }},
    Pass{"load-ahead", [](Compilation& c) { load_ahead(c.kernel, c.team, c.decisions); }},
    Pass{"hoist-scalar-loads", [](Compilation& c) { hoist_scalar_loads(c.kernel, c.decisions.assumptions); }},
    Pass{"read-words", [](Compilation& c) { read_words(c.kernel); }},
    Pass{"pair-rows", [](Compilation& c) { pair_rows(c.kernel); }},
    Pass{"clean-up", [](Compilation& c) { simplify(c.kernel); }},
    Pass{"hoist-loads", [](Compilation& c) { hoist_loads(c.kernel, c.team.warps * kWarpSize, registers_in_thread(c.team), c.decisions.assumptions); }},
    Pass{"assign-layouts", [](Compilation& c) { c.layouts = assign_layouts(c.kernel, c.team.warps, c.decisions.sums.layouts); }},
    // Without roles, order waits for the layouts, which show what stays within a thread.
    Pass{"order-threads", [](Compilation& c) { if (!c.team.roles) order_threads(c.kernel, c.layouts, c.decisions.assumptions); }},
    Pass{"take-turns", [](Compilation& c) { take_turns(c.kernel, c.schedule, c.layouts); }},
    // Late, because the rings get the memory that conversions and reductions leave.
    Pass{"allocate-shared", [](Compilation& c) { c.memory = allocate_shared(c.kernel, c.layouts, c.schedule, c.decisions.options.sm); }},
    Pass{"pace-rings", [](Compilation& c) { pace_rings(c.kernel, c.memory, c.decisions); }},
    Pass{"check", check_schedule},
};
// clang-format on

void run(const Pass& pass, Compilation& compilation) {
  guarded(pass.name, compilation.kernel, [&] { pass.run(compilation); });
}

std::vector<std::string> names_of(std::span<const Pass> passes) {
  std::vector<std::string> names;
  names.reserve(passes.size());
  for (const Pass& pass : passes) names.emplace_back(pass.name);
  return names;
}

}  // namespace

Compilation lower(const Kernel& kernel, const NativeOptions& options, Candidate candidate,
                  const SumOrder& sums, size_t passes) {
  for (;;) {
    Compilation c(clone(kernel), options, candidate, sums);
    try {
      for (size_t i = 0; i < std::min(passes, kNative.size()); ++i) run(kNative[i], c);
      return c;
    } catch (const Unfit& unfit) {
      internal_check(candidate.without.emplace(unfit.technique.name, unfit.why).second,
                     "planning does not get past this: ", unfit.why.reason);
    } catch (const OutOfResources&) {
      if (!use_less_memory(candidate, c.team)) throw;
    }
  }
}

std::vector<std::string> preparing_passes() { return names_of(kPrepare); }
std::vector<std::string> native_passes() { return names_of(kNative); }

Kernel run_preparing_passes(Kernel kernel, const NativeOptions& options, size_t first, size_t end) {
  Compilation c(std::move(kernel), options);
  for (size_t i = first; i < std::min(end, kPrepare.size()); ++i) run(kPrepare[i], c);
  return std::move(c.kernel);
}

}  // namespace tilewright
