#include "cuda/prelude.h"

namespace tilewright {

std::string device_prelude() {
  return
#include "embedded/device/types.h.inc"
      "\n#ifndef TILEWRIGHT_SIM\n"
#include "embedded/device/threads.h.inc"
      "\n"
#include "embedded/device/memory.h.inc"
      "\n"
#include "embedded/device/atomics.h.inc"
      "\n"
#include "embedded/device/copies.h.inc"
      "\n"
#include "embedded/device/matrices.h.inc"
      "\n"
#include "embedded/device/numbers.h.inc"
      "#endif  // TILEWRIGHT_SIM\n\n"
#include "embedded/device/portable.h.inc"
      "\n";
}

}  // namespace tilewright
