// test_signs.h: for a kernel that no host will guard, tests in the kernel what assume_unsigned would assume.
//
//   x = load p + i % n        becomes       if least i >= 0 and n >= 0 { x = load p + i %u n; ... }
//   ...                                     else { x = load p + i % n; ... }
//
// Only an unsigned remainder or quotient keeps neighbours together, so only it lets the access move vectors.
#pragma once

#include "ir/ir.h"
#include "support/remark.h"

namespace tilewright {

/// Declines a kernel whose dots are fed through such an op, because roles and rings cannot have two versions.
std::optional<Declined> test_signs(Kernel& kernel);

}  // namespace tilewright
