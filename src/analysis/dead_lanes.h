// dead_lanes.h: proves that the lanes which `% M` or a clamp redirects never affect memory.
#pragma once

#include "analysis/index_forms.h"
#include "analysis/uses.h"

namespace tilewright {

/// Follows the elements of `tile` at wrap.start + lane >= wrap.limit to every place that they may reach.
/// If each is a store whose mask turns those lanes off, gives the conditions under which it does.
std::optional<std::vector<Fit>> wrapped_lanes_are_dead(const Value& tile, const Wrap& wrap, const Uses& uses,
                                                       IndexForms& forms);

/// The condition of `mask` that turns off exactly those lanes, taken along `axis`; or null.
const Form* condition_hiding(const Wrap& wrap, int axis, const MaskForm& mask, IndexForms& forms);

}  // namespace tilewright
