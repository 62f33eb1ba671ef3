// emit.h: writes a scheduled kernel as CUDA C++.
#pragma once

#include "assign/allocate_shared.h"
#include "schedule/schedule.h"

namespace tilewright {

/// Gives the kernel's text, to follow device_prelude(). Fills in `launch` but for its guards, and with
/// expressions that still belong to `decisions.assumptions`.
std::string emit_cuda(const Kernel& kernel, const Schedule& schedule, const Layouts& layouts,
                      const SharedMemory& memory, Decisions& decisions, LaunchPlan& launch);

}  // namespace tilewright
