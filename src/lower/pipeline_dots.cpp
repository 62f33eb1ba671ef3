#include "lower/pipeline_dots.h"

#include <algorithm>

#include "lower/channel_ops.h"
#include "lower/delay_waits.h"
#include "schedule/cost_model.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

bool reads_stable_memory(const Op& dot, const Op& loop, bool may_alternate) {
  return std::all_of(dot.operands.begin(), dot.operands.begin() + 2, [&](Value* operand) {
    const Value& tile = *untransposed(operand);
    return tile.type.kind == Type::Kind::Shared &&
           (tile.is(Opcode::Get) || (may_alternate && tile.home() == &loop.region()) ||
            !defined_inside(tile, loop));
  });
}

/// The dots through which carried value `index` passes on its way to the yield, if nothing else sees it.
std::vector<Op*> chain_of(const Op& loop, size_t index, const Uses& uses, bool may_alternate) {
  std::vector<Op*> chain;
  for (const Value* value = loop.region().argument(index + 1); uses.of(value).size() == 1;) {
    const Use use = uses.of(value)[0];
    if (use.op == &loop.region().terminator() && use.operand == index) return chain;
    if (!is_wgmma(*use.op) || use.operand != 2 || use.op->enclosing() != &loop ||
        !reads_stable_memory(*use.op, loop, may_alternate))
      break;
    chain.push_back(use.op);
    value = use.op->result();
  }
  return {};
}

void release_if(Builder& builder, Value* condition, const Op& loop, const char* test,
                const Values& channels) {
  Op& branch = builder.create(Opcode::If, {condition}, {}, {{"site", loop.integer("site")}, {"test", test}});
  Builder then(branch.add_region(), builder.location);
  for (Value* channel : channels) then.create(Opcode::Release, {channel});
  then.create(Opcode::Yield, {});
  Builder(branch.add_region()).create(Opcode::Yield, {});
}

/// Gives whether the loop is of that kind.
bool keep_in_flight(Op& loop, bool may_alternate) {
  const Uses uses(loop.region());
  std::vector<Op*> dots;
  Values sums;
  for (size_t index = 0; index < loop.results.size(); ++index) {
    const std::vector<Op*> chain = chain_of(loop, index, uses, may_alternate);
    dots.insert(dots.end(), chain.begin(), chain.end());
    if (!chain.empty()) sums.push_back(loop.result(index));
  }
  // Waiting for any other wgmma would retire these too.
  const std::vector<Op*> inside = all_ops(loop.region());
  const auto count = std::ranges::count_if(inside, [](const Op* op) { return is_wgmma(*op); });
  if (count == 0 || count != static_cast<int64_t>(dots.size())) return false;
  const auto dots_read = [&](const Value* channel) {
    return std::ranges::any_of(dots, [&](const Op* dot) {
      return std::ranges::any_of(dot->operands, [&](Value* factor) {
        return get_behind(factor) != nullptr && get_behind(factor)->operands[0] == channel;
      });
    });
  };
  // Slots are released in order, so none can be held across an inner block's visit to the same ring.
  for (const Op* op : inside)
    if (op->opcode == Opcode::Get && op->parent != &loop.region() && dots_read(op->operands[0])) return false;

  for (Op* dot : dots) {
    dot->attributes["async"] = int64_t{1};
    for (Value* factor : dot->operands)
      if (Value* tile = untransposed(factor); tile->is(Opcode::ToShared) && defined_inside(*tile, loop))
        tile->op->attributes["alternates"] = int64_t{1};
  }
  loop.attributes["in_flight"] = int64_t{1};
  Values channels;
  for (Op* op : inside) {
    if (op->opcode != Opcode::Release || op->parent != &loop.region() || !dots_read(op->operands[0]))
      continue;
    channels.push_back(op->operands[0]);
    op->erase();
  }
  Builder end = Builder::before(loop.region().terminator());
  Builder after = Builder::after(loop);
  end.location = after.location = dots.back()->location;
  end.create(Opcode::DotWait, {}, {}, {{"pending", int64_t{count}}});
  Op& wait = after.create(Opcode::DotWait, {}, {}, {{"pending", int64_t{0}}});
  ValueMap finished;
  for (const Value* sum : sums) finished[sum] = wait.add_result(sum->type);
  replace_uses(*loop.parent, finished);
  wait.operands = sums;
  if (channels.empty()) return true;
  release_if(end, end.compare("ne", loop.region().argument(0), loop.operands[0]), loop, "later", channels);
  release_if(after, after.compare("slt", loop.operands[0], loop.operands[1]), loop, "runs", channels);
  return true;
}

// Where both groups are bound by their arithmetic, one that waits out its dots leaves the other room for
// that.
std::optional<Declined> why_waiting_wins(const Op& loop) {
  const Cycles cycles = cycles_of(*loop.regions.back());
  if (!loop.flag("skip") || cycles.off_tensor() < cycles.tensor) return std::nullopt;
  return Declined{"its arithmetic takes longer than its dots"};
}

}  // namespace

void pipeline_dots(Kernel& kernel, const Plan& plan, Decisions& decisions) {
  std::vector<Op*> loops = all_ops(*kernel.body);
  std::erase_if(loops, [](const Op* op) {
    return !is_loop(*op) ||
           std::ranges::none_of(op->regions.back()->ops, [](const auto& inner) { return is_wgmma(*inner); });
  });
  for (Op* loop : loops) {
    if (!decisions.adopt(kOverlap, loop->location, std::nullopt, why_waiting_wins(*loop))) continue;
    if (loop->opcode == Opcode::For && !loop->flag("skip") &&
        keep_in_flight(*loop, decisions.limits.prefetch == Prefetch::All))
      continue;
    Block& body = *loop->regions.back();
    if (!decisions.options.frugal)
      decisions.spends_registers |= start_dots_early(body, plan.team.warps, plan.budget());
    delay_waits(body);
  }
}

}  // namespace tilewright
