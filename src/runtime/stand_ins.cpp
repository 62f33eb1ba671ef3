#include "runtime/stand_ins.h"

#include <algorithm>

#include "launch/select_variant.h"

namespace tilewright {
namespace {

/// Triton specializes an integer by whether this divides it.
constexpr int64_t kSpecializedDivisor = 16;
constexpr size_t kMostSeenShapes = 1 << 14;

/// The integer arguments on which some guard or tensor map depends.
std::vector<size_t> sizes_of(const LaunchPlan& plan) {
  std::vector<size_t> sizes;
  for (const HostExpr& expr : plan.exprs)
    if (expr.kind == HostExpr::Kind::Argument && plan.parameters[expr.number] != "ptr")
      sizes.push_back(expr.number);
  return sizes;
}

/// Each assumption, and its kind: what stands before its first colon.
std::set<std::string> traits_of(const std::string& key) {
  std::set<std::string> traits;
  for (const std::string& assumption : denied_by(key))
    traits.insert({assumption, assumption.substr(0, assumption.find(':')) + ":"});
  return traits;
}

}  // namespace

bool can_run(const LaunchPlan& plan, const Launch& launch) {
  const std::vector<Interval> values = evaluate(plan.exprs, launch);
  return std::ranges::all_of(
      plan.guards, [&](const Guard& guard) { return guard.is_advice || holds(guard, values, launch); });
}

bool can_run_nearby_shapes(const LaunchPlan& plan, Launch launch) {
  return can_run(plan, launch) && std::ranges::all_of(sizes_of(plan), [&](size_t parameter) {
           uint64_t& bits = launch.arguments[parameter].bits;
           const auto size = static_cast<int64_t>(bits);
           if (size <= kSpecializedDivisor) return true;
           bits = size % kSpecializedDivisor == 0 ? size - kSpecializedDivisor : size | 1;
           const bool runs = can_run(plan, launch);
           bits = size;
           return runs;
         });
}

std::pair<size_t, size_t> distance_between(const std::string& wanted, const std::string& other) {
  const std::set<std::string> ours = traits_of(wanted), theirs = traits_of(other);
  const size_t shared =
      std::ranges::count_if(ours, [&](const std::string& trait) { return theirs.contains(trait); });
  return {ours.size() - shared, other == kGeneralVariant ? SIZE_MAX : theirs.size() - shared};
}

bool SeenShapes::note(const LaunchPlan& plan, const Launch& launch) {
  std::vector<int64_t> shape(launch.grid.begin(), launch.grid.end());
  for (const size_t parameter : sizes_of(plan))
    shape.push_back(static_cast<int64_t>(launch.arguments[parameter].bits));
  if (hashes_.size() == kMostSeenShapes) hashes_.clear();
  const std::string_view bytes(reinterpret_cast<const char*>(shape.data()), shape.size() * sizeof(int64_t));
  return !hashes_.insert(std::hash<std::string_view>{}(bytes)).second;
}

}  // namespace tilewright
