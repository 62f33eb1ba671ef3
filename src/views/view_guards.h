// view_guards.h: the checks under which a view is exact, and TMA can move its boxes.
#pragma once

#include "analysis/alignment.h"
#include "analysis/assumptions.h"
#include "views/views.h"

namespace tilewright {

/// The extent given to an axis that has no bound. Guards keep boxes inside it.
constexpr int64_t kUnboundedExtent = int64_t{1} << 30;

/// A condition that depends on what the kernel loads.
struct KernelTest {
  Fit fit;
  /// The lanes and the trip counter that it covers all at once. Each has a coefficient that fits 32 bits and
  /// is the same throughout the launch.
  std::vector<int> swept;
};

struct ViewConditions {
  std::vector<Guard> guards;
  std::vector<KernelTest> tests;  ///< A fixed view has none.
  /// Floating axes whose start may be negative. TMA can cut only one end off a box along them.
  std::vector<int> open_below;
  /// For a floating view, the parameter that gives its tensor map an address. A box that lies wholly outside
  /// a map seems to fault unless there is memory at that address.
  Value* anchor = nullptr;
};

/// Declines if a condition is false already, or if neither the host nor the kernel can check it.
OrDeclined<ViewConditions> conditions_for(const View& view, const Op& access, const std::string& assumption,
                                          IndexForms& forms, const Alignment& alignment,
                                          Assumptions& assumptions);

}  // namespace tilewright
