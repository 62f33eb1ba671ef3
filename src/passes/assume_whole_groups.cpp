#include "passes/assume_whole_groups.h"

#include <algorithm>

#include "analysis/alignment.h"
#include "analysis/dots.h"
#include "analysis/slice.h"
#include "analysis/uses.h"

namespace tilewright {
namespace {

constexpr const char* kAssumption = "groups";
/// What Triton tells of an argument. One that is no multiple of this is none of a tile's width either.
constexpr int64_t kKnownDivisor = 16;

bool is_beside_dot(const Op& op) {
  const Op* loop = loop_around(op);
  return loop != nullptr && holds_dot(*loop->regions.back());
}

/// The arguments by which a tensor on the way to `pointers` is divided.
std::vector<const Value*> divisors_behind(const Value& pointers) {
  Slice slice([](const Value& value) { return !value.type.is_tensor(); });
  slice.add(pointers);
  std::vector<const Value*> arguments;
  for (const Op* op : slice.ops()) {
    if (!is_division(*op)) continue;
    const Value* divisor = op->operands[1];
    while (divisor->is(Opcode::Splat) || divisor->is(Opcode::ExtS)) divisor = divisor->op->operands[0];
    if (is_parameter(*divisor)) arguments.push_back(divisor);
  }
  return arguments;
}

bool is_one_address(const Value& pointers, const Kernel& kernel) {
  const Alignment alignment(kernel);
  for (int axis = 0; axis < pointers.type.rank(); ++axis)
    if (alignment.of(pointers, axis).equal < pointers.type.shape[axis]) return false;
  return true;
}

}  // namespace

void assume_whole_groups(Kernel& kernel, Assumptions& assumptions) {
  if (!assumptions.allows(kAssumption)) return;
  walk(*kernel.body, [&](const Op& load) {
    if (load.opcode != Opcode::Load || !load.result()->type.is_tensor()) return;
    const Value& pointers = *load.operands[0];
    const int64_t width = pointers.type.elements();
    if (width != std::ranges::max(pointers.type.shape) || !is_beside_dot(load)) return;
    std::vector<const Value*> arguments = divisors_behind(pointers);
    const std::vector<int64_t> known = kernel.divisors;
    std::erase_if(arguments, [&](const Value* each) {
      return known[each->index] < kKnownDivisor || known[each->index] >= width;
    });
    if (arguments.empty() || is_one_address(pointers, kernel)) return;
    for (const Value* argument : arguments) kernel.divisors[argument->index] = width;
    if (!is_one_address(pointers, kernel)) {
      kernel.divisors = known;
      return;
    }
    for (const Value* argument : arguments)
      assumptions.add({Guard::Kind::Multiple, assumptions.range_of(*argument).value_or(-1), width, 0,
                       kAssumption,
                       cat(load.location.prefix(), argument->name, " is a multiple of ", width)});
  });
}

}  // namespace tilewright
