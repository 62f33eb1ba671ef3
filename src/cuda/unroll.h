// unroll.h: writes out the loops over a thread's registers, for NVRTC.
//
//     u32 at[4]; TW_EACH(i, 4) at[i] = first + i;               u32 at[4]; {at[0] = first + 0; at[2] = ...}
//     TW_EACH_STEP(i, 4, 2) load<2>(&x[i], at[i]);    becomes   {load<2>(&x[0], at[0]); load<2>(&x[2], ...}
//
// NVRTC would unroll them too, but its time grows with the square of the number of loops.
#pragma once

#include <string>

namespace tilewright {

/// The same program, on the same lines. Indices that nothing reads are not computed.
std::string unroll_register_loops(std::string_view text);

}  // namespace tilewright
