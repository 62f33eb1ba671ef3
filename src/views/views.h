// views.h: recognizes a load or store of a tensor of pointers as a box in a strided array.
//
// A fixed view is one array for the whole launch, which the host can describe. A floating view has only its
// strides fixed. The kernel works out where each box lies and how much of it exists, as it must for an
// expert's weights or a sequence's rows. rewrite_access.h shows how one tensor map serves all such boxes.
// A built view is one array for a whole loop, and the kernel writes a tensor map for it.
#pragma once

#include "analysis/index_forms.h"
#include "analysis/uses.h"
#include "support/remark.h"

namespace tilewright {

struct ViewAxis {
  Polynomial stride;               ///< In elements; the same throughout a launch, unless the view is built.
  Polynomial start;                ///< Of the box.
  std::vector<Polynomial> bounds;  ///< Indices exist below the least of these.
  bool masks_negative = false;     ///< Otherwise the access is a view only while start >= 0.
  int tile_axis = -1;              ///< -1 for an axis such as a batch, along which the box is one element.
  int64_t size = 1;                ///< Of the box.
  /// Its start and bounds only tell which lanes exist, and the view's offset is that of lane 0. Otherwise the
  /// bounds are as steady as the stride.
  bool floats = false;
};

struct View {
  Value* base = nullptr;       ///< A parameter, if the view is fixed.
  Polynomial offset;           ///< The same throughout a launch, if the view is fixed.
  std::vector<ViewAxis> axes;  ///< The first has stride 1.
  /// What must hold for the view to mean what the pointers did, besides the sign of the starts.
  std::vector<Fit> fits;
  /// Like `fits`, but needed only for elements that exist in the view.
  std::vector<Fit> address_fits;
  bool floats = false;
  bool is_built = false;

  bool is_fixed() const { return !floats && !is_built; }
};

/// For each product of unknowns that vary within a launch, its factor in `value`, which does not.
std::map<Polynomial::Monomial, Polynomial> by_varying_part(const Polynomial& value, const IndexForms& forms);

/// `access` is a load or a store.
OrDeclined<View> find_view(const Op& access, IndexForms& forms, const Uses& uses);
/// Likewise, for a tile of two axes. An axis stays fixed if `host` can bound its start.
OrDeclined<View> find_floating_view(const Op& access, IndexForms& forms, const Uses& uses, Assumptions& host);
/// Likewise, for a load in a loop whose mask bounds both of its axes at both ends, as a descriptor's does.
/// Nothing for any other access.
std::optional<OrDeclined<View>> find_built_view(const Op& access, IndexForms& forms, const Uses& uses);

}  // namespace tilewright
