// options.h: what the user may say about how a kernel is compiled for a GPU.
#pragma once

#include <optional>
#include <set>
#include <string>

namespace tilewright {

struct NativeOptions {
  int sm = 90;
  int num_warps = 4;
  int num_stages = 3;
  bool cooperative = false;  ///< Programs may wait for each other in ways that the IR does not show.
  bool line_info = true;

  /// Assumptions whose guards failed. Each set selects one variant.
  std::set<std::string> denied;

  /// Unset, the planner decides. False forbids the technique; true makes declining it an error.
  std::optional<bool> specialize;
  std::optional<bool> tma;
  std::optional<bool> persistent;
  std::optional<bool> multicast;
  std::optional<bool> defer_store;
};

}  // namespace tilewright
