// stand_ins.h: which compiled variant serves a launch whose own is not compiled yet.
//
// All variants of a kernel give the same bits, so any will do whose guards hold. A guard that only selects a
// faster variant need not.
#pragma once

#include <unordered_set>

#include "launch/launch_plan.h"

namespace tilewright {

/// The key of the variant without guards.
inline constexpr const char* kGeneralVariant = "all";

/// `launch` must have the storages that the plan reads.
bool can_run(const LaunchPlan& plan, const Launch& launch);

/// Whether it could still run if any one size were another that Triton specializes alike.
bool can_run_nearby_shapes(const LaunchPlan& plan, Launch launch);

/// How unlike two variants are, by their keys. Any two new tilings are nearer than one and the user's own.
std::pair<size_t, size_t> distance_between(const std::string& wanted, const std::string& other);

/// The shapes that have had a stand-in. One that never returns does not repay a compilation.
class SeenShapes {
 public:
  /// Notes the grid, and the integers that `plan` reads. True if they have been seen before.
  bool note(const LaunchPlan& plan, const Launch& launch);

 private:
  std::unordered_set<size_t> hashes_;
};

}  // namespace tilewright
