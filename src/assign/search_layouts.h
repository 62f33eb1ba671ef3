// search_layouts.h: tries other layouts for the shapes on which the wishes waste most, and keeps the
// cheapest.
#pragma once

#include "assign/layout_prices.h"

namespace tilewright {

/// By squeezed shape: the layout in which all tensors of that shape are computed, unless a dot decides it. An
/// access may still take its own, and pay for a conversion.
using PinnedLayouts = std::map<Shape, LinearLayout>;

/// `ops` are all of the kernel's, and `warps` run them. Its effort is bounded, and does not depend on timing.
LayoutChoices search_layouts(const std::vector<Op*>& ops, int warps, const Alignment& alignment,
                             const LayoutPricer& pricer,
                             const std::function<LayoutChoices(const PinnedLayouts&)>& choose);

}  // namespace tilewright
