// emit_tensor_dots.h: dots on tcgen05, and the tensor memory of the role that has them.
#pragma once

#include "cuda/emitter.h"

namespace tilewright {

/// These two go around the code of a role, or of a kernel without roles. They write nothing if it has no such
/// dot.
void open_tensor_memory(Emitter& e, const Block& code);
void close_tensor_memory(Emitter& e, const Block& code);

void emit_tensor_dot(Emitter& e, const Op& dot);
void emit_tensor_dot_wait(Emitter& e, const Op& wait);

}  // namespace tilewright
