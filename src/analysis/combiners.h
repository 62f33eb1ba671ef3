// combiners.h: what the region of a reduction or a scan computes.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// The combiner's op, if it is nothing but one op on its two arguments.
std::optional<Opcode> sole_opcode(const Op& op);

/// Whether swapping the combiner's arguments is known to change no bit.
bool is_symmetric(const Op& op);

/// Whether `op` is a reduction or a scan whose bits may depend on the order in which it takes its elements.
bool depends_on_order(const Op& op);

}  // namespace tilewright
