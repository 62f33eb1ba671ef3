// verify.h: checks that a kernel is well formed.
#pragma once

#include "ir/ir.h"

namespace tilewright {

struct Violation {
  const Op* op = nullptr;  ///< Null if the fault is in the kernel's signature.
  std::string message;
};

/// The first fault in structure, dominance, types or attributes. The caller knows whose fault it is.
std::optional<Violation> verify(const Kernel& kernel);

/// The first op that is past the limit on ops or on nesting. They bind what users give, not what passes make.
std::optional<Violation> exceeds_limits(const Kernel& kernel);

}  // namespace tilewright
