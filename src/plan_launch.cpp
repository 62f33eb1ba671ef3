#include "plan_launch.h"

#include "grid/retile.h"
#include "ir/builder.h"
#include "launch/check_plan.h"
#include "search.h"

namespace tilewright {
namespace {

struct ScheduledVariant {
  LaunchPlan launch;
  std::vector<Remark> remarks;
  PlannedLaunch planned;
};

ScheduledVariant schedule_variant(const Kernel& tiled, const NativeOptions& options) {
  Compilation c = schedule(tiled, options);
  ScheduledVariant variant;
  variant.launch.parameters.resize(tiled.body->arguments.size());
  c.decisions.assumptions.finish(variant.launch);
  KernelWork work = count_work(c.kernel, c.layouts, c.team.warps);
  variant.planned = {
      clone(tiled),    {}, std::move(c.kernel), std::move(c.schedule), std::move(c.memory), std::move(work),
      options.target()};
  return variant;
}

}  // namespace

PlannedLaunch plan_launch(const Kernel& kernel, const NativeOptions& options, const Launch& launch) {
  for (NativeOptions next = options;;) {
    ScheduledVariant variant =
        Retiling(kernel, next, {.copies_too_much = copies_too_much}).compile(schedule_variant);
    const std::vector<Interval> values = evaluate(variant.launch.exprs, launch);
    const std::vector<const Guard*> failed = failed_guards(variant.launch, values, launch);
    if (failed.empty()) {
      variant.planned.launch = retiled_launch(variant.launch, values, launch).value_or(launch);
      return std::move(variant.planned);
    }
    const size_t denied = next.denied.size();
    for (const Guard* guard : failed) next.denied.insert(guard->assumption);
    internal_check(next.denied.size() > denied, kernel.name, " still assumes ", failed[0]->assumption);
  }
}

}  // namespace tilewright
