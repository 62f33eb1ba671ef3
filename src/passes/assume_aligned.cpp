#include "passes/assume_aligned.h"

#include <optional>
#include <utility>

#include "analysis/alignment.h"
#include "analysis/slice.h"

namespace tilewright {

void assume_aligned(Kernel& kernel, Assumptions& assumptions) {
  std::optional<Alignment> alignment(std::in_place, kernel);
  std::set<std::pair<int, const Value*>> tried;
  walk(*kernel.body, [&](const Op& access) {
    if ((access.opcode != Opcode::Load && access.opcode != Opcode::Store) ||
        access.operands[0]->type.rank() < 2)
      return;
    const Value& pointers = *access.operands[0];
    const Value& mask = *access.operands[access.opcode == Opcode::Load ? 1 : 2];
    const int axis = alignment->dense_axis(pointers);
    const int widest = alignment->vector_width(pointers, mask, axis);
    if (alignment->vector_width(pointers, mask, axis, false) == widest) return;

    Slice bounds;
    bounds.add(mask);
    for (const auto& parameter : kernel.body->arguments) {
      const std::string assumption = cat("multiple", parameter->index);
      int64_t& divisor = kernel.divisors[parameter->index];
      if (!parameter->type.is_integer() || !bounds.contains(*parameter) || divisor >= widest ||
          !assumptions.allows(assumption) || !tried.emplace(parameter->index, &mask).second)
        continue;
      const int64_t known = std::exchange(divisor, widest);
      Alignment hoped(kernel);
      if (hoped.vector_width(pointers, mask, axis, false) < widest) {
        divisor = known;
        continue;
      }
      assumptions.add({Guard::Kind::Multiple, assumptions.range_of(*parameter).value_or(-1), widest, 0,
                       assumption,
                       cat(access.location.prefix(), "rows end on a multiple of ", widest, " elements")});
      alignment.emplace(std::move(hoped));
      break;
    }
  });
}

}  // namespace tilewright
