#include "schedule/cost_model.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "analysis/dots.h"
#include "analysis/uses.h"
#include "layout/hardware_layouts.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

// What an SM does in a cycle.
constexpr int64_t kArithmeticLanes = 128;
constexpr int64_t kSpecialLanes = 16;
/// Descriptors, cursors and indices.
constexpr int kIndexRegisters = 24;
/// The indices and predicates behind a mask on a tile of sums.
constexpr int kMaskRegisters = 16;
/// The addresses and temporaries of a kernel without dots.
constexpr int kWorkingRegisters = 12;
constexpr int kMostRegisters = 255;

bool is_special(Opcode opcode) {
  using enum Opcode;
  return std::ranges::count(std::array{Exp, Exp2, Log, Log2, Sin, Cos, Erf, Sqrt, SqrtPrecise, Rsqrt, FDiv,
                                       FDivPrecise, Extern},
                            opcode) > 0;
}

/// Integers and pointers that come from ranges mostly turn into views, or leave the loop.
bool is_data(const Op& op) { return op.result()->type.is_float() || op.operands.back()->type.is_float(); }

}  // namespace

Cycles& Cycles::operator+=(const Cycles& other) {
  tensor += other.tensor;
  special += other.special;
  arithmetic += other.arithmetic;
  return *this;
}

Cycles cycles_of(const Op& op) {
  if (op.opcode == Opcode::Issue || (op.attributes.contains("unit") && is_tcgen05(op))) {
    // Twice as fast as wgmma, but an instruction takes as long for 64 rows as for 128.
    const DotShape shape = dot_shape(op);
    return {.tensor = std::max<int64_t>(shape.rows / 2, kWgmmaRows) * shape.columns * shape.depth *
                      shape.element_bytes / kTensorBytes};
  }
  if (op.opcode == Opcode::Dot) {
    const DotShape shape = dot_shape(op);
    const int64_t products = shape.batch * shape.rows * shape.columns * shape.depth;
    if (op.attributes.contains("unit") && unit_of(op) == Unit::Fma)
      return {.arithmetic = products / kArithmeticLanes};
    return {.tensor = products * shape.element_bytes / kTensorBytes};
  }
  if (op.opcode == Opcode::Reduce || op.opcode == Opcode::Scan) {
    const auto steps = static_cast<int64_t>(op.region().ops.size()) - 1;
    return {.arithmetic = op.operands[0]->type.elements() * steps / kArithmeticLanes};
  }
  if (!op.has(kElementwise) || op.operands.empty() || !is_data(op)) return {};
  const int64_t elements = op.result()->type.elements();
  return {.special = is_special(op.opcode) ? elements / kSpecialLanes : 0,
          .arithmetic = elements / kArithmeticLanes};
}

Cycles cycles_of(const Block& block) {
  Cycles total;
  walk(block, [&](const Op& op) { total += cycles_of(op); });
  return total;
}

std::optional<int64_t> trip_count(const Op& loop) {
  if (loop.opcode != Opcode::For) return std::nullopt;
  const auto lower = constant_integer(*loop.operands[0]);
  const auto upper = constant_integer(*loop.operands[1]);
  const auto step = constant_integer(*loop.operands[2]);
  int64_t distance = 0;
  if (!lower || !upper || !step || *step <= 0 || __builtin_sub_overflow(*upper, *lower, &distance))
    return std::nullopt;
  return distance <= 0 ? 0 : (distance - 1) / *step + 1;
}

int registers_of(const Type& tile, int warps) {
  return static_cast<int>(
      std::max<int64_t>(1, tile.elements() * tile.element_bytes() / 4 / kWarpSize / warps));
}

