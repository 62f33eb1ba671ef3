// windows.h: block pointers and tensor descriptors, as scalars and tensors of pointers.
#pragma once

#include "ir/builder.h"
#include "triton/generic.h"

namespace tilewright::ttir {

/// The scalars that stand for a block pointer or a descriptor. Axes are in Triton's order.
struct Window {
  Value* base = nullptr;
  Value* pads_with_nan = nullptr;  ///< Only a descriptor has it.
  Values sizes;                    ///< i64 for a block pointer, i32 for a descriptor.
  Values strides;  ///< i64, in elements. A descriptor's last is 1, and is not among its parts.
  Values starts;   ///< i32. Only a block pointer has them.

  static std::vector<Type> part_types(const generic::Type& type);
  /// `parts` must have those types.
  static Window of(const generic::Type& type, const Values& parts);
  Values parts() const;
};

struct Access {
  Value* pointers;
  Value* mask;
};

/// The i64 indices `start`, `start` + 1, and so on.
Value* index_range(Builder& builder, Value* start, int64_t count);

/// The elements of `window` at the product of `indices`, which has one i64 vector for each axis. The mask
/// holds where the indices along `checked_axes` are inside the window.
Access access_window(Builder& builder, const Window& window, const Values& indices,
                     const std::vector<int64_t>& checked_axes);

}  // namespace tilewright::ttir
