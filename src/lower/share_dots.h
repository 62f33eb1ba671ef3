// share_dots.h: has each block of a pair fetch and hold only its half of the second factors.
#pragma once

#include "schedule/schedule.h"

namespace tilewright {

void share_dots(Kernel& kernel, const Schedule& schedule);

}  // namespace tilewright
