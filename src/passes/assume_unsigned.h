// assume_unsigned.h: keeps `offsets % N` vectorizable.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

/// Signed remainders and quotients break runs of consecutive elements below zero. Where that would cost
/// vector width and the host can bound the operands, this guards their signs and uses the unsigned op.
void assume_unsigned(Kernel& kernel, Assumptions& assumptions);

}  // namespace tilewright
