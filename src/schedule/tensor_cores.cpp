#include "schedule/tensor_cores.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "analysis/uses.h"

namespace tilewright {
namespace {

constexpr std::array kUnitNames{"fma", "mma", "wgmma", "tcgen05"};

/// The bit of the row that {row_pair} names trades places with the one that tells a thread's two rows apart.
DotLayouts with_row_pair(const Op& dot, int warps) {
  constexpr int kUsualBit = 3;
  const DotShape shape = dot_shape(dot);
  const auto swapped = [&](const LinearLayout& layout, int64_t width) {
    BitMap map = identity_map(log2_of(shape.rows * width));
    std::swap(map.images[log2_of(dot.integer("row_pair") * width)], map.images[log2_of(width) + kUsualBit]);
    return layout.then(map);
  };
  DotLayouts layouts = wgmma_layouts(shape, warps);
  layouts.a = swapped(layouts.a, shape.depth);
  layouts.sums = swapped(layouts.sums, shape.columns);
  return layouts;
}

}  // namespace

Unit unit_of(const Op& dot) {
  return static_cast<Unit>(std::ranges::find(kUnitNames, dot.text("unit")) - kUnitNames.begin());
}
void set_unit(Op& dot, Unit unit) {
  dot.attributes["unit"] = std::string(kUnitNames[static_cast<size_t>(unit)]);
}

DotShape dot_shape(const Op& dot) {
  const Type& a = dot.operands[0]->type;
  const int rank = a.rank();
  return {rank == 3 ? a.shape[0] : 1, a.shape[rank - 2],
          dot.operands[1]->type.shape[rank - 1] * (dot.flag("shared_by_pair") ? 2 : 1), a.shape[rank - 1],
          a.element_bytes()};
}

DotLayouts dot_layouts(const Op& dot, int warps) {
  switch (unit_of(dot)) {
    case Unit::Wgmma:
      return dot.flag("row_pair") ? with_row_pair(dot, warps) : wgmma_layouts(dot_shape(dot), warps);
    case Unit::Tcgen05: return tcgen05_layouts(dot_shape(dot), warps);
    case Unit::Mma: return mma_layouts(dot_shape(dot), warps, dot.flag("whole_rows"));
    default: return fma_layouts(dot_shape(dot), warps);
  }
}

bool reads_shared(const Op& dot, size_t factor, int inner_axis) {
  if (!is_warpgroup_dot(dot) || inner_axis == depth_axis(dot, factor)) return true;
  const Type& type = dot.operands[factor]->type;
  return type.element_bytes() == 2 && type.shape[inner_axis] >= 16;
}

const Op* dot_behind(const Value& tile, bool through_shapes) {
  std::unordered_set<const Value*> seen;
  std::vector<const Value*> pending{&tile};
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (value->is(Opcode::Dot)) return value->op;
    if (value->op != nullptr &&
        (value->op->has(kElementwise) ||
         (through_shapes &&
          (value->is(Opcode::Reshape) || value->is(Opcode::Transpose) || value->is(Opcode::Split)))))
      pending.insert(pending.end(), value->op->operands.begin(), value->op->operands.end());
    for (const Use& source : sources_of(*value)) pending.push_back(value_of(source));
  }
  return nullptr;
}

bool stores_accumulators(const Op& op) {
  if (op.opcode != Opcode::Store) return false;
  const Type& tile = op.operands[1]->type;
  if (tile.element_bytes() != 2 && tile.element_bytes() != 4) return false;
  const Op* dot = dot_behind(*op.operands[1], true);
  return dot != nullptr && is_warpgroup_dot(*dot) && tile.rank() == 2 &&
         tile.shape[0] == dot->result()->type.shape[0] && tile.shape[1] >= 16;
}

Op* dot_loop_before(const Op& store) {
  for (auto position = store.position; position != store.parent->ops.begin();) {
    Op& op = **--position;
    if (op.opcode == Opcode::For &&
        std::ranges::any_of(op.region().ops, [](const auto& inner) { return is_warpgroup_dot(*inner); }))
      return &op;
  }
  return nullptr;
}

}  // namespace tilewright
