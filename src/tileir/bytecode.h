// bytecode.h: reads and writes the binary form of CUDA Tile IR.
#pragma once

#include "tileir/function.h"

namespace tilewright::tileir {

/// Reads the one kernel in a file of version 13.1 to 13.4. Bad input is a UserError with `file` and the
/// offset of the byte.
Function decode(std::string_view bytes, const std::string& file);

/// Writes version 13.`minor`, which is 2 or 3. The hints apply to the GPU `sm`.
std::string encode(const Function& function, int minor, int sm);

/// The message for a fault at a place in a file of bytecode.
inline std::string at_byte(const std::string& file, size_t offset, const std::string& what) {
  return cat(file, ": byte ", offset, ": ", what);
}

}  // namespace tilewright::tileir
