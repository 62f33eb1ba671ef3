#include "schedule/choose_deferral.h"

#include "analysis/effects.h"
#include "analysis/steps.h"
#include "layout/dot_layouts.h"
#include "schedule/cost_model.h"
#include "schedule/tensor_cores.h"
#include "schedule/tile_stores.h"

namespace tilewright {
namespace {

std::optional<Declined> why_deferring_loses(const std::vector<Stream>& streams,
                                            const NativeOptions& options) {
  if (options.frugal) return Declined{"ptxas ran out of registers"};
  const auto has_arithmetic = [](const Op* loop) {
    const Cycles cycles = cycles_of(*loop->regions.back());
    return is_innermost_loop(*loop) && 4 * cycles.arithmetic >= cycles.tensor;
  };
  if (std::ranges::any_of(loops_around(streams), has_arithmetic))
    return Declined{"the loop is busy with arithmetic of its own"};
  return std::nullopt;
}

/// The queue keeps one pointer for each row, and one bit of the mask for each vector.
bool can_wait_with_pointers(const Op& store, const Kernel& kernel, const Schedule& schedule) {
  const Team& team = schedule.team;
  if (team.epilogue || !team.awaited.empty() || !stores_accumulators(store) || !store.attributes.empty() ||
      is_tcgen05(*dot_behind(*store.operands[1], true)))
    return false;
  const Value& pointers = *store.operands[0];
  const Type& tile = store.operands[1]->type;
  const Alignment alignment(kernel);
  const Steps steps(kernel, alignment);
  for (uint32_t column = 1; column < tile.shape[1]; column *= 2)
    if (const Step step = steps.of(pointers, column); !step.is_exact() || step.size != column) return false;
  return after_trading_pairs(accumulator_layout(tile.shape[0], tile.shape[1], team.warps), tile) &&
         alignment.vector_width(pointers, *store.operands[2], 1, false) == 8;
}

OrDeclined<std::vector<Guard>> guards_for_deferring(const Kernel& kernel, const Schedule& schedule,
                                                    const Assumptions& host) {
  if (schedule.team.issuer) return Declined{"the issuer's next dots hide the store already"};
  const Effects effects(kernel);
  const Op* store = store_after_dots(*kernel.body);
  if (store == nullptr || !(schedule.grid.persistent || in_loop(*store)))
    return Declined{"no later loop of dots could hide the store"};
  for (const Op* op : effects.accesses())
    if (orders_memory(*op) || (op != store && op->has(kWrites) &&
                               (effects.may_precede(*store, *op) || effects.may_precede(*op, *store))))
      return Declined{"other writes or barriers may have to follow the store"};
  if (store->opcode == Opcode::Store && !can_wait_with_pointers(*store, kernel, schedule))
    return Declined{"the result leaves neither by TMA nor in whole rows of vectors"};
  const Op* loop = dot_loop_before(*store);
  const Value& tile = *store->operands[store->opcode == Opcode::Store ? 1 : store->operands.size() - 1];
  if (std::ranges::count_if(loop->region().ops, [](const auto& op) { return op->opcode == Opcode::Dot; }) > 1)
    return Declined{"the loop's registers are better spent on overlapping its dots"};
  const int warps = schedule.team.warps;
  if (register_pressure(kernel, warps) + registers_of(tile.type, warps) > schedule.budget())
    return Declined{"the tile does not fit beside the accumulators"};
  std::vector<Guard> guards;
  const auto follows = [&](const Op& read) { return effects.may_precede(*store, read); };
  if (const Op* read = effects.keep_apart(*store, follows, host, guards))
    return Declined{cat("the load on line ", read->location.line, " may read what is stored")};
  return guards;
}

}  // namespace

bool choose_deferral(const Kernel& kernel, const std::vector<Stream>& streams, const Schedule& schedule,
                     Decisions& decisions) {
  auto guards = guards_for_deferring(kernel, schedule, decisions.assumptions);
  const auto* why = std::get_if<Declined>(&guards);
  if (!decisions.adopt(kDeferStore, kernel.location, why != nullptr ? *why : std::optional<Declined>(),
                       why_deferring_loses(streams, decisions.options)))
    return false;
  for (Guard& guard : std::get<0>(guards)) decisions.assumptions.add(std::move(guard));
  return decisions.spends_registers = true;
}

}  // namespace tilewright
