#include "schedule/find_streams.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/slice.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

bool is_wgmma_operand(const Use& use) { return fits_wgmma(*use.op) && use.operand < 2; }

/// The guards under which `load` may run ahead.
OrDeclined<std::vector<Guard>> may_run_ahead(const Op& load, const Uses& uses, const Effects& effects,
                                             const Assumptions& assumptions) {
  if (!std::ranges::all_of(readers_of(*load.result(), uses), is_wgmma_operand))
    return Declined{"other ops read the tile too"};
  Slice slice;
  slice.add(load);
  if (slice.find([](const Op& op) { return op.opcode == Opcode::Dot; }) != nullptr)
    return Declined{"it depends on the result of a dot"};
  if (const Op* effect = slice.find(has_effect))
    return Declined{cat("it depends on an op with effects (", effect->name(), ")")};

  // The tile may land at any time until its first use.
  const Op& first_use = *span_of_readers(load, uses).first;
  std::vector<Guard> guards;
  for (const Op* other : effects.accesses()) {
    const bool comes_first =
        effects.may_precede(*other, first_use) && !(other->is_inside(first_use) && !in_loop(first_use));
    if (orders_memory(*other) && comes_first)
      return Declined{cat("it may not pass the ", other->name(), " on line ", other->location.line)};
    if (!other->has(kWrites)) continue;
    for (const Op* read : slice.ops()) {
      // Both roles repeat the loads that the address depends on, at different times, and must agree.
      if (!read->has(kReads) || (read == &load && !comes_first)) continue;
      const auto apart = effects.separate(*read, *other, assumptions);
      if (!apart)
        return Declined{cat("the write on line ", other->location.line, " may change what it reads")};
      guards.insert(guards.end(), apart->begin(), apart->end());
    }
  }
  return guards;
}

}  // namespace

std::vector<Use> readers_of(const Value& tile, const Uses& uses) {
  std::vector<Use> readers;
  for (const Use& use : uses.of(&tile)) {
    const std::vector<Use> found =
        use.op->opcode == Opcode::Transpose ? readers_of(*use.op->result(), uses) : std::vector{use};
    readers.insert(readers.end(), found.begin(), found.end());
  }
  return readers;
}

std::pair<Op*, Op*> span_of_readers(const Op& load, const Uses& uses) {
  std::unordered_set<const Op*> holders;
  for (const Use& use : readers_of(*load.result(), uses)) holders.insert(ancestor_in(*load.parent, *use.op));
  std::pair<Op*, Op*> span{nullptr, nullptr};
  for (const auto& op : load.parent->ops)
    if (holders.contains(op.get())) span = {span.first != nullptr ? span.first : op.get(), op.get()};
  return span;
}

std::vector<Op*> find_streams(const Kernel& kernel, Decisions& decisions) {
  const Uses uses(*kernel.body);
  const Effects effects(kernel);
  std::optional<Declined> forbidden;
  if (decisions.options.specialize == false) forbidden = {"tw_specialize is off"};
  if (decisions.options.cooperative || needs_own_block(kernel))
    forbidden = {"each program needs a block of its own"};

  std::vector<Op*> streams;
  for (Op* load : effects.accesses()) {
    if (load->opcode != Opcode::Load ||
        std::ranges::none_of(readers_of(*load->result(), uses), is_wgmma_operand))
      continue;
    auto guards = forbidden ? *forbidden : may_run_ahead(*load, uses, effects, decisions.assumptions);
    if (const auto* why = std::get_if<Declined>(&guards)) {
      decisions.decline(load->location, "load", "not prefetched, because " + why->reason);
      continue;
    }
    for (Guard& guard : std::get<0>(guards)) decisions.assumptions.add(std::move(guard));
    streams.push_back(load);
  }
  return streams;
}

}  // namespace tilewright
