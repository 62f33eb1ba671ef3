// tensor_cores.h: which unit computes a dot, and which ops are near it.
#pragma once

#include "ir/ir.h"
#include "layout/dot_layouts.h"

namespace tilewright {

enum class Unit : uint8_t { Fma, Mma, Wgmma, Tcgen05 };

/// What assign_units recorded on the dot.
Unit unit_of(const Op& dot);
void set_unit(Op& dot, Unit unit);
inline bool is_tcgen05(const Op& op) { return op.opcode == Opcode::Dot && unit_of(op) == Unit::Tcgen05; }
inline bool writes_tensor_memory(const Op& op) {
  return op.opcode == Opcode::Write && op.operands[0]->type.kind == Type::Kind::Accumulator;
}
inline bool uses_tensor_memory(const Op& op) {
  return is_tcgen05(op) || op.opcode == Opcode::Issue || op.opcode == Opcode::FromAccumulator ||
         writes_tensor_memory(op);
}
/// On wgmma or tcgen05, which are alike to a schedule: they read shared memory, and run until a wait.
inline bool is_warpgroup_dot(const Op& op) { return op.opcode == Opcode::Dot && unit_of(op) >= Unit::Wgmma; }

/// Of a dot or an issue.
DotShape dot_shape(const Op& dot);
DotLayouts dot_layouts(const Op& dot, int warps);

/// Whether `dot` can read its factor from a shared tile that is dense along `inner_axis` of that factor.
bool reads_shared(const Op& dot, size_t factor, int inner_axis);
/// The axis of a factor that the dot sums over.
inline int depth_axis(const Op& dot, size_t factor) {
  return dot.result()->type.rank() - 1 - static_cast<int>(factor);
}

/// The first dot from whose sums `tile` is computed element by element, or null.
/// `through_shapes` also follows reshapes, transposes and splits.
const Op* dot_behind(const Value& tile, bool through_shapes = false);
/// Whether `op` is a store of a tile that is so computed from a wgmma's, and that TMA could take.
bool stores_accumulators(const Op& op);

/// The last loop before `store`, in its block, with a wgmma directly in its body; or null.
Op* dot_loop_before(const Op& store);

}  // namespace tilewright
