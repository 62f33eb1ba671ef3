#include "lower/rotate_loops.h"

#include <algorithm>
#include <utility>

#include "analysis/slice.h"
#include "lower/channel_ops.h"
#include "lower/split_roles.h"
#include "schedule/cost_model.h"
#include "schedule/find_streams.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

/// A loop's body in its two stages.
struct Stages {
  Op* first_dot = nullptr;
  Op* late_dot = nullptr;
  size_t sums = 0;         ///< The carried value that the late dot gives.
  std::vector<Op*> early;  ///< In order.
  std::vector<Op*> late;   ///< The dot, and the visits to the channels of its shared factors.
  Values crossing;         ///< What the late dot takes from the early stage; its addend first.
};

std::vector<Op*> wgmmas_in(const Block& block) {
  std::vector<Op*> dots = all_ops(block);
  std::erase_if(dots, [](const Op* op) { return !is_wgmma(*op); });
  return dots;
}

std::optional<Declined> add_late_factor(Value* factor, const Op& loop, const Uses& uses, Stages& stages,
                                        std::set<const Op*>& late) {
  if (!defined_inside(*factor, loop)) return std::nullopt;
  if (factor->type.is_tensor()) {
    stages.crossing.push_back(factor);
    return std::nullopt;
  }
  const Declined shared{"the last dot's tiles are not its alone"};
  const Op* get = get_behind(factor);
  if (get == nullptr) return shared;
  for (const auto& tile : get->results)
    for (const Use& use : readers_of(*tile, uses))
      if (use.op != stages.late_dot) return shared;
  late.insert({get, factor->op});
  for (const auto& op : loop.region().ops)
    if (op->opcode == Opcode::Release && op->operands[0] == get->operands[0]) late.insert(op.get());
  return std::nullopt;
}

OrDeclined<Stages> find_stages(const Op& loop, const std::vector<Op*>& dots) {
  const Block& body = loop.region();
  for (const Op* op : all_ops(body))
    if (op->parent != &body && (op->opcode == Opcode::Dot || op->opcode == Opcode::Get))
      return Declined{"its dots are not all in one block"};
  Stages stages{dots.front(), dots.back()};
  const Uses uses(body);
  const std::vector<Use>& readers = uses.of(stages.late_dot->result());
  if (readers.size() != 1 || readers[0].op != &body.terminator())
    return Declined{"the same iteration needs the last dot's result"};
  stages.sums = readers[0].operand;
  stages.crossing = {stages.late_dot->operands[2]};

  std::set<const Op*> late{stages.late_dot};
  for (size_t factor = 0; factor < 2; ++factor)
    if (auto declined = add_late_factor(stages.late_dot->operands[factor], loop, uses, stages, late))
      return *declined;
  const Value* previous_sums = body.argument(stages.sums + 1);
  bool past_first_dot = false;
  for (const auto& op : body.ops) {
    if (op->has(kTerminator)) continue;
    (late.contains(op.get()) ? stages.late : stages.early).push_back(op.get());
    const auto holds_use = [&](const Use& use) { return ancestor_in(body, *use.op) == op.get(); };
    if (!past_first_dot && std::ranges::any_of(uses.of(previous_sums), holds_use))
      return Declined{"the first dot must wait for the last"};
    past_first_dot |= op.get() == stages.first_dot;
  }
  return stages;
}

std::optional<Declined> why_unwise(const Op& loop, const Plan& plan, const NativeOptions& options) {
  const Cycles cycles = cycles_of(loop.region());
  if (options.frugal) return Declined{"ptxas ran out of registers"};
  if (8 * cycles.off_tensor() < cycles.tensor) return Declined{"there is little arithmetic to hide"};
  if (trip_count(loop).value_or(2) < 2) return Declined{"the loop runs only once"};
  if (register_pressure(loop.region(), plan.team.warps) > plan.budget())
    return Declined{"both iterations' tiles do not fit in registers"};
  return std::nullopt;
}

class Rotation {
 public:
  Rotation(Op& loop, Stages stages) : loop_(loop), body_(loop.region()), stages_(std::move(stages)) {}

  void run() {
    Builder outside = Builder::before(loop_);
    const Values initial(loop_.operands.begin() + kLoopBounds, loop_.operands.end());
    Value* runs = outside.compare("slt", loop_.operands[0], loop_.operands[1]);
    Op& branch = outside.create(Opcode::If, {runs}, types_of(initial),
                                {{"site", loop_.integer("site")}, {"test", "runs"}});
    Builder builder(branch.add_region(), loop_.location);
    Builder(branch.add_region()).create(Opcode::Yield, initial);

    ValueMap first = bound(loop_.operands[0], initial);
    for (const Op* op : stages_.early) builder.clone(*op, first);
    const Values state = state_after(first);

    Values operands{builder.binary(Opcode::Add, loop_.operands[0], loop_.operands[2]), loop_.operands[1],
                    loop_.operands[2]};
    operands.insert(operands.end(), state.begin(), state.end());
    Op& steady = builder.create(Opcode::For, operands, types_of(state), loop_.attributes);
    steady.attributes["skip"] = int64_t{1};
    build_steady_state(steady.add_region(), state);

    Values results = steady.result_values();
    results[stages_.sums] = late_stage(builder, results);
    results.resize(initial.size());
    builder.create(Opcode::Yield, results);

    ValueMap replacements;
    for (const auto& result : loop_.results)
      (replacements[result.get()] = branch.result(result->index))->name = result->name;
    replace_uses(*loop_.parent, replacements);
    loop_.erase();
  }

