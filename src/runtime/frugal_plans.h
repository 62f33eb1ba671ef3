// frugal_plans.h: chooses between a variant's first plan and its frugal one, by what ptxas makes of them.
#pragma once

#include <functional>

#include "runtime/ptxas_report.h"

namespace tilewright {

struct AssembledPlan {
  bool has_frugal_plan = false;
  PtxasReport report;
};

/// `assemble` compiles either. The frugal one is tried only if ptxas spills or serializes the first.
bool prefers_frugal_plan(const std::function<AssembledPlan(bool frugal)>& assemble);

}  // namespace tilewright
