// widen.h: applies a function of scalars to every element of some vectors.
//
// Elements may take different paths. So both sides of an `if` run and a select chooses, a loop runs while
// any element goes on, and a mask of the active elements guards whatever could fail.
#pragma once

#include "ir/builder.h"

namespace tilewright {

/// Inserts the wide form of `block`, with `arguments` for its own, and gives its terminator's operands.
/// They are vectors of the shape of `active`, and mean nothing where that mask is false. Scalars from outside
/// the block are splatted. Tensors, stores and atomic updates in the block are Unsupported.
Values widen(Builder builder, const Block& block, const Values& arguments, Value* active);

/// Combines all elements of `tile` by the binary op `opcode`.
Value* reduce_all(Builder& builder, Opcode opcode, Value* tile);
/// Whether any element of `mask` is set.
inline Value* any_of(Builder& builder, Value* mask) { return reduce_all(builder, Opcode::Or, mask); }

}  // namespace tilewright