 private:
  ValueMap bound(Value* index, const Values& carried) const {
    ValueMap map{{body_.argument(0), index}};
    for (size_t i = 0; i < loop_.results.size(); ++i) map[body_.argument(i + 1)] = carried[i];
    return map;
  }

  /// The loop's carried values, with the late dot's addend for its result, then the rest of what crosses.
  Values state_after(const ValueMap& map) const {
    Values state = body_.terminator().operands;
    state[stages_.sums] = stages_.crossing[0];
    state.insert(state.end(), stages_.crossing.begin() + 1, stages_.crossing.end());
    for (Value*& value : state) value = mapped(map, value);
    return state;
  }

  Value* late_stage(Builder& builder, const Values& state) const {
    ValueMap map{{stages_.crossing[0], state[stages_.sums]}};
    for (size_t i = 1; i < stages_.crossing.size(); ++i)
      map[stages_.crossing[i]] = state[loop_.results.size() + i - 1];
    for (const Op* op : stages_.late) builder.clone(*op, map);
    return map.at(stages_.late_dot->result());
  }

  void build_steady_state(Block& block, const Values& like) const {
    Value* index = block.add_argument(body_.argument(0)->type, body_.argument(0)->name);
    Values state;
    for (const Value* value : like) state.push_back(block.add_argument(value->type, value->name));
    Builder builder(block, loop_.location);
    ValueMap map = bound(index, state);
    std::vector<const Op*> held_back;
    std::unordered_set<const Value*> waits{body_.argument(stages_.sums + 1)};
    const auto flush = [&] {
      for (const Op* op : std::exchange(held_back, {})) builder.clone(*op, map);
    };
    for (const Op* op : stages_.early) {
      if (waits_for_late_dot(*op, waits)) {
        held_back.push_back(op);
        continue;
      }
      if (needs_any(*op, waits)) flush();
      builder.clone(*op, map);
      if (op == stages_.first_dot) map[body_.argument(stages_.sums + 1)] = late_stage(builder, state);
    }
    flush();
    builder.create(Opcode::Yield, state_after(map));
  }

  static bool needs_any(const Op& op, const std::unordered_set<const Value*>& values) {
    const auto reads_one = [&](const Op* each) {
      return std::ranges::any_of(each->operands, [&](const Value* value) { return values.contains(value); });
    };
    return reads_one(&op) || std::ranges::any_of(op.regions, [&](const auto& region) {
             return std::ranges::any_of(all_ops(*region), reads_one);
           });
  }

  /// What reads the late dot's sums goes last, and so does what overwrites the registers of its factor.
  bool waits_for_late_dot(const Op& op, std::unordered_set<const Value*>& waits) const {
    if (has_effect(op) || !op.regions.empty() || op.has(kReads) || op.opcode == Opcode::Dot ||
        op.opcode == Opcode::FromShared)
      return false;
    const bool makes_factor = std::find(stages_.crossing.begin() + 1, stages_.crossing.end(), op.result()) !=
                              stages_.crossing.end();
    if (!makes_factor && !needs_any(op, waits)) return false;
    for (const auto& result : op.results) waits.insert(result.get());
    return true;
  }

  Op& loop_;
  const Block& body_;
  const Stages stages_;
};

}  // namespace

void rotate_loops(Kernel& kernel, const Plan& plan, Decisions& decisions) {
  if (!plan.team.roles) return;
  std::vector<Op*> loops = all_ops(compute_block(kernel));
  std::erase_if(loops, [](const Op* op) {
    return op->opcode != Opcode::For ||
           std::ranges::count_if(op->region().ops, [](const auto& inner) { return is_wgmma(*inner); }) < 2;
  });
  for (Op* loop : loops) {
    auto stages = find_stages(*loop, wgmmas_in(loop->region()));
    const auto* why = std::get_if<Declined>(&stages);
    if (!decisions.adopt(kRotate, loop->location, why != nullptr ? *why : std::optional<Declined>(),
                         why_unwise(*loop, plan, decisions.options)))
      continue;
    decisions.note(loop->location, "loop", "its last dot runs during the next iteration's arithmetic");
    decisions.spends_registers = true;
    Rotation(*loop, std::get<Stages>(std::move(stages))).run();
  }
}

}  // namespace tilewright
