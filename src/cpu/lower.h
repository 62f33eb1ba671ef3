// lower.h: rewrites a kernel into the few ops and types for which the executor has loops.
#pragma once

#include "ir/ir.h"

namespace tilewright::cpu {

/// Afterwards:
///  - there is no reduce or scan: their combiners run on whole vectors, in a tree that keeps the elements'
///  order;
///  - arithmetic, comparisons and dots see only i32, i64, f32 and f64, except for and, or and xor;
///  - fcast has f32 or f64 on one side, and the other conversions of floats have those four types on both;
///  - offsets of pointers are i32 or i64, indices of a gather i32, and values of a histogram i64.
Kernel lower(const Kernel& kernel);

}  // namespace tilewright::cpu
