// roundings.h: how far the results of two correct compilations of one kernel may differ.
#pragma once

#include "ir/ir.h"

namespace tilewright {

struct Tolerance {
  double relative = 0;  ///< Of floats.
  int integers = 0;     ///< In units, since a float's last bit can change what it truncates to.
};

/// The coarsest rounding in the kernel decides: a last bit that differs can flip it.
Tolerance tolerance_of(const Kernel& kernel);

}  // namespace tilewright
