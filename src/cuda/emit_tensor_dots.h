// emit_tensor_dots.h: dots on tcgen05, and the tensor memory that holds their sums.
#pragma once

#include "cuda/emitter.h"

namespace tilewright {

/// Comes before a barrier of the whole block, and writes nothing if it has no tensor memory. The first
/// computing warp allocates it, and passes the test `is_first`.
void allocate_tensor_memory(Emitter& e, const Block& body, const std::string& is_first);
/// These two go around the code of a role, or of a kernel without roles.
void open_tensor_memory(Emitter& e, const Block& code);
void close_tensor_memory(Emitter& e, const Block& code);

void emit_tensor_dot(Emitter& e, const Op& dot);
void emit_tensor_dot_wait(Emitter& e, const Op& wait);
void emit_issue(Emitter& e, const Op& issue);
void emit_tensor_write(Emitter& e, const Op& write);
void emit_from_accumulator(Emitter& e, const Op& op);

}  // namespace tilewright
