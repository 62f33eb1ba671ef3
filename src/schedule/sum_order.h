// sum_order.h: keeps the order of each sum the same in all of a kernel's variants and plans.
//
// A reduction takes its elements in an order that its layout decides: registers, then lanes, then warps. The
// layout follows from the warps, from chunks, and from how the neighbouring tiles are loaded and stored, all
// of which a failed guard may change. So the first variant decides, and the others are compiled to match it.
#pragma once

#include <map>

#include "ir/ir.h"
#include "layout/linear_layout.h"

namespace tilewright {

/// The layout in which a reduction or scan takes its operands, by its {sum}.
using SumLayouts = std::map<int64_t, LinearLayout>;

struct SumOrder {
  int warps = 0;            ///< Those that compute. They also decide each dot's unit.
  int64_t chunk_width = 0;  ///< 0 if rows are not taken in chunks.
  SumLayouts layouts;
  bool on_wgmma = false;  ///< Some dot is. Its sums of fp8 products are narrower than mma.sync's.
  int scaled_dots = 0;    ///< Those whose scales tcgen05 applies, where no product overflows 16 bits.
};

/// Whether two schedules of `kernel` that keep these orders agree in every bit.
bool give_same_bits(const Kernel& kernel, const SumOrder& a, const SumOrder& b);

/// Whether any bit of the kernel's results could depend on its schedule.
bool has_sums(const Kernel& kernel);

/// Gives each reduction and scan whose order matters a {sum} of its own, which its copies will share.
void number_sums(Kernel& kernel);
/// Reorders each {tree} to take the registers of its sum's layout first, then the lanes, and then the warps.
void follow_layouts(Kernel& kernel, const SumOrder& order);

}  // namespace tilewright
