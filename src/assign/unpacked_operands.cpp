#include "assign/unpacked_operands.h"

#include "assign/choose_layouts.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

std::optional<UnpackedOperand> unpack_behind(const Value& value, UnpackedOperand operand) {
  if (!value.type.is_tensor()) return std::nullopt;
  if (value.is(Opcode::Unpack)) {
    operand.unpack = value.op;
    return operand;
  }
  if (value.is(Opcode::Reshape) || value.is(Opcode::Transpose)) {
    operand.elements = operand.elements.then(source_map(*value.op));
    return unpack_behind(*value.op->operands[0], operand);
  }
  if (!value.is(Opcode::FMul) && !value.is(Opcode::FAdd) && !value.is(Opcode::FSub)) return std::nullopt;
  const auto first = unpack_behind(*value.op->operands[0], operand);
  return first || value.op->operands[0] == value.op->operands[1]
             ? first
             : unpack_behind(*value.op->operands[1], operand);
}

}  // namespace

std::vector<UnpackedOperand> find_unpacked_operands(const Kernel& kernel) {
  std::vector<UnpackedOperand> operands;
  walk(*kernel.body, [&](Op& op) {
    for (size_t side = 0; op.opcode == Opcode::Dot && unit_of(op) != Unit::Fma && side < 2; ++side) {
      const Value& tile = *op.operands[side];
      if (auto found = unpack_behind(tile, {&op, side, nullptr, identity_map(log2_of(tile.type.elements()))}))
        operands.push_back(std::move(*found));
    }
  });
  return operands;
}

}  // namespace tilewright
