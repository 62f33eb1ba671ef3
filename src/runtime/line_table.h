// line_table.h: makes a cubin's line table lead every instruction to a line of the user's kernel.
//
// NVRTC credits an inlined primitive's instructions to the primitive's own line, and notes the call only as
// their context. A profiler then lists a kernel's loads and dots under a file that nobody has.
#pragma once

#include <string>

namespace tilewright {

/// Gives each instruction the line of its outermost call. Only `.debug_line` changes, and not in size. A
/// table of a form that we do not know is left as it is.
void credit_outermost_calls(std::string& cubin);

}  // namespace tilewright
