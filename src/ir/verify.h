// verify.h: checks that a kernel is well formed.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// The most elements that a tile may have. Triton's own limit is 2^20.
constexpr int64_t kMaxElements = int64_t{1} << 24;

struct Violation {
  const Op* op = nullptr;  ///< Null if the fault is in the kernel's signature.
  std::string message;
};

/// The first fault in structure, dominance, types or attributes. The caller knows whose fault it is.
std::optional<Violation> verify(const Kernel& kernel);

}  // namespace tilewright
