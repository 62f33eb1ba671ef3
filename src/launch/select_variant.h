// select_variant.h: finds the variant of a kernel whose guards hold for a launch.
//
// A variant's key is the assumptions that it was denied, in order and joined by commas. The search starts at
// the empty key, and each failed guard adds to it. If the search is eager, one failed guard denies all of
// that variant's assumptions, so that the variants form a chain that can be compiled in advance. A guard that
// selects starts a chain of its own.
#pragma once

#include <set>

#include "launch/check_plan.h"
#include "launch/gpu_function.h"

namespace tilewright {

/// A launch for which a variant's guards hold. It points into itself, so it stays where it is made.
struct ReadyLaunch {
  Launch launch;
  std::string key;
  std::vector<const Guard*> failed;  ///< On the way to that variant.
  std::vector<Interval> values;      ///< Of its plan's expressions.
  std::vector<TensorMapFields> tensor_maps;
  std::optional<Launch> retiled;
  GpuLaunch on_gpu;

  /// The grid and the arguments that the kernel gets.
  const Launch& actual() const { return retiled ? *retiled : launch; }
};

/// Gives the plan of the variant with this key, if it is known, and fills in the storages that its guards
/// read.
using FindVariant = std::function<const LaunchPlan*(const std::string& key, Launch& launch)>;

/// The assumptions that a key denies.
std::set<std::string> denied_by(const std::string& key);

/// Fills in `ready` up to its values. The variant that `find` gave last is the one. False if `find` gave
/// none.
bool select_variant(const FindVariant& find, bool eager, ReadyLaunch& ready);

/// Fills in the rest, but for `on_gpu`.
void apply_plan(const LaunchPlan& plan, ReadyLaunch& ready);

/// The keys that an eager search can try straight after the variant with this key and plan.
std::vector<std::string> eager_successors(const std::string& key, const LaunchPlan& plan);

}  // namespace tilewright
