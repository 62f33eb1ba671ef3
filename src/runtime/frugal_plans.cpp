#include "runtime/frugal_plans.h"

#include <algorithm>

namespace tilewright {
namespace {

/// A serialized wgmma is worse than any spill.
std::pair<bool, int> harm_in(const PtxasReport& report) {
  const auto serializes = [](const std::string& remark) {
    return remark.find("serialized") != std::string::npos;
  };
  return {std::ranges::any_of(report.remarks, serializes), report.spill_store_bytes};
}

}  // namespace

bool prefers_frugal_plan(const std::function<AssembledPlan(bool frugal)>& assemble) {
  const AssembledPlan first = assemble(false);
  const auto harm = harm_in(first.report);
  return first.has_frugal_plan && harm != harm_in({}) && harm_in(assemble(true).report) < harm;
}

}  // namespace tilewright
