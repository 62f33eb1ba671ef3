// views.h: recognizes a load or store of a tensor of pointers as a box in a strided array.
#pragma once

#include "analysis/index_forms.h"
#include "analysis/uses.h"
#include "support/remark.h"

namespace tilewright {

struct ViewAxis {
  Polynomial stride;  ///< In elements; the same throughout a launch.
  Polynomial start;   ///< Of the box.
  std::vector<Polynomial>
      bounds;                   ///< Indices exist below the least of these, all the same throughout a launch.
  bool masks_negative = false;  ///< Otherwise the access is a view only while start >= 0.
  int tile_axis = -1;           ///< -1 for an axis such as a batch, along which the box is one element.
  int64_t size = 1;             ///< Of the box.
};

struct View {
  Value* base = nullptr;       ///< A parameter.
  Polynomial offset;           ///< The same throughout a launch.
  std::vector<ViewAxis> axes;  ///< The first has stride 1.
  /// What must hold for the view to mean what the pointers did, besides the sign of the starts.
  std::vector<Fit> fits;
  /// Like `fits`, but needed only for elements that exist in the view.
  std::vector<Fit> address_fits;
};

/// `access` is a load or a store.
OrDeclined<View> find_view(const Op& access, IndexForms& forms, const Uses& uses);

}  // namespace tilewright
