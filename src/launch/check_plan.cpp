#include "launch/check_plan.h"

#include <algorithm>
#include <set>

#include "support/error.h"

namespace tilewright {
namespace {

bool is_index(int64_t index, size_t count) { return index >= 0 && static_cast<size_t>(index) < count; }

bool is_valid(const HostExpr& expr, size_t position, const LaunchPlan& plan) {
  switch (expr.kind) {
    case HostExpr::Kind::Constant: return true;
    case HostExpr::Kind::Argument: return is_index(expr.number, plan.parameters.size());
    case HostExpr::Kind::GridSize: return is_index(expr.number, 3);
    case HostExpr::Kind::Upper: return is_index(expr.lhs, position);
    case HostExpr::Kind::Wrap: return is_index(expr.lhs, position) && is_index(expr.number - 1, 64);
    default: return is_index(expr.lhs, position) && is_index(expr.rhs, position);
  }
}

bool is_valid(const Guard& guard, const LaunchPlan& plan) {
  if (guard.assumption.empty() || guard.assumption.find_first_of(", ") != std::string::npos) return false;
  if (guard.kind == Guard::Kind::Disjoint)
    return is_index(guard.a, plan.parameters.size()) && is_index(guard.b, plan.parameters.size()) &&
           std::max(guard.expr, guard.other) < std::ssize(plan.exprs);
  return is_index(guard.expr, plan.exprs.size()) && (guard.kind != Guard::Kind::Multiple || guard.a > 0);
}

bool is_valid(const TensorMapRecipe& map, const LaunchPlan& plan) {
  const auto is_expr = [&](ExprId id) { return is_index(id, plan.exprs.size()); };
  const size_t rank = map.extents.size();
  return rank <= TensorMapFields{}.extents.size() && map.strides.size() + 1 == rank &&
         map.box.size() == rank && is_expr(map.address) && std::ranges::all_of(map.extents, is_expr) &&
         std::ranges::all_of(map.strides, is_expr);
}

bool are_disjoint(Storage a, Storage b) {
  return a.begin < a.end && b.begin < b.end && (a.end <= b.begin || b.end <= a.begin);
}

/// What the kernel can reach through `argument`, within its storage if that is known.
Storage reached(const Argument& argument, std::span<const Interval> values, ExprId offsets) {
  if (offsets < 0 || !values[offsets].bounded) return argument.storage;
  const Storage limits = argument.storage.end == 0 ? Storage{0, UINT64_MAX} : argument.storage;
  const auto within = [&](__int128 offset) {
    return static_cast<uint64_t>(std::clamp<__int128>(argument.bits + offset, limits.begin, limits.end));
  };
  return {within(values[offsets].low), within(__int128{values[offsets].high} + 1)};
}

int64_t single_value(const LaunchPlan& plan, std::span<const Interval> values, ExprId id) {
  internal_check(values[id].is_single(), "the guards of ", plan.entry, " hold, yet host expression ", id,
                 " is not one value");
  return values[id].low;
}

}  // namespace

void verify(const LaunchPlan& plan) {
  internal_check(plan.threads > 0 && plan.cluster > 0 && plan.shared_bytes >= 0, "the launch plan of ",
                 plan.entry, " has no valid block size");
  for (size_t i = 0; i < plan.exprs.size(); ++i)
    internal_check(is_valid(plan.exprs[i], i, plan), "host expression ", i, " of ", plan.entry,
                   " is malformed");
  for (const Guard& guard : plan.guards)
    internal_check(is_valid(guard, plan), "the guard '", guard.assumption, "' of ", plan.entry,
                   " is malformed");
  for (const TensorMapRecipe& map : plan.tensor_maps)
    internal_check(is_valid(map, plan), "a tensor map of ", plan.entry, " is malformed");
  const auto is_expr = [&](ExprId id) { return is_index(id, plan.exprs.size()); };
  internal_check((plan.grid.size() == 3 || (plan.grid.empty() && plan.added_arguments.empty())) &&
                     std::ranges::all_of(plan.grid, is_expr) &&
                     std::ranges::all_of(plan.added_arguments, is_expr),
                 "the grid of ", plan.entry, " is malformed");
  const std::vector<size_t> of_pointers = pointer_dependents_of(plan).guards;
  internal_check(std::ranges::is_partitioned(plan.guards, &Guard::selects) &&
                     (of_pointers.empty() || !plan.guards[of_pointers[0]].selects),
                 "a guard of ", plan.entry, " that selects comes late or depends on a pointer");
}

bool holds(const Guard& guard, std::span<const Interval> values, const Launch& launch) {
  if (guard.kind == Guard::Kind::Disjoint) {
    const Argument &a = launch.arguments[guard.a], &b = launch.arguments[guard.b];
    return are_disjoint(a.storage, b.storage) ||
           are_disjoint(reached(a, values, guard.expr), reached(b, values, guard.other));
  }
  const Interval& value = values[guard.expr];
  if (guard.kind == Guard::Kind::Multiple) return value.is_single() && value.low % guard.a == 0;
  return value.bounded && guard.a <= value.low && value.high <= guard.b;
}

std::vector<const Guard*> failed_guards(const LaunchPlan& plan, std::span<const Interval> values,
                                        const Launch& launch) {
  std::vector<const Guard*> failed;
  for (const Guard& guard : plan.guards) {
    if (holds(guard, values, launch)) continue;
    failed.push_back(&guard);
    if (guard.selects) break;
  }
  return failed;
}

std::vector<size_t> arguments_needing_storage(const LaunchPlan& plan) {
  std::set<size_t> found;
  for (const Guard& guard : plan.guards)
    if (guard.kind == Guard::Kind::Disjoint)
      found.insert({static_cast<size_t>(guard.a), static_cast<size_t>(guard.b)});
  return {found.begin(), found.end()};
}

PointerDependents pointer_dependents_of(const LaunchPlan& plan) {
  PointerDependents found;
  for (size_t i = 0; i < plan.parameters.size(); ++i)
    if (plan.parameters[i] != "ptr") found.scalars.push_back(i);
  const auto depends = [&](ExprId id) { return std::ranges::binary_search(found.exprs, id); };
  for (size_t id = 0; id < plan.exprs.size(); ++id) {
    const HostExpr& expr = plan.exprs[id];
    const bool is_pointer = expr.kind == HostExpr::Kind::Argument && plan.parameters[expr.number] == "ptr";
    if (is_pointer || depends(expr.lhs) || depends(expr.rhs)) found.exprs.push_back(static_cast<ExprId>(id));
  }
  for (size_t i = 0; i < plan.guards.size(); ++i)
    if (plan.guards[i].kind == Guard::Kind::Disjoint || depends(plan.guards[i].expr))
      found.guards.push_back(i);
  return found;
}

std::optional<Launch> retiled_launch(const LaunchPlan& plan, std::span<const Interval> values,
                                     const Launch& launch) {
  if (plan.grid.empty()) return std::nullopt;
  Launch retiled{{}, {}, launch.poll};
  for (size_t axis = 0; axis < plan.grid.size(); ++axis)
    retiled.grid[axis] = single_value(plan, values, plan.grid[axis]);
  retiled.arguments.reserve(launch.arguments.size() + plan.added_arguments.size());
  retiled.arguments.assign(launch.arguments.begin(), launch.arguments.end());
  for (const ExprId id : plan.added_arguments)
    retiled.arguments.push_back({static_cast<uint64_t>(single_value(plan, values, id))});
  return retiled;
}

std::vector<TensorMapFields> evaluate_tensor_maps(const LaunchPlan& plan, std::span<const Interval> values) {
  const auto value_of = [&](ExprId id) { return static_cast<uint64_t>(single_value(plan, values, id)); };
  std::vector<TensorMapFields> maps;
  maps.reserve(plan.tensor_maps.size());
  for (const TensorMapRecipe& recipe : plan.tensor_maps) {
    TensorMapFields& map = maps.emplace_back();
    map.address = value_of(recipe.address);
    map.element_bytes = recipe.element_bytes;
    map.rank = static_cast<int>(recipe.extents.size());
    map.swizzle_bytes = recipe.swizzle_bytes;
    std::ranges::transform(recipe.extents, map.extents.begin(), value_of);
    std::ranges::transform(recipe.strides, map.strides.begin(), value_of);
    std::ranges::copy(recipe.box, map.box.begin());
  }
  return maps;
}

}  // namespace tilewright
