// split_dot.h: a dot of f32 as several dots of narrower numbers, which tensor cores can multiply.
//
// Each operand is a sum of parts, of which the first is its nearest tf32 or bf16 and each next one is nearest
// to what is left. The products of parts that are too small to matter are dropped:
//
//     tf32x3   2 parts, 3 products, about 22 bits
//     bf16x3   2 parts, 3 products, about 16 bits
//     bf16x6   3 parts, 6 products, all 24 bits
#pragma once

#include "ir/builder.h"

namespace tilewright {

/// Inserts those dots and gives the new result. Null for an op that is no dot of one of these precisions.
Value* split_dot(Builder& builder, const Op& dot);

}  // namespace tilewright
