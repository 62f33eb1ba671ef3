#include "lower/register_factors.h"

#include <algorithm>

#include "analysis/uses.h"
#include "schedule/tensor_cores.h"

namespace tilewright {

bool has_endangered_factor(const Kernel& kernel) {
  std::vector<Op*> dots = all_ops(*kernel.body);
  std::erase_if(dots, [](const Op* op) {
    return op->opcode != Opcode::Dot || unit_of(*op) != Unit::Wgmma || !op->operands[0]->type.is_tensor();
  });
  for (const Op* dot : dots) {
    const Value& factor = *dot->operands[0];
    for (const Op* loop = dot->enclosing(); loop != nullptr && !defined_inside(factor, *loop);
         loop = loop->enclosing()) {
      const auto competes = [&](const Op* other) {
        return other->operands[0] != &factor && other->is_inside(*loop);
      };
      const auto others = std::ranges::count_if(dots, competes);
      const bool together = loop->flag("peeled") && others == 1 &&
                            &factor == (*std::ranges::find_if(loop->region().ops, [](const auto& op) {
                                         return is_warpgroup_dot(*op);
                                       }))->operands[0];
      if (is_loop(*loop) && others > 0 && !together) return true;
    }
  }
  return false;
}

}  // namespace tilewright
