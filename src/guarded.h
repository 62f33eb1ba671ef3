// guarded.h: how a pipeline runs a step.
#pragma once

#include "ir/fingerprint.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/deep_stack.h"

namespace tilewright {

/// Runs one step, and turns anything but the user's error into a report of our own bug.
inline void guarded(const char* name, const Kernel& kernel, const std::function<void()>& step) {
  try {
    const Fingerprint before = fingerprint_of(kernel);
    with_stack_for(before.ops, step);
    if (fingerprint_of(kernel) == before) return;  // Most steps find nothing to do.
    if (const auto fault = verify(kernel)) throw InternalError(fault->message);
  } catch (const std::logic_error& bug) {
    throw InternalError(cat("internal error in pass '", name, "': ", bug.what(), "\n", print(kernel)));
  }
}

}  // namespace tilewright
