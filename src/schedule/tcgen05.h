// tcgen05.h: which dots suit Blackwell's tensor cores.
#pragma once

#include "schedule/options.h"
#include "schedule/tensor_cores.h"
#include "support/remark.h"

namespace tilewright {

constexpr int kTensorLanes = 128;
constexpr int kTensorColumns = 512;
constexpr int kScalesInColumn = 4;

/// How many columns of tensor memory a tile takes.
int columns_of(const Type& tile);

/// Whether a dot takes its operands' scales too.
inline bool has_scales(const Op& dot) { return dot.opcode == Opcode::Dot && dot.operands.size() > 3; }
/// How many scales each row has for one instruction, or 0.
int scales_in_instruction(const Op& dot);
/// Only products of one kind run in the order in which they were issued.
bool are_of_one_kind(const Op& dot, const Op& other);

/// For a dot that wgmma could take: why tcgen05 cannot, whatever the warps.
std::optional<Declined> why_not_tcgen05(const Op& dot);
/// Why that many warps cannot share it, in a kernel whose programs perhaps wait for each other.
std::optional<Declined> why_not_tcgen05(const Op& dot, int warps, bool programs_may_wait);

/// Whether some dot has the rows and the types for which a compiler would use them.
bool has_large_dots(const Kernel& kernel);

}  // namespace tilewright
