#include "schedule/choose_deferral.h"

#include "analysis/effects.h"
#include "schedule/cost_model.h"
#include "schedule/tensor_cores.h"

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

OrDeclined<std::vector<Guard>> guards_for_deferring(const Kernel& kernel, const Schedule& schedule,
                                                    const Assumptions& host) {
  const Effects effects(kernel);
  const Op* store = nullptr;
  for (const Op* op : effects.accesses()) {
    if (orders_memory(*op) || (op->has(kWrites) && store != nullptr))
      return Declined{"other writes or barriers may have to follow the store"};
    if (op->has(kWrites)) store = op;
  }
  if (store == nullptr || store->opcode != Opcode::StoreView)
    return Declined{"the result does not leave by TMA"};
  const Op* loop = dot_loop_before(*store);
  if (loop == nullptr || !(schedule.grid.persistent || in_loop(*store)))
    return Declined{"no later loop of dots could hide the store"};
  if (std::ranges::count_if(loop->region().ops, [](const auto& op) { return op->opcode == Opcode::Dot; }) > 1)
    return Declined{"the loop's registers are better spent on overlapping its dots"};
  const int warps = schedule.team.warps;
  if (register_pressure(kernel, warps) + registers_of(store->operands.back()->type, warps) >
      schedule.budget())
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
