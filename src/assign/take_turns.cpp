#include "assign/take_turns.h"

#include "assign/scratch.h"
#include "ir/builder.h"
#include "schedule/choose_loops.h"

namespace tilewright {
namespace {

void insert_turns(Op& loop, const std::vector<bool>& passes, const Layouts& layouts) {
  std::vector<Op*> dots;
  for (Op* op : all_ops(loop.region())) {
    if (op->opcode == Opcode::Barrier || scratch_bytes(*op, layouts) > 0)
      throw Unfit{kPingPong, groups_meet_at(*op)};
    if (is_warpgroup_dot(*op) && op->enclosing() == &loop) dots.push_back(op);
  }
  if (dots.size() != passes.size()) throw Unfit{kPingPong, {"some of its dots need not be in the loop"}};
  for (size_t i = 0; i < dots.size(); ++i) {
    if (!passes[i]) continue;
    Builder::after(*dots[i]).create(Opcode::PassTurn, {});
    Builder::before(*dots[(i + 1) % dots.size()]).create(Opcode::TakeTurn, {});
  }
  if (passes.back()) return;
  Builder::before(loop).create(Opcode::TakeTurn, {});
  Builder::after(loop).create(Opcode::PassTurn, {});
}

}  // namespace

void take_turns(Kernel& kernel, const Schedule& schedule, const Layouts& layouts) {
  for (Op* op : all_ops(*kernel.body)) {
    const auto loop = std::ranges::find(schedule.loops, op->id, &LoopSchedule::loop);
    if (loop != schedule.loops.end() && !loop->passes_turn.empty())
      insert_turns(*op, loop->passes_turn, layouts);
  }
}

}  // namespace tilewright
