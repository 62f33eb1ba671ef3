#include "lower/place_waits.h"

#include <algorithm>
#include <deque>

#include "analysis/slice.h"
#include "lower/channel_ops.h"
#include "schedule/choose_loops.h"
#include "schedule/task_graph.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

class Waiter {
 public:
  explicit Waiter(Block& block) : block_(block), uses_(block) {}

  void run() {
    std::vector<Op*> ops;
    for (const auto& op : block_.ops) ops.push_back(op.get());
    for (Op* op : ops) {
      if (op->opcode == Opcode::Release && hold_back(*op)) continue;
      if (const size_t count = flights_needed_by(*op); count > 0) retire(count, *op);
      defined_.insert(op);
      if (!is_warpgroup_dot(*op)) continue;
      op->attributes["async"] = int64_t{1};
      flights_.push_back({op, {}});
    }
  }

 private:
  struct Flight {
    Op* dot;
    std::vector<Op*> releases;
  };

  bool hold_back(Op& release) {
    for (auto flight = flights_.rbegin(); flight != flights_.rend(); ++flight) {
      for (Value* factor : flight->dot->operands) {
        const Op* get = get_behind(factor);
        if (get == nullptr || get->operands[0] != release.operands[0]) continue;
        flight->releases.push_back(&release);
        return true;
      }
    }
    return false;
  }

  bool only_feeds_a_dot(const Value& sums) const {
    const std::vector<Use>& uses = uses_.of(&sums);
    return uses.size() == 1 && is_warpgroup_dot(*uses[0].op) && uses[0].operand == 2 &&
           uses[0].op->parent == &block_;
  }

  /// How many of the oldest must have finished before `op`.
  size_t flights_needed_by(const Op& op) const {
    if (stops_dots(op)) return flights_.size();
    size_t count = 0;
    for (size_t i = 0; i < flights_.size(); ++i) {
      const Op& dot = *flights_[i].dot;
      const auto is_here = [&](const Use& use) { return ancestor_in(block_, *use.op) == &op; };
      const bool reads_sums =
          std::ranges::any_of(uses_.of(dot.result()), is_here) && !only_feeds_a_dot(*dot.result());
      const Value* next_factor = next_value_of(dot.operands[0]);
      if (reads_sums || (next_factor != nullptr && next_factor->op == &op)) count = i + 1;
    }
    return count;
  }

  /// For a tensor that the block's loop carries, what will overwrite its registers.
  Value* next_value_of(const Value* value) const {
    if (value->block != &block_ || !value->type.is_tensor() || block_.parent->opcode != Opcode::For)
      return nullptr;
    return block_.terminator().operands[value->index - 1];
  }

  void retire(size_t count, Op& before) {
    Builder builder = Builder::before(before);
    builder.location = flights_[count - 1].dot->location;
    Op& wait =
        builder.create(Opcode::DotWait, {}, {}, {{"pending", static_cast<int64_t>(flights_.size() - count)}});
    for (size_t i = 0; i < count; ++i) {
      const Op& dot = *flights_[i].dot;
      const bool chained = only_feeds_a_dot(*dot.result()) && defined_.contains(uses_.of(dot.result())[0].op);
      if (!chained) pass_through(wait, dot.result(), uses_.of(dot.result()));
      // NVRTC must not compute the next factor early: ptxas would then run every wgmma on its own.
      const Value* next = next_value_of(dot.operands[0]);
      if (next != nullptr && next->op != nullptr && next->op->has(kElementwise) &&
          !defined_.contains(next->op)) {
        Value* source = next->op->operands[0];
        if (source->type.scalar == Scalar::F32 && defined_.contains(source->op))
          pass_through(wait, source, {{next->op, 0}});
      }
      for (Op* release : flights_[i].releases) release->move_before(before);
    }
    flights_.erase(flights_.begin(), flights_.begin() + static_cast<std::ptrdiff_t>(count));
  }

  static void pass_through(Op& wait, Value* value, const std::vector<Use>& uses) {
    wait.operands.push_back(value);
    Value* result = wait.add_result(value->type);
    result->name = value->name;
    for (const Use& use : uses) use.op->operands[use.operand] = result;
  }

  Block& block_;
  const Uses uses_;
  std::deque<Flight> flights_;
  std::unordered_set<const Op*> defined_;  ///< The ops passed so far.
};

void release_if(Builder& builder, Value* condition, const Op& loop, const char* test,
                const Values& channels) {
  Op& branch = builder.create(Opcode::If, {condition}, {}, {{"site", loop.integer("site")}, {"test", test}});
  Builder then(branch.add_region(), builder.location);
  for (Value* channel : channels) then.create(Opcode::Release, {channel});
  then.create(Opcode::Yield, {});
  Builder(branch.add_region()).create(Opcode::Yield, {});
}

void keep_in_flight(Op& loop) {
  const Uses uses(loop.region());
  std::vector<Op*> dots;
  Values sums;
  for (size_t index = 0; index < loop.results.size(); ++index) {
    const std::vector<Op*> chain = accumulation_chain(loop, index, uses);
    dots.insert(dots.end(), chain.begin(), chain.end());
    if (!chain.empty()) sums.push_back(loop.result(index));
  }
  loop.attributes["in_flight"] = int64_t{1};
  std::set<const Value*> read;
  for (Op* dot : dots) {
    dot->attributes["async"] = int64_t{1};
    for (Value* operand : dot->operands) {
      const Value& tile = *untransposed(operand);
      if (tile.is(Opcode::Get)) read.insert(tile.op->operands[0]);
      if (tile.is(Opcode::ToShared) && defined_inside(tile, loop))
        tile.op->attributes["alternates"] = int64_t{1};
    }
  }
  Values channels;
  for (Op* op : all_ops(loop.region())) {
    if (op->opcode != Opcode::Release || op->parent != &loop.region() || !read.contains(op->operands[0]))
      continue;
    channels.push_back(op->operands[0]);
    op->erase();
  }

  Builder end = Builder::before(loop.region().terminator());
  Builder after = Builder::after(loop);
  end.location = after.location = dots.back()->location;
  end.create(Opcode::DotWait, {}, {}, {{"pending", std::ssize(dots)}});
  Op& wait = after.create(Opcode::DotWait, {}, {}, {{"pending", int64_t{0}}});
  ValueMap finished;
  for (const Value* sum : sums) finished[sum] = wait.add_result(sum->type);
  replace_uses(*loop.parent, finished);
  wait.operands = sums;
  if (channels.empty()) return;
  release_if(end, end.compare("ne", loop.region().argument(0), loop.operands[0]), loop, "later", channels);
  release_if(after, after.compare("slt", loop.operands[0], loop.operands[1]), loop, "runs", channels);
}

}  // namespace

void place_waits(Op& loop, Overlap overlap) {
  if (overlap == Overlap::AcrossSteps) keep_in_flight(loop);
  if (overlap == Overlap::WithinStep) Waiter(*loop.regions.back()).run();
}

}  // namespace tilewright
