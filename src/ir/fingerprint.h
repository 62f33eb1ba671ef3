// fingerprint.h: tells whether a step has changed a kernel, in a fraction of the time that verifying takes.
#pragma once

#include "ir/ir.h"

namespace tilewright {

struct Fingerprint {
  size_t ops = 0;
  uint64_t hash = 0;
  bool operator==(const Fingerprint&) const = default;
};

/// Of the ops, their operands, types and attributes. It follows no operand, so one may dangle.
Fingerprint fingerprint_of(const Kernel& kernel);

}  // namespace tilewright
