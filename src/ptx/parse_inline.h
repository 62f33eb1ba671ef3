// parse_inline.h: reads inline PTX, and refuses by name whatever interpreter.h cannot run.
#pragma once

#include <string_view>

#include "ptx/program.h"
#include "support/error.h"

namespace tilewright::ptx {

/// The code calls its `operands` registers `$0`, `$1` and so on. Any failure is Unsupported, at `where`.
Program parse_inline(std::string_view code, int operands, const Location& where);

}  // namespace tilewright::ptx
