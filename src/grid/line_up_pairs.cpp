#include "grid/line_up_pairs.h"

#include <algorithm>
#include <bit>

#include "analysis/dependence.h"
#include "analysis/dots.h"
#include "analysis/uses.h"
#include "grid/find_coordinates.h"

namespace tilewright {

std::optional<int> line_up_pairs(TiledKernel& tiled) {
  const int axes = tiled.coordinates();
  find_coordinates(tiled);
  const Values ids = tiled.ids();
  const Dependence dependence(*tiled.kernel.body, ids);
  Dependence::Set own_rows = 0, apart = 0;
  for (const Op* op : all_ops(*tiled.kernel.body)) {
    if (op->opcode != Opcode::Dot) continue;
    const auto is_loaded = [](Value* factor) { return untransposed(factor)->is(Opcode::Load); };
    if (!suits_pair(*op) || !is_loaded(op->operands[0]) || !is_loaded(op->operands[1])) return std::nullopt;
    own_rows |= dependence.of(op->operands[0]);
    apart |= dependence.of(op->operands[1]) | dependence.of_control(*op);
  }
  if ((own_rows & ~apart) == 0) return std::nullopt;
  const int chosen = std::countr_zero(own_rows & ~apart);
  if (chosen == 0 && tiled.coordinates() == axes) return std::nullopt;
  tiled.put_along_x(chosen);
  return chosen;
}

}  // namespace tilewright
