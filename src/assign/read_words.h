// read_words.h: bytes of two or more weights leave shared memory as words, of which each thread picks its
// own.
//
// The four lanes that share a row of a dot's operand take turns along its depth, a byte each. Read so,
// every pair of elements would cost an instruction. Instead all four read the same 16 bytes, and `unpack`
// adds each element's place in its word to its shift.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// For the operands that tensor cores take from registers, and whose bytes are dense along the depth.
void read_words(Kernel& kernel);

/// The shared tile as a from_shared sees it, which may be as words.
inline Type tile_read_by(const Op& read) {
  const Type& tile = read.operands[0]->type;
  const Type& result = read.result()->type;
  return result.scalar == tile.scalar ? tile : Type::shared(result.scalar, result.shape, tile.inner_axis);
}

}  // namespace tilewright
