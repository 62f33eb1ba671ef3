// assume_unsigned.h: keeps `offsets % N` vectorizable, and cheap.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// Signed remainders and quotients break runs of consecutive elements below zero. Where that would cost
/// vector width and the host can bound the operands, this guards their signs and uses the unsigned op.
/// `for_threads`: a kernel without dots spends much of its time on indices, so there it also takes those that
/// only an overflow or an argument could make negative, and guards that divisions of 64 bits need just 32.
void assume_unsigned(Kernel& kernel, Assumptions& assumptions, bool for_threads = false);

}  // namespace tilewright
