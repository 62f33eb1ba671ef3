// verify_op.h: the verifier's rules for single ops.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// What is wrong with the types and attributes of `op`, if anything. The structure must be sound already:
/// counts as ops.def gives them, valid types, and a terminator in every region.
std::optional<std::string> verify_op(const Op& op);

}  // namespace tilewright
