// verify_attributes.h: checks an op's attributes against attributes.def.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Says which attribute is unknown, belongs to another op or is of the wrong kind, if any.
std::optional<std::string> verify_attributes(const Op& op);

}  // namespace tilewright
