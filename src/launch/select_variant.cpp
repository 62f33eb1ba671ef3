#include "launch/select_variant.h"

#include <algorithm>

#include "support/error.h"

namespace tilewright {
namespace {

std::string key_after(const std::string& key, const LaunchPlan& plan, std::span<const Guard* const> failed,
                      bool eager) {
  std::set<std::string> denied = denied_by(key);
  for (const Guard* guard : failed) denied.insert(guard->assumption);
  if (eager && !failed.back()->selects)
    for (const Guard& guard : plan.guards)
      if (!guard.selects) denied.insert(guard.assumption);
  std::string next;
  for (const std::string& assumption : denied) next.append(next.empty() ? "" : ",").append(assumption);
  internal_check(next != key, plan.entry, " still assumes ", failed.back()->assumption, ", which was denied");
  return next;
}

}  // namespace

std::set<std::string> denied_by(const std::string& key) {
  std::set<std::string> denied;
  std::istringstream parts(key);
  for (std::string assumption; std::getline(parts, assumption, ',');) denied.insert(assumption);
  return denied;
}

bool select_variant(const FindVariant& find, bool eager, ReadyLaunch& ready) {
  ready.key.clear();
  ready.failed.clear();
  while (const LaunchPlan* plan = find(ready.key, ready.launch)) {
    ready.values = evaluate(plan->exprs, ready.launch);
    const std::vector<const Guard*> failed = failed_guards(*plan, ready.values, ready.launch);
    if (failed.empty()) return true;
    ready.failed.insert(ready.failed.end(), failed.begin(), failed.end());
    ready.key = key_after(ready.key, *plan, failed, eager);
  }
  return false;
}

void apply_plan(const LaunchPlan& plan, ReadyLaunch& ready) {
  ready.retiled = retiled_launch(plan, ready.values, ready.launch);
  if (ready.actual().grid[0] > plan.most_programs)
    throw UserError(cat(plan.entry, ": a grid of ", ready.launch.grid[0],
                        " programs along x is more than Tile IR allows (", plan.most_programs,
                        "). Split the launch, or use the native backend"));
  ready.tensor_maps = evaluate_tensor_maps(plan, ready.values);
}

std::vector<std::string> eager_successors(const std::string& key, const LaunchPlan& plan) {
  std::vector<std::string> keys;
  for (const Guard& guard : plan.guards) {
    keys.push_back(key_after(key, plan, std::array{&guard}, true));
    if (!guard.selects) break;  // All of the others lead to the same variant.
  }
  return keys;
}

}  // namespace tilewright
