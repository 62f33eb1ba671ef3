#include "analysis/assumptions.h"

#include <algorithm>
#include <utility>

#include "analysis/slice.h"
#include "analysis/uses.h"
#include "support/deep_stack.h"

namespace tilewright {
namespace {

using Kind = HostExpr::Kind;

std::optional<Kind> arithmetic_of(Opcode opcode) {
  switch (opcode) {
    case Opcode::Add: return Kind::Add;
    case Opcode::Sub: return Kind::Sub;
    case Opcode::Mul: return Kind::Mul;
    case Opcode::DivS: return Kind::Div;
    case Opcode::RemS: return Kind::Rem;
    case Opcode::MinS: return Kind::Min;
    case Opcode::MaxS: return Kind::Max;
    default: return std::nullopt;
  }
}

/// An i1 is 0 or 1 to the host but 0 or -1 to signed ops, so it stays out of arithmetic.
bool is_number(const Type& type) { return type.is_integer() && type.scalar != Scalar::I1; }

/// Whether a branch around `a - b` is taken only if a >= b, as when one grid does two jobs.
bool is_known_nonnegative(const Op& difference) {
  for (const Op* inner = &difference; inner->enclosing() != nullptr; inner = inner->enclosing()) {
    const Op& branch = *inner->enclosing();
    if (branch.opcode != Opcode::If || !branch.operands[0]->is(Opcode::Cmp)) continue;
    const Op& test = *branch.operands[0]->op;
    const std::string& predicate = test.text("predicate");
    const bool first_is_greater = (predicate[1] == 'g') == (inner->parent == &branch.region(0));
    const Values ordered{test.operands[first_is_greater ? 0 : 1], test.operands[first_is_greater ? 1 : 0]};
    if (predicate[0] == 's' && ordered == difference.operands) return true;
  }
  return false;
}

void each_expr_of_maps(LaunchPlan& plan, const std::function<void(ExprId&)>& visit) {
  for (TensorMapRecipe& map : plan.tensor_maps) {
    visit(map.address);
    std::ranges::for_each(map.extents, visit);
    std::ranges::for_each(map.strides, visit);
  }
}

}  // namespace

bool LaunchConstants::contains(const Value& value) {
  if (!value.type.is_scalar() || !is_number(value.type)) return false;
  if (value.op == nullptr) return is_parameter(value);
  if (const auto found = known_.find(&value); found != known_.end()) return found->second;
  const Opcode opcode = value.op->opcode;
  if (opcode == Opcode::Constant || opcode == Opcode::NumPrograms) return true;
  if (!arithmetic_of(opcode) && opcode != Opcode::ExtS && opcode != Opcode::Trunc) return false;
  const bool all =
      std::ranges::all_of(value.op->operands, [&](const Value* operand) { return contains(*operand); });
  return known_[&value] = all;
}

void Assumptions::add(Guard guard) {
  internal_check(allows(guard.assumption), "relied on the denied assumption ", guard.assumption);
  if (checked_.emplace(guard.kind, guard.expr, guard.a, guard.b, guard.assumption).second)
    guards_.push_back(std::move(guard));
}

ExprId Assumptions::intern(const HostExpr& expr) {
  if (const auto found = bound_.find(expr); found != bound_.end()) return found->second;
  const auto [entry, added] = ids_.try_emplace(expr, static_cast<ExprId>(exprs_.size()));
  if (added) exprs_.push_back(expr);
  return entry->second;
}

ExprId Assumptions::combine(Kind kind, ExprId lhs, ExprId rhs) {
  if (kind == Kind::Add || kind == Kind::Mul) {
    const HostExpr identity{Kind::Constant, kind == Kind::Add ? 0 : 1};
    if (exprs_[lhs] == identity) return rhs;
    if (exprs_[rhs] == identity) return lhs;
  }
  return intern({kind, 0, lhs, rhs});
}

ExprId Assumptions::divide_up(ExprId dividend, int64_t divisor) {
  if (divisor == 1) return dividend;
  if (const auto known = as_constant(dividend)) return constant((*known + divisor - 1) / divisor);
  return combine(Kind::Div, combine(Kind::Add, dividend, constant(divisor - 1)), constant(divisor));
}

std::optional<int64_t> Assumptions::as_constant(ExprId id) const {
  return exprs_[id].kind == Kind::Constant ? std::optional(exprs_[id].number) : std::nullopt;
}

std::optional<ExprId> Assumptions::range_of(const Value& value) {
  Cache cache;
  return range_of(value, cache);
}

std::optional<ExprId> Assumptions::range_of(const Value& value, Cache& cache) {
  if (const auto found = cache.find(&value); found != cache.end()) return found->second;
  const std::optional<ExprId> range = compute_range(value, cache);
  return cache[&value] = range;
}

std::optional<ExprId> Assumptions::compute_range(const Value& value, Cache& cache) {
  if (is_parameter(value) && !value.type.is_float()) return intern({Kind::Argument, value.index});
  if (!is_number(value.type)) return std::nullopt;
  const Op& op = value.op != nullptr ? *value.op : *value.block->parent;
  const auto operand = [&](size_t i) {
    return is_number(op.operands[i]->type) ? range_of(*op.operands[i], cache) : std::nullopt;
  };
  const auto both = [&](Kind kind, std::optional<ExprId> lhs, std::optional<ExprId> rhs) {
    return lhs && rhs ? std::optional(combine(kind, *lhs, *rhs)) : std::nullopt;
  };
  const auto wrapped = [&](std::optional<ExprId> exact) {
    return exact ? std::optional(intern({Kind::Wrap, bits_of(value.type.scalar), *exact})) : std::nullopt;
  };

  if (value.op == nullptr) {
    if (op.opcode != Opcode::For || value.index != 0) return std::nullopt;
    return both(Kind::Span, operand(0), both(Kind::Sub, operand(1), constant(1)));
  }
  if (op.opcode == Opcode::Sub && is_known_nonnegative(op))
    return wrapped(both(Kind::Max, both(Kind::Sub, operand(0), operand(1)), constant(0)));
  if (const auto kind = arithmetic_of(op.opcode)) return wrapped(both(*kind, operand(0), operand(1)));
  if (op.flag("nonnegative"))
    return both(op.opcode == Opcode::DivU ? Kind::Div : Kind::Rem, operand(0), operand(1));
  switch (op.opcode) {
    case Opcode::Constant: return constant(op.integer("value"));
    case Opcode::NumPrograms: return grid_size(static_cast<int>(op.integer("axis")));
    case Opcode::ProgramId:
      return both(Kind::Span, constant(0),
                  both(Kind::Sub, grid_size(static_cast<int>(op.integer("axis"))), constant(1)));
    case Opcode::Iota:
      return both(Kind::Span, constant(op.integer("start")),
                  constant(op.integer("start") + value.type.elements() - 1));
    case Opcode::Splat:
    case Opcode::Broadcast:
    case Opcode::Reshape:
    case Opcode::Transpose:
    case Opcode::ExtS: return operand(0);
    case Opcode::Trunc: return wrapped(operand(0));
    case Opcode::Select: return both(Kind::Union, operand(1), operand(2));
    case Opcode::If: {
      const std::vector<Use> arms = sources_of(value);
      return both(Kind::Union, range_of(*value_of(arms[0]), cache), range_of(*value_of(arms[1]), cache));
    }
    case Opcode::And: {
      const auto mask = constant_integer(*op.operands[1]);
      return mask && *mask >= 0 ? both(Kind::Span, constant(0), constant(*mask)) : std::nullopt;
    }
    case Opcode::Shl:
    case Opcode::ShrS: {
      const auto shift = constant_integer(*op.operands[1]);
      if (!shift || *shift < 0 || *shift > 30) return std::nullopt;
      const int64_t factor = int64_t{1} << *shift;
      if (op.opcode == Opcode::Shl) return wrapped(both(Kind::Mul, operand(0), constant(factor)));
      // A shift rounds down where a division truncates, which differs only below zero.
      const auto lowered =
          both(Kind::Div, both(Kind::Sub, operand(0), constant(factor - 1)), constant(factor));
      return both(Kind::Union, lowered, both(Kind::Div, operand(0), constant(factor)));
    }
    default: return std::nullopt;
  }
}

void Assumptions::absorb(LaunchPlan& plan) {
  std::vector<ExprId> ours;
  const auto translate = [&](ExprId& id) { id = id < 0 ? id : ours[id]; };
  for (HostExpr expr : std::exchange(plan.exprs, {})) {
    translate(expr.lhs);
    translate(expr.rhs);
    ours.push_back(intern(expr));
  }
  for (Guard& guard : std::exchange(plan.guards, {})) {
    translate(guard.expr);
    add(std::move(guard));
  }
  each_expr_of_maps(plan, translate);
}

void Assumptions::finish(LaunchPlan& plan) {
  std::vector<ExprId> renumbered(exprs_.size(), -1);
  const std::function<void(ExprId&)> keep = [&](ExprId& id) {
    if (id < 0) return;
    if (renumbered[id] < 0) {
      HostExpr expr = exprs_[id];
      keep(expr.lhs);
      keep(expr.rhs);
      renumbered[id] = static_cast<ExprId>(plan.exprs.size());
      plan.exprs.push_back(expr);
    }
    id = renumbered[id];
  };
  plan.guards = std::move(guards_);
  std::stable_partition(plan.guards.begin(), plan.guards.end(),
                        [](const Guard& guard) { return guard.selects; });
  with_stack_for(exprs_.size(), [&] {
    for (Guard& guard : plan.guards) keep(guard.expr);
    each_expr_of_maps(plan, keep);
    std::ranges::for_each(plan.grid, keep);
    std::ranges::for_each(plan.added_arguments, keep);
  });
}

}  // namespace tilewright
