// tensor_cores.h: which dots can run on wgmma, and which ops are near them.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Why wgmma cannot compute this dot, or nothing if it can.
std::optional<std::string> why_not_wgmma(const Op& dot);
inline bool fits_wgmma(const Op& op) { return op.opcode == Opcode::Dot && !why_not_wgmma(op); }

/// Whether `op` is a store of a tile that is computed, element by element, from a wgmma's accumulators.
bool stores_accumulators(const Op& op);

/// The last loop before `store`, in its block, with a wgmma directly in its body; or null.
Op* dot_loop_before(const Op& store);

}  // namespace tilewright
