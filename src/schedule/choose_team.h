// choose_team.h: how many warps run a program, whether a producer feeds them, and which unit does each dot.
#pragma once

#include "schedule/decisions.h"
#include "schedule/tensor_cores.h"

namespace tilewright {

struct DotUnit {
  OpId dot{};
  Unit unit = Unit::Fma;
  bool whole_rows = false;  ///< Warps split its rows before its columns.
};

struct Team {
  int warps = 4;            ///< Those that compute. Their layouts partition each tile among them.
  bool roles = false;       ///< A further warpgroup only fetches.
  int blocks_per_sm = 0;    ///< Without roles, what registers must leave room for; 0 leaves it to ptxas.
  bool transforms = false;  ///< These three are further roles.
  bool epilogue = false;
  bool issuer = false;
  bool issues_all = false;  ///< These two are further work for the issuer.
  bool pair = false;
  bool prefetches_epilogue = false;
  std::vector<DotUnit> units;
  /// With roles, the ops that the producer does not pass: draws from the kernel's own counter, and stores
  /// that may change what it reads.
  std::vector<OpId> tickets;
  std::vector<OpId> awaited;
};

Team choose_team(const Kernel& kernel, Decisions& decisions);

/// Whether `op` loads a tile after a dot with results of that shape, as it would a residual.
bool is_epilogue_tile(const Op* op);

/// How many registers each computing thread can have without costing residency that the plan counts on.
int register_budget(const Team& team);

}  // namespace tilewright
