// options.h: what the user may say about how a kernel is compiled for a GPU.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "target/rates.h"
#include "target/target.h"

namespace tilewright {

struct NativeOptions {
  int sm = 90;
  int num_warps = 4;
  int num_stages = 3;
  int max_registers = 0;     ///< For each thread, if not 0.
  bool cooperative = false;  ///< Programs may wait for each other in ways that the IR does not show.
  bool line_info = true;
  bool fuse = true;   ///< Triton's enable_fp_fusion, for a kernel that is not yet prepared.
  bool flush = true;  ///< Triton's enable_reflect_ftz: libdevice's functions flush subnormal f32.
  /// Do without whatever buys speed with registers, unless it is forced: ptxas spilled the first plan.
  bool frugal = false;

  Rates rates;  ///< Only calibration changes them.

  /// Assumptions whose guards failed. Each set selects one variant.
  std::set<std::string> denied;

  /// Unset, the planner decides. False forbids the technique; true makes declining it an error.
#define TW_TECHNIQUE(constant, name, ...) std::optional<bool> name;
#include "schedule/techniques.def"
#undef TW_TECHNIQUE

  Target target() const { return target_of(sm); }
};

}  // namespace tilewright
