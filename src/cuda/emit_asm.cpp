// Inline PTX.
#include "cuda/emitter.h"

namespace tilewright {

void emit_asm(Emitter&, const Op& op) {
  throw Unsupported(op.location, "the native backend cannot compile 'tt.elementwise_inline_asm'");
}

}  // namespace tilewright
