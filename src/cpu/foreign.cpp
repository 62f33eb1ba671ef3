#include "cpu/foreign.h"

namespace tilewright::cpu {

Step extern_step(const Op& op, const Buffers& /*buffers*/) {
  throw Unsupported(op.location, cat("the CPU has no version of '", op.text("symbol"), "'"));
}

Step asm_step(const Op& op, const Buffers& /*buffers*/) {
  throw Unsupported(op.location, "the CPU cannot run inline PTX");
}

}  // namespace tilewright::cpu