int register_pressure(const Block& block, int warps) {
  std::set<const Value*> held;
  const std::function<void(const Block&)> visit = [&](const Block& inner) {
    for (const auto& op : inner.ops) {
      if (op->opcode == Opcode::If)
        for (const auto& region : op->regions) visit(*region);
      if (op->opcode != Opcode::Dot) continue;
      // Sums that feed another dot's stay in the same registers, as do those that a loop carries.
      if (!op->operands[2]->is(Opcode::Dot)) held.insert(op->result());
      for (const Value* factor : {op->operands[0], op->operands[1]})
        if (factor->type.is_tensor() && op->attributes.contains("staged")) held.insert(factor);
    }
  };
  visit(block);
  // A carried tile that is no dot's result is live beside them.
  for (Value* carried : block.terminator().operands)
    if (carried->type.is_tensor() && carried->type.is_float() && !untransposed(carried)->is(Opcode::Dot) &&
        carried->op != nullptr && !is_control_flow(*carried->op))
      held.insert(carried);
  const bool masks = std::ranges::any_of(all_ops(block), [](const Op* op) {
    return op->opcode == Opcode::Select && op->result()->type.rank() > 1;
  });
  int registers =
      kIndexRegisters + (masks && block.parent != nullptr && is_loop(*block.parent) ? kMaskRegisters : 0);
  for (const Value* value : held) registers += registers_of(value->type, warps);
  return registers;
}

int register_pressure(const Kernel& kernel, int warps) {
  int most = register_pressure(*kernel.body, warps);
  walk(*kernel.body, [&](const Op& op) {
    if (is_loop(op)) most = std::max(most, register_pressure(*op.regions.back(), warps));
  });
  return most;
}

/// The most that a thread holds of loaded, multiplied or carried data, at any op that `counts`.
static int held_registers(const Kernel& kernel, int warps, bool (*counts)(const Op&)) {
  const std::vector<Op*> ops = all_ops(*kernel.body);
  std::unordered_map<const Value*, const Op*> last_use;
  for (const Op* op : ops)
    for (const Value* operand : op->operands) last_use[operand] = op;
  std::unordered_set<const Value*> held;
  int registers = 0, most = 0;
  for (const Op* op : ops) {
    const auto is_held = [&](const Value* value) { return held.contains(value); };
    const bool of_data = op->has(kReads) || is_loop(*op) || std::ranges::any_of(op->operands, is_held);
    if (op->has(kTerminator) && counts(*op)) most = std::max(most, registers);
    for (const Value* operand : op->operands)
      if (last_use.at(operand) == op && held.erase(operand) != 0)
        registers -= registers_of(operand->type, warps);
    Values made = op->result_values();
    if (op->opcode == Opcode::For)  // Its results take the registers of what it carries.
      for (Value*& value : made) value = op->region().argument(value->index + 1);
    for (const Value* value : made)
      if (of_data && value->type.is_tensor() && op->opcode != Opcode::Broadcast && last_use.contains(value) &&
          held.insert(value).second)
        registers += registers_of(value->type, warps);
    if (counts(*op)) most = std::max(most, registers);
  }
  return most;
}

bool outgrows_registers(const Kernel& kernel, int warps) {
  // Between these, a thread takes one element at a time through its arithmetic.
  const auto holds_tiles_whole = [](const Op& op) {
    return op.has(kReads) || op.opcode == Opcode::Reduce ||
           (op.has(kTerminator) && op.enclosing() != nullptr && is_loop(*op.enclosing()));
  };
  return !holds_dot(*kernel.body) &&
         held_registers(kernel, warps, holds_tiles_whole) >
             std::min(kMostRegisters, kRegistersInSm / (warps * kWarpSize)) - kWorkingRegisters;
}

int pressure_of_sums(const Kernel& kernel, int warps) {
  const auto sums = [](const Op& op) {
    return (op.opcode == Opcode::Reduce || op.opcode == Opcode::Scan) && !in_loop(op);
  };
  return kIndexRegisters + kWorkingRegisters + held_registers(kernel, warps, sums);
}

}  // namespace tilewright
