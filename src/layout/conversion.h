// conversion.h: how a tile passes through shared memory from one layout to another.
#pragma once

#include "layout/linear_layout.h"

namespace tilewright {

struct Conversion {
  int vector = 1;     ///< Elements that each thread writes, and reads, at once.
  BitMap from_order;  ///< Renumbers the registers of each side so that a vector's are consecutive.
  BitMap to_order;
  /// From an element's number to `round * buffer_bytes + offset`. Neither side has bank conflicts.
  BitMap offsets;
  int buffer_bytes = 0;
  int rounds = 1;  ///< A large tile uses the buffer several times.
};

Conversion plan_conversion(const LinearLayout& from, const LinearLayout& to, int element_bytes);

}  // namespace tilewright
