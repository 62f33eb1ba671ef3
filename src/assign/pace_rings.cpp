#include "assign/pace_rings.h"

#include <algorithm>

#include "lower/channel_ops.h"

namespace tilewright {
namespace {

/// A longer ring has two copies in flight anyway, and loses by the second barrier.
constexpr int kLongestRing = 3;

bool is_only_carried(const Op& op, const Op& loop, const Uses& uses) {
  return std::ranges::all_of(op.results, [&](const auto& result) {
    return std::ranges::all_of(uses.of(result.get()),
                               [&](const Use& use) { return use.op == &loop.region().terminator(); });
  });
}

void refill_late(Op& copies, Op& loop, const std::vector<Use>& visits) {
  Op& end = loop.region().terminator();
  Builder builder = Builder::before(end);
  builder.location = loop.location;
  builder.create(Opcode::Barrier, {});
  copies.move_before(end);
  for (const Use& use : visits)
    if (use.op->opcode == Opcode::Put && use.op->parent == &loop.region()) use.op->move_before(end);
}

}  // namespace

void pace_rings(Kernel& kernel, SharedMemory& memory, Decisions& decisions) {
  const Uses uses(*kernel.body);
  for (Op* get : all_ops(*kernel.body)) {
    if (get->opcode != Opcode::Get || !is_local(*get->operands[0])) continue;
    Value* channel = get->operands[0];
    const std::vector<Use>& visits = uses.of(channel);
    Ring& ring = memory.rings.at(channel);
    Op& loop = *get->enclosing();
    Op& copies = *std::ranges::find_if(visits, [&](const Use& use) {
                    return use.op->opcode == Opcode::Acquire && use.op->is_inside(loop);
                  })->op->enclosing();
    const bool is_tight = loop.flag("in_flight") && ring.lead < ring.depth;
    if (is_tight && ring.depth <= kLongestRing && is_only_carried(copies, loop, uses)) {
      refill_late(copies, loop, visits);
      ring.lead = ring.depth - 1;
      decisions.note(loop.location, "loop", "refills its short ring behind its dots");
    } else if (is_tight && ring.lead == ring.depth - 1) {
      Builder::before(*get).create(Opcode::DotWait, {}, {}, {{"pending", int64_t{0}}});
    }
    channel->op->attributes["lead"] = int64_t{ring.lead};
  }
}

}  // namespace tilewright
