// foreign.h: the steps for code that is not IR: libdevice functions and inline PTX.
#pragma once

#include "cpu/step.h"

namespace tilewright::cpu {

/// A function or an instruction that we do not know is Unsupported, by name.
Step extern_step(const Op& op, const Buffers& buffers);
Step asm_step(const Op& op, const Buffers& buffers);

}  // namespace tilewright::cpu
