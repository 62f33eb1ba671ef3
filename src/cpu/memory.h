// memory.h: the steps that touch global memory.
#pragma once

#include "cpu/bounds.h"

namespace tilewright::cpu {

/// A view's buffer holds the operands of its make_view, eight bytes each.
constexpr size_t kViewBytes = 256;

/// load, store, an atomic, load_view or store_view, through a pointer or view of that
/// provenance.
Step memory_step(const Op& op, const Buffers& buffers, Provenance provenance);

}  // namespace tilewright::cpu
