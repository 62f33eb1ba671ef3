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
  int max_registers = 0;     ///< For each thread, if not 0.
  bool cooperative = false;  ///< Programs may wait for each other in ways that the IR does not show.
  bool line_info = true;
  bool fuse = true;   ///< Triton's enable_fp_fusion, for a kernel that is not yet prepared.
  bool flush = true;  ///< Triton's enable_reflect_ftz: libdevice's functions flush subnormal f32.
  /// Do without whatever buys speed with registers, unless it is forced: ptxas spilled the first plan.
  bool frugal = false;

  /// Assumptions whose guards failed. Each set selects one variant.
  std::set<std::string> denied;

  /// Unset, the planner decides. False forbids the technique; true makes declining it an error.
  std::optional<bool> wgmma;
  std::optional<bool> specialize;
  std::optional<bool> tma;
  std::optional<bool> persistent;
  std::optional<bool> multicast;
  std::optional<bool> defer_store;
  std::optional<bool> rotate;
  std::optional<bool> overlap;
  std::optional<bool> ping_pong;
  std::optional<bool> resident;
  std::optional<bool> reorder;
  std::optional<bool> skip_masks;
  std::optional<bool> chunk;
  std::optional<bool> copiers;
  std::optional<bool> even_rounds;
  std::optional<bool> look_ahead;
};

/// The most shared memory that one block may have on that GPU.
constexpr int shared_memory_limit(int sm) {
  return (sm == 80 || sm == 87 ? 163 : sm >= 90 && sm < 120 ? 227 : 99) * 1024;
}

}  // namespace tilewright
