// advice.h: what a kernel's author could change, and what each change would gain.
//
// The compiler may not round otherwise, pad a tensor or skip an iteration whose data could be NaN. So each
// analysis here finds such a change, makes it on a copy of the IR or of the launch, and has that compiled and
// priced as the original was. What does not gain is not mentioned.
#pragma once

#include "report/forecast.h"
#include "schedule/options.h"

namespace tilewright {

struct Advice {
  Location location;
  std::string kind;  ///< docs/explain.md lists them.
  std::string text;
  double gain = 1;  ///< The predicted time before, over that after.
};

struct Verdict {
  Forecast forecast;
  std::vector<Advice> advice;  ///< The largest gain first.
};

using PlanLaunch = std::function<PlannedLaunch(const Kernel&, const NativeOptions&, const Launch&)>;

/// `kernel` is prepared, and `launch` is the user's. Unless it `advises`, it only forecasts.
Verdict judge_launch(const Kernel& kernel, const NativeOptions& options, const Launch& launch,
                     const LaunchData& data, const PlanLaunch& plan, bool advises);

}  // namespace tilewright
