// lift.h: turns Tile IR into our IR.
//
// Tokens are dropped, so accesses keep the order in which they are written. Views become tensors of pointers
// and masks, which the native pipeline raises again. A break or a continue becomes a flag that skips the
// rest.
#pragma once

#include "ir/ir.h"
#include "tileir/function.h"

namespace tilewright::tileir {

struct LiftOptions {
  /// Assert what Tile IR leaves undefined: a false assumption, a tile wholly outside its tensor. And combine
  /// each reduction with its identity, as a GPU may.
  bool checked = false;
  /// A load that names no padding gives NaN outside its tensor, rather than zero.
  bool poison_padding = false;
};

/// `file` is where the function was read from. Ill-formed code is a UserError with the offset of its op.
Kernel lift(const Function& function, const std::string& file, LiftOptions options = {});

}  // namespace tilewright::tileir
