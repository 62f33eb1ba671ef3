// foreign.h: the steps for code that is not IR. What we do not know of it is Unsupported, by name.
#pragma once

#include "cpu/bounds.h"

namespace tilewright::cpu {

/// Calls a function of libdevice on each element.
Step extern_step(const Op& op, const Buffers& buffers);

/// Interprets inline PTX for each pack of elements, in order.
Step asm_step(const Op& op, const Buffers& buffers);

}  // namespace tilewright::cpu
