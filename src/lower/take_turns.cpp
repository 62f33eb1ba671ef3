#include "lower/take_turns.h"

#include <algorithm>

#include "assign/scratch.h"
#include "ir/builder.h"
#include "layout/hardware_layouts.h"
#include "lower/split_roles.h"
#include "schedule/cost_model.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

/// A dot, and the time that the arithmetic takes between it and the next, around the loop.
struct Gap {
  Op* dot;
  Cycles cycles;
};

std::vector<Gap> gaps_in(const Block& body) {
  std::vector<Gap> gaps;
  Cycles leading;
  for (const auto& op : body.ops) {
    if (is_wgmma(*op))
      gaps.push_back({op.get(), {}});
    else
      (gaps.empty() ? leading : gaps.back().cycles) += cycles_of(*op);
  }
  if (!gaps.empty()) gaps.back().cycles += leading;
  return gaps;
}

std::optional<Declined> why_no_turns(const Op& loop, const Plan& plan, const Layouts& layouts) {
  if (plan.team.warps != 2 * kWarpsInGroup) return Declined{"there is one group of consumers"};
  if (loop.flag("in_flight")) return Declined{"there is no arithmetic between its dots"};
  for (const Op* op : all_ops(loop.region())) {
    if (op->opcode == Opcode::ToShared || op->opcode == Opcode::Barrier || scratch_bytes(*op, layouts) > 0)
      return Declined{cat("the groups meet at the ", op->name(), " on line ", op->location.line)};
    if (is_loop(*op)) return Declined{"it holds another loop"};
  }
  return std::nullopt;
}

std::optional<Declined> why_turns_lose(const Op& loop, size_t dots) {
  const Cycles cycles = cycles_of(loop.region());
  if (loop.flag("skip")) return Declined{"each group already overlaps its own dots"};
  if (dots != 2) return Declined{"it pays only in a loop of two dots"};
  if (4 * cycles.off_tensor() < cycles.tensor) return Declined{"there is little arithmetic to hide"};
  return std::nullopt;
}

void insert_turns(Op& loop, const std::vector<Gap>& gaps) {
  const int64_t longest =
      std::ranges::max(gaps, {}, [](const Gap& gap) { return gap.cycles.off_tensor(); }).cycles.off_tensor();
  const auto is_long = [&](const Gap& gap) { return 2 * gap.cycles.off_tensor() >= longest; };
  for (size_t i = 0; i < gaps.size(); ++i) {
    if (!is_long(gaps[i])) continue;
    Builder::after(*gaps[i].dot).create(Opcode::PassTurn, {});
    Builder::before(*gaps[(i + 1) % gaps.size()].dot).create(Opcode::TakeTurn, {});
  }
  if (is_long(gaps.back())) return;
  Builder::before(loop).create(Opcode::TakeTurn, {});
  Builder::after(loop).create(Opcode::PassTurn, {});
}

}  // namespace

void take_turns(Kernel& kernel, const Plan& plan, const Layouts& layouts, Decisions& decisions) {
  if (!plan.team.roles) return;
  for (Op* loop : all_ops(compute_block(kernel))) {
    if (loop->opcode != Opcode::For) continue;
    const std::vector<Gap> gaps = gaps_in(loop->region());
    if (gaps.empty()) continue;
    if (!decisions.adopt(kPingPong, loop->location, why_no_turns(*loop, plan, layouts),
                         why_turns_lose(*loop, gaps.size())))
      continue;
    decisions.note(loop->location, "loop", "the two groups take turns at the tensor cores");
    insert_turns(*loop, gaps);
  }
}

}  // namespace tilewright
