// search_layouts.h: tries other layouts for the shapes on which the wishes waste most, and keeps the
// cheapest.
#pragma once

#include "assign/layout_prices.h"

namespace tilewright {

/// The layout in which all tensors of one shape are computed, unless a dot decides it.
struct PinnedLayout {
  LinearLayout layout;
  bool binds_accesses = false;  ///< Otherwise an access may take its own, and pay for a conversion.

  bool operator==(const PinnedLayout&) const = default;
};
/// By squeezed shape.
using PinnedLayouts = std::map<Shape, PinnedLayout>;

/// `ops` are all of the kernel's, and `warps` run them. Its effort is bounded, and does not depend on timing.
LayoutChoices search_layouts(const std::vector<Op*>& ops, int warps, const Alignment& alignment,
                             const LayoutPricer& pricer,
                             const std::function<LayoutChoices(const PinnedLayouts&)>& choose);

}  // namespace tilewright
