#include "passes/assume_unwrapped.h"

#include <algorithm>

#include "analysis/slice.h"
#include "analysis/steps.h"

namespace tilewright {
namespace {

/// Fewer addresses than this cost a thread less than a guard costs each launch.
constexpr int64_t kLeastAddresses = 8;

}  // namespace

void assume_unwrapped(Kernel& kernel, int threads, Assumptions& assumptions) {
  const std::string assumption = "offsets";
  if (!assumptions.allows(assumption)) return;
  const Alignment alignment(kernel);
  Slice addresses([](const Value& value) { return !value.type.is_tensor(); });
  walk(*kernel.body, [&](const Op& op) {
    if ((op.opcode != Opcode::Load && op.opcode != Opcode::Store) || !op.operands[0]->type.is_tensor())
      return;
    const Value& pointers = *op.operands[0];
    const int width = alignment.vector_width(pointers, *op.operands[op.opcode == Opcode::Load ? 1 : 2],
                                             alignment.dense_axis(pointers));
    if (pointers.type.elements() >= kLeastAddresses * threads * width) addresses.add(pointers);
  });
  if (addresses.ops().empty()) return;

  const Steps steps(kernel, alignment);
  walk(*kernel.body, [&](Op& op) {
    if (!addresses.contains(op) || !widens_offsets(op)) return;
    const Value& offsets = *op.operands.back();
    bool gains = false;
    for (uint32_t bit = 1; bit < offsets.type.elements(); bit *= 2)
      gains |= steps.of(offsets, bit).is_exact() && steps.of(*op.result(), bit).kind == Step::Kind::Likely;
    const auto range = gains ? assumptions.range_of(offsets) : std::nullopt;
    if (!range) return;
    assumptions.add({Guard::Kind::Within, *range, -kStepLimit, INT32_MAX, assumption,
                     op.location.prefix() + "the offsets do not wrap around"});
    op.attributes["unwrapped"] = int64_t{1};
  });
}

}  // namespace tilewright
