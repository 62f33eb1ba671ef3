// plan_launch.h: schedules the variant that a launch would select, and emits nothing.
#pragma once

#include "report/forecast.h"
#include "schedule/options.h"

namespace tilewright {

PlannedLaunch plan_launch(const Kernel& kernel, const NativeOptions& options, const Launch& launch);

}  // namespace tilewright
