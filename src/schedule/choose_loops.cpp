#include "schedule/choose_loops.h"

#include "analysis/uses.h"
#include "layout/hardware_layouts.h"
#include "schedule/modulo_schedule.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

constexpr int kMostStages = 3;
/// A further stage holds more registers, so it must hide this share of the dots' time.
constexpr double kLeastHidden = 0.06;
/// Ping-pong needs at least this much arithmetic for each cycle of dots.
constexpr double kLeastArithmeticForTurns = 0.25;

class LoopScheduler {
 public:
  LoopScheduler(const Op& loop, const Schedule& schedule, Decisions& decisions)
      : loop_(loop),
        body_(*loop.regions.back()),
        schedule_(schedule),
        decisions_(decisions),
        graph_(build_task_graph(loop)),
        cycles_(cycles_of(body_)),
        fits_(register_pressure(body_, schedule.team.warps) <= schedule.budget()) {}

  LoopSchedule run() {
    Placement placement = choose_stages();
    LoopSchedule chosen{.loop = loop_.id, .stages = placement.stages};
    if (decisions_.adopt(kOverlap, loop_.location, std::nullopt, why_waiting_wins(placement)))
      chosen.overlap =
          placement.stages == 1 && only_accumulates() ? Overlap::AcrossSteps : Overlap::WithinStep;
    if (chosen.overlap == Overlap::WithinStep && placement.stages == 1 && fits_ &&
        !decisions_.options.frugal) {
      Placement eager = place_in_one_stage(graph_, true);
      decisions_.spends_registers |= eager.order != placement.order;
      placement = std::move(eager);
    }
    for (const TaskId task : placement.order)
      chosen.slots.push_back({graph_.tasks[task].op, placement.stage_of[task]});
    if (schedule_.team.roles && loop_.opcode == Opcode::For &&
        decisions_.adopt(kPingPong, loop_.location, why_no_turns(chosen), why_turns_lose(chosen))) {
      decisions_.note(loop_.location, "loop", "the two groups take turns at the tensor cores");
      chosen.passes_turn = turns_of(placement);
    }
    return chosen;
  }

 private:
  // ---- Stages ----

  Placement choose_stages() {
    Placement plain = place_in_one_stage(graph_, false);
    if (!schedule_.team.roles || loop_.opcode != Opcode::For || graph_.dots.size() < 2) return plain;
    std::optional<Placement> staged;
    for (int stages = 2; stages <= kMostStages && !graph_.single_stage; ++stages) {
      auto deeper = place_in_stages(graph_, stages);
      if (deeper && (!staged || hides_enough(*deeper, *staged))) staged = std::move(deeper);
    }
    if (!staged) {
      decisions_.adopt(
          kRotate, loop_.location,
          graph_.single_stage.value_or(Declined{"the same iteration needs the last dot's result"}));
      return plain;
    }
    if (!decisions_.adopt(kRotate, loop_.location, std::nullopt, why_stages_lose(*staged))) return plain;
    decisions_.note(loop_.location, "loop",
                    staged->stages == 2 ? "its last dot runs during the next iteration's arithmetic"
                                        : cat("its dots work on ", staged->stages, " iterations at once"));
    decisions_.spends_registers = true;
    return std::move(*staged);
  }

  bool hides_enough(const Placement& deeper, const Placement& other) const {
    return static_cast<double>(other.period - deeper.period) >=
           kLeastHidden * static_cast<double>(cycles_.tensor);
  }

  std::optional<Declined> why_stages_lose(const Placement& staged) const {
    if (decisions_.options.frugal) return Declined{"ptxas ran out of registers"};
    if (!hides_enough(staged, place_in_one_stage(graph_, true)))
      return Declined{"there is little arithmetic to hide"};
    if (trip_count(loop_).value_or(staged.stages) < staged.stages) return Declined{"the loop is too short"};
    if (!fits_) return Declined{"both iterations' tiles do not fit in registers"};
    return std::nullopt;
  }

  // ---- Overlap ----

  // Where both groups are bound by their arithmetic, each leaves the other room for it by waiting for its
  // dots.
  std::optional<Declined> why_waiting_wins(const Placement& placement) const {
    if (placement.stages == 1 || cycles_.off_tensor() < cycles_.tensor) return std::nullopt;
    return Declined{"its arithmetic takes longer than its dots"};
  }

  /// Whether the dots can stay in flight from one iteration to the next.
  bool only_accumulates() const {
    if (loop_.opcode != Opcode::For) return false;
    const Uses uses(body_);
    std::vector<Op*> dots;
    for (size_t index = 0; index < loop_.results.size(); ++index)
      std::ranges::copy(accumulation_chain(loop_, index, uses), std::back_inserter(dots));
    std::set<const Value*> channels;
    for (const Op* dot : dots) {
      for (Value* operand : {dot->operands[0], dot->operands[1]}) {
        const Value& tile = *untransposed(operand);
        if (!outlasts_step(tile)) return false;
        if (tile.is(Opcode::Get)) channels.insert(tile.op->operands[0]);
      }
    }
    // Waiting for any other wgmma would retire these too. And slots are released in order, so none can be
    // held across an inner block's visit to the same ring.
    return std::ranges::none_of(all_ops(body_), [&](const Op* op) {
      return (is_warpgroup_dot(*op) && std::ranges::count(dots, op) == 0) ||
             (op->opcode == Opcode::Get && op->parent != &body_ && channels.contains(op->operands[0]));
    });
  }

  bool outlasts_step(const Value& tile) const {
    const bool may_alternate = decisions_.candidate.prefetch == Prefetch::All && tile.home() == &body_;
    return tile.type.kind == Type::Kind::Shared &&
           (tile.is(Opcode::Get) || may_alternate || !defined_inside(tile, loop_));
  }

