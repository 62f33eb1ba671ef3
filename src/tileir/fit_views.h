// fit_views.h: makes raised accesses keep Tile IR's rules for views.
//
// Tile IR names a tile by its index, which is unsigned, and a tile that lies wholly outside its tensor is
// undefined. Triton masks such a tile off. So a guard shows that each tile starts inside, and where that
// fails:
//
//   - a store goes under an `if`;
//   - a load takes the nearest tile that exists, and then zeros instead, unless only skipped stores see it;
//   - an access that may start below zero goes back to pointers.
#pragma once

#include "analysis/assumptions.h"
#include "support/remark.h"
#include "tileir/options.h"

namespace tilewright::tileir {

/// Gives each access to a view `steps`: for each axis of the view, a power of two that divides the start.
void fit_views(Kernel& kernel, const TileOptions& options, Assumptions& assumptions,
               std::vector<Remark>& remarks);

/// The operands of a load_view or a store_view, by axis of the view, innermost first.
class ViewAccess {
 public:
  explicit ViewAccess(Op& op) : op_(op), view_(*op.operands[0]->op) {}

  bool loads() const { return op_.opcode == Opcode::LoadView; }
  const Type& tile() const { return (loads() ? op_.result() : op_.operands.back())->type; }
  size_t rank() const { return view_.operands.size() / 2 - 1; }
  Value* base() const { return view_.operands[0]; }
  Value* offset() const { return view_.operands[1]; }
  Value* stride(size_t axis) const { return view_.operands[2 + 2 * axis]; }
  Value* bound(size_t axis) const { return view_.operands[3 + 2 * axis]; }
  Value*& start(size_t axis) const { return op_.operands[1 + axis]; }

  /// The tile's extent along an axis of the view.
  int64_t size(size_t axis) const {
    const Shape& axes = op_.integers("axes");
    for (size_t i = 0; i < axes.size(); ++i)
      if (axes[i] == static_cast<int64_t>(axis)) return tile().shape[i];
    return 1;
  }

 private:
  Op& op_;
  const Op& view_;
};

}  // namespace tilewright::tileir
