#include "grid/narrow_operands.h"

#include <algorithm>

#include "analysis/bounds.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "passes/narrow_loads.h"
#include "passes/simplify.h"

namespace tilewright {
namespace {

constexpr const char* kNonnegative = "nonnegative";

/// Only a quotient without a sign is known to repeat.
void drop_sign(Op& division, WholeNumbers& numbers, Assumptions& host) {
  if (!numbers.is_within(*division.operands[0], 0, INT64_MAX)) {
    const auto range = host.allows(kNonnegative) ? host.range_of(*division.operands[0]) : std::nullopt;
    if (!range) return;
    host.add({Guard::Kind::Within, *range, 0, INT64_MAX, kNonnegative,
              division.location.prefix() + "the operands of % or // are not negative"});
  }
  division.opcode = Opcode::DivU;
  division.attributes["nonnegative"] = int64_t{1};
}

}  // namespace

void narrow_operands(TiledKernel& tiled) {
  const std::vector<Op*> ops = all_ops(*tiled.kernel.body);
  const auto is_computed = [](const Value& value) {
    return value.type.is_tensor() && value.op != nullptr && !value.is(Opcode::Dot) &&
           value.op->regions.empty();
  };
  Slice operands(std::not_fn(is_computed));
  for (const Op* op : ops)
    for (size_t side = 0; op->opcode == Opcode::Dot && in_loop(*op) && side < 2; ++side)
      if (const Value* operand = untransposed(op->operands[side]);
          is_computed(*operand) && !operand->is(Opcode::Load))
        operands.add(*operand);

  std::vector<Op*> loads;
  Slice addresses([&](const Value& value) { return !is_computed(value) || value.is(Opcode::Load); });
  for (Op* op : ops) {
    if (op->opcode != Opcode::Load || !operands.contains(*op) || op->result()->type.rank() != 2 ||
        !in_loop(*op))
      continue;
    loads.push_back(op);
    addresses.add(*op->operands[0]);
  }
  WholeNumbers numbers;
  for (Op* op : ops)
    if (op->opcode == Opcode::DivS && addresses.contains(*op) && constant_integer(*op->operands[1]) > 1 &&
        op->result()->type.is_tensor())
      drop_sign(*op, numbers, tiled.host);
  if (!narrow_loads(tiled.kernel, loads).empty()) simplify(tiled.kernel);
}

}  // namespace tilewright
