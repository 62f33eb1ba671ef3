#include "lower/delay_waits.h"

#include <algorithm>
#include <deque>

#include "analysis/slice.h"
#include "lower/channel_ops.h"
#include "schedule/cost_model.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

/// Whether no wgmma may be in flight across `op`, nor be moved across it.
bool stops_dots(const Op& op) {
  if (op.opcode == Opcode::If) {
    const auto is_more_than_arithmetic = [](const Op* inner) {
      return !inner->has(kTerminator) &&
             (stops_dots(*inner) || has_effect(*inner) || inner->opcode == Opcode::Dot ||
              inner->opcode == Opcode::FromShared);
    };
    return std::ranges::any_of(op.regions, [&](const auto& region) {
      return std::ranges::any_of(all_ops(*region), is_more_than_arithmetic);
    });
  }
  // A buffer or a local ring may take over the bytes that a wgmma reads.
  return is_loop(op) || op.has(kTerminator | kOrders) || op.opcode == Opcode::ToShared ||
         op.opcode == Opcode::MakeChannel || op.opcode == Opcode::Assert || op.opcode == Opcode::Print;
}

/// The ops between `anchor` and `dot` that `dot` needs, if they are only visits to channels and constants.
std::optional<std::vector<Op*>> companions(const Op& anchor, Op& dot) {
  std::unordered_set<const Value*> wanted(dot.operands.begin(), dot.operands.end());
  std::vector<Op*> ops{&dot};
  for (auto position = std::prev(dot.position); position != anchor.position; --position) {
    Op& op = **position;
    if (stops_dots(op)) return std::nullopt;
    if (std::ranges::none_of(op.results, [&](const auto& result) { return wanted.contains(result.get()); }))
      continue;
    const bool is_view_of_tile =
        op.opcode == Opcode::Transpose && op.result()->type.kind == Type::Kind::Shared;
    if (op.opcode != Opcode::Get && op.opcode != Opcode::Splat && op.opcode != Opcode::Constant &&
        !is_view_of_tile)
      return std::nullopt;
    wanted.insert(op.operands.begin(), op.operands.end());
    ops.insert(ops.begin(), &op);
  }
  if (wanted.contains(anchor.result())) return std::nullopt;
  return ops;
}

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
      if (!is_wgmma(*op)) continue;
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
    return uses.size() == 1 && is_wgmma(*uses[0].op) && uses[0].operand == 2 && uses[0].op->parent == &block_;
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

}  // namespace

bool start_dots_early(Block& block, int warps, int budget) {
  if (block.parent->flag("skip") || register_pressure(block, warps) > budget) return false;
  std::vector<Op*> dots;
  for (const auto& op : block.ops)
    if (is_wgmma(*op)) dots.push_back(op.get());
  const Op* anchor = dots.front();
  bool moved = false;
  for (size_t i = 1; i < dots.size(); ++i) {
    const auto ops = companions(*anchor, *dots[i]);
    if (!ops) continue;
    for (Op* op : *ops) {
      Op& next = **std::next(anchor->position);
      if (op != &next) op->move_before(next);
      moved |= op != &next;
      anchor = op;
    }
  }
  return moved;
}

void delay_waits(Block& block) { Waiter(block).run(); }

}  // namespace tilewright
