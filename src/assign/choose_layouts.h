// choose_layouts.h: decides in which layout each op on tensors works.
//
// A tensor that is a cheap function of scalars and smaller tensors (ranges, masks, pointers) gets no
// layout of its own: it is recomputed in each layout in which it is used. For the rest, preferences flow
// forward from dots and loads, then demands flow back from the ops that use them, and the stronger wins.
// Between an access and its neighbours the price decides, and search_layouts.h then tries to improve on it
// all.
#pragma once

#include <unordered_set>

#include "analysis/alignment.h"
#include "analysis/effects.h"
#include "ir/ir.h"
#include "schedule/sum_order.h"

namespace tilewright {

using Layouts = std::unordered_map<const Value*, LinearLayout>;

struct LayoutChoices {
  std::unordered_set<const Value*> recomputed;
  Layouts values;  ///< Every other tensor.
  /// For an op that makes none of them, the layout in which it takes each operand. Nothing for a scalar.
  std::unordered_map<const Op*, std::vector<std::optional<LinearLayout>>> operands;
};

/// `warps` run the code outside roles. It keeps to the layouts in `sums`, and adds those that are missing.
LayoutChoices choose_layouts(const Kernel& kernel, int warps, SumLayouts& sums);

/// From an element's number in the result of a shape or elementwise op to its number in the operand.
BitMap source_map(const Op& op);
/// From an element's number in a reduction's operand to its number in the result.
BitMap reduction_map(const Op& reduce);

/// A load, a store or an atomic through pointers.
inline bool is_access(const Op& op) {
  return op.opcode == Opcode::Load || op.opcode == Opcode::Store || is_atomic(op);
}
inline const Value& mask_of_access(const Op& access) {
  return *access.operands[is_pointer_load(access) ? 1 : 2];
}

/// Such a block converts what it needs itself, and has no say in the layouts outside it.
inline bool is_unlikely(const Block& block) {
  return block.parent != nullptr && block.parent->flag("likely") && &block == &block.parent->region(1);
}

/// How many elements a thread moves at once when it accesses `pointers`, which are in `layout`.
int access_width(const Value& pointers, const Value& mask, const LinearLayout& layout,
                 const Alignment& alignment, bool ragged = true);

}  // namespace tilewright
