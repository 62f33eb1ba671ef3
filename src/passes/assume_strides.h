// assume_strides.h: lets the launch say along which axis a matrix lies, where both strides are arguments.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// Guards that the last axis has the smaller stride. The variant for a launch that fails takes the other
/// axis.
void assume_strides(Kernel& kernel, Assumptions& assumptions);

}  // namespace tilewright
