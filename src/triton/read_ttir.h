// read_ttir.h: turns Triton's IR into ours.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Reads a module in MLIR's generic form, and gives its public function as a verified kernel.
/// Malformed text is a UserError at its line of `file`. An op that we cannot express is Unsupported,
/// at the user's source line where the text has one.
Kernel read_ttir(std::string_view text, const std::string& file);

}  // namespace tilewright
