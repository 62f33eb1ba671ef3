#include "lower/share_dots.h"

#include "lower/channel_ops.h"

namespace tilewright {
namespace {

/// Halves a tile along `axis`, with all that is made of it. The second block copies the second half.
void halve(Value& tile, int axis, const Uses& uses) {
  const int64_t half = tile.type.shape[axis] /= 2;
  for (const Use& use : uses.of(&tile)) {
    Op& user = *use.op;
    if (user.opcode == Opcode::Transpose)
      halve(*user.result(), user.integers("order")[0] == 1 ? 1 - axis : axis, uses);
    if (user.opcode != Opcode::CopyView) continue;
    Builder builder = Builder::before(user);
    Value* rank = builder.binary(Opcode::And, builder.value(Opcode::BlockId, {}, Type::of(Scalar::I32)),
                                 builder.i32(1));
    Value*& start = user.operands[2 + user.integers("axes")[axis]];
    start = builder.binary(Opcode::Add, start, builder.binary(Opcode::Mul, rank, builder.i32(half)));
  }
}

}  // namespace

void share_dots(Kernel& kernel, const Schedule& schedule) {
  if (!schedule.grid.shares_dots) return;
  const Uses uses(*kernel.body);
  std::set<std::pair<const Value*, int>> halved;
  for (Op* issue : all_ops(*kernel.body)) {
    if (issue->opcode != Opcode::Issue) continue;
    issue->attributes["shared_by_pair"] = int64_t{1};
    const Value& tile = *untransposed(issue->operands[1]);
    Value& channel = *tile.op->operands[0];
    if (!halved.emplace(&channel, tile.index).second) continue;
    const int axis = tile.type.inner_axis == issue->operands[1]->type.inner_axis ? 1 : 0;
    channel.type.members[tile.index].shape[axis] /= 2;
    for (const Use& visit : uses.of(&channel))
      if (!visit.op->results.empty()) halve(*visit.op->result(tile.index), axis, uses);
  }
}

}  // namespace tilewright
