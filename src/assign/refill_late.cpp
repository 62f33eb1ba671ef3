#include "assign/refill_late.h"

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

}  // namespace

void refill_late(Kernel& kernel, SharedMemory& memory, Decisions& decisions) {
  const Uses uses(*kernel.body);
  for (Op* acquire : all_ops(*kernel.body)) {
    if (acquire->opcode != Opcode::Acquire || !is_local(*acquire->operands[0])) continue;
    Value* channel = acquire->operands[0];
    Ring& ring = memory.rings.at(channel);
    Op& copies = *acquire->enclosing();
    Op& loop = *copies.enclosing();
    if (!loop.flag("in_flight") || ring.depth > kLongestRing || ring.lead == ring.depth ||
        !is_only_carried(copies, loop, uses))
      continue;

    Op& end = loop.region().terminator();
    Builder builder = Builder::before(end);
    builder.location = loop.location;
    builder.create(Opcode::Barrier, {});
    copies.move_before(end);
    for (const Use& use : uses.of(channel))
      if (use.op->opcode == Opcode::Put && use.op->parent == &loop.region()) use.op->move_before(end);
    ring.lead = ring.depth - 1;
    ring.refilled_late = true;
    decisions.note(loop.location, "loop", "refills its short ring behind its dots");
  }
}

}  // namespace tilewright
