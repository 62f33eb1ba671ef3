// raise_views.h: turns loads and stores of tensors of pointers into accesses to views.
//
//   load (a + (rows % M)[:, None] * stride + ks[None, :]), ks < K, 0      becomes
//   load_view (make_view a, 0, 1, K, stride, M), first k, first row
//
// views/views.h finds the view and views/view_guards.h what it relies on. Each access is decided
// alone, under an assumption of its own, so that one odd stride costs only one operand its view.
#pragma once

#include "analysis/assumptions.h"
#include "support/remark.h"

namespace tilewright {

using AccessFilter = std::function<bool(const Op&)>;
using DeclinedAccesses = std::unordered_map<const Op*, Declined>;

/// Rewrites, in place, each load and store that `wanted` accepts, and gives the reasons for those of them
/// that it left alone. It leaves the old address arithmetic for remove_dead_code. A view that cannot be
/// fixed floats if it `may_float`, which needs tiles of two axes.
DeclinedAccesses raise_views(Kernel& kernel, const AccessFilter& wanted, Assumptions& assumptions,
                             bool may_float = false);

}  // namespace tilewright