  // ---- Ping-pong ----

  std::optional<Declined> why_no_turns(const LoopSchedule& chosen) const {
    if (schedule_.team.warps != 2 * kWarpsInGroup) return Declined{"there is one group of consumers"};
    if (chosen.overlap == Overlap::AcrossSteps) return Declined{"there is no arithmetic between its dots"};
    for (const Op* op : all_ops(body_)) {
      if (op->opcode == Opcode::ToShared || op->opcode == Opcode::Barrier || is_tcgen05(*op))
        return groups_meet_at(*op);
      if (is_loop(*op)) return Declined{"it holds another loop"};
    }
    return std::nullopt;
  }

  std::optional<Declined> why_turns_lose(const LoopSchedule& chosen) const {
    if (chosen.stages > 1) return Declined{"each group already overlaps its own dots"};
    if (graph_.dots.size() != 2) return Declined{"it pays only in a loop of two dots"};
    if (static_cast<double>(cycles_.off_tensor()) <
        kLeastArithmeticForTurns * static_cast<double>(cycles_.tensor))
      return Declined{"there is little arithmetic to hide"};
    return std::nullopt;
  }

  /// A group gives up its turn for the long stretches of arithmetic between one dot and the next.
  std::vector<bool> turns_of(const Placement& placement) const {
    std::vector<Cycles> gaps(graph_.dots.size());
    size_t gap = gaps.size() - 1;
    for (const TaskId id : placement.order) {
      if (graph_.tasks[id].kind == Task::Kind::Dot)
        gap = (gap + 1) % gaps.size();
      else
        gaps[gap] += graph_.tasks[id].cycles;
    }
    const int64_t longest = std::ranges::max(gaps, {}, &Cycles::off_tensor).off_tensor();
    std::vector<bool> passes;
    passes.reserve(gaps.size());
    for (const Cycles& each : gaps) passes.push_back(2 * each.off_tensor() >= longest);
    return passes;
  }

  const Op& loop_;
  const Block& body_;
  const Schedule& schedule_;
  Decisions& decisions_;
  const TaskGraph graph_;
  const Cycles cycles_;
  const bool fits_;  ///< Registers hold the results of all its dots at once.
};

bool is_visit(const Op& op) { return !op.operands.empty() && op.operands[0]->is(Opcode::MakeChannel); }

/// An issuer that waited for the consumers' factor would leave them waiting for their next sums. So it starts
/// the dots before that wait one iteration early.
std::optional<LoopSchedule> rotate_issuer(const Op& loop, Decisions& decisions) {
  const OpList& ops = loop.regions.back()->ops;
  const auto wait = std::ranges::find_if(ops, [](const auto& op) {
    return op->opcode == Opcode::Get && op->operands[0]->op->flag("for_issuer");
  });
  auto cut = wait;
  while (cut != ops.begin() && (*std::prev(cut))->opcode != Opcode::Put &&
         (*std::prev(cut))->opcode != Opcode::Release)
    --cut;
  if (wait == ops.end() ||
      std::none_of(ops.begin(), cut, [](const auto& op) { return op->opcode == Opcode::Put; }))
    return std::nullopt;

  std::optional<Declined> impossible = build_task_graph(loop).single_stage;
  LoopSchedule chosen{.loop = loop.id, .stages = 2};
  std::set<const Value*> early;  // The first stage's channels and slots.
  int stage = 0;
  for (auto position = ops.begin(); position != std::prev(ops.end()); ++position) {
    const Op& op = **position;
    stage = position == cut ? 1 : stage;
    chosen.slots.push_back({op.id, stage});
    if (!op.regions.empty()) impossible = {"it holds a branch or another loop"};
    if (stage == 0 && is_visit(op)) early.insert(op.operands[0]);
    for (const auto& result : op.results)
      if (stage == 0 && result->type.kind != Type::Kind::Tile) early.insert(result.get());
    if (stage == 1 &&
        std::ranges::any_of(op.operands, [&](const Value* each) { return early.contains(each); }))
      impossible = {"its first and its last dot read one tile"};
  }
  if (!decisions.adopt(kRotate, loop.location, impossible)) return std::nullopt;
  decisions.note(loop.location, "loop",
                 "the issuer starts the next iteration's first dot before it waits for the consumers");
  return chosen;
}

}  // namespace

std::vector<Op*> accumulation_chain(const Op& loop, size_t index, const Uses& uses) {
  std::vector<Op*> chain;
  for (const Value* value = loop.region().argument(index + 1); uses.of(value).size() == 1;) {
    const Use use = uses.of(value)[0];
    if (use.op == &loop.region().terminator() && use.operand == index) return chain;
    if (!is_warpgroup_dot(*use.op) || use.operand != 2 || use.op->enclosing() != &loop) break;
    chain.push_back(use.op);
    value = use.op->result();
  }
  return {};
}

Declined groups_meet_at(const Op& op) {
  return {cat("the groups meet at the ", op.name(), " on line ", op.location.line)};
}

std::vector<LoopSchedule> choose_loops(const Kernel& kernel, const Schedule& schedule, Decisions& decisions) {
  std::vector<LoopSchedule> loops;
  walk(*kernel.body, [&](const Op& op) {
    if (is_loop(op) &&
        std::ranges::any_of(op.regions.back()->ops, [](const auto& each) { return is_warpgroup_dot(*each); }))
      loops.push_back(LoopScheduler(op, schedule, decisions).run());
    if (is_loop(op) && schedule.team.issues_all && has_job(outermost(op), Job::Issue))
      if (auto rotated = rotate_issuer(op, decisions)) loops.push_back(std::move(*rotated));
  });
  return loops;
}

}  // namespace tilewright
