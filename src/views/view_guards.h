// view_guards.h: the launch-time checks under which a view is exact, and TMA can move its boxes.
#pragma once

#include "analysis/alignment.h"
#include "analysis/assumptions.h"
#include "views/views.h"

namespace tilewright {

/// The extent given to an axis that has no bound. Guards keep boxes inside it.
constexpr int64_t kUnboundedExtent = int64_t{1} << 30;

/// Declines if a condition is false already, or depends on something that the host cannot bound.
OrDeclined<std::vector<Guard>> guards_for(const View& view, const Op& access, const std::string& assumption,
                                          IndexForms& forms, const Alignment& alignment,
                                          Assumptions& assumptions);

}  // namespace tilewright
