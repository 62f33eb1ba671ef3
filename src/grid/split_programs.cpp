#include "grid/split_programs.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/index_forms.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "grid/parts.h"
#include "passes/simplify.h"

namespace tilewright {
namespace {

/// A write of the original program, and the axis along which it is divided.
struct Write {
  Op* op;
  std::optional<int> axis;
};

std::optional<int> axis_like(const Shape& shape, const Shape& main, int axis) {
  if (shape.size() == main.size() && shape[axis] == main[axis]) return axis;
  const auto found = std::ranges::find(shape, main[axis]);
  return found == shape.end() ? std::nullopt : std::optional(static_cast<int>(found - shape.begin()));
}

/// Two lanes that update one address in place would both have read it before either wrote.
bool has_distinct_lanes(const Write& write, TiledKernel& tiled) {
  IndexForms forms;
  const auto pointers = forms.pointers(write.op->operands[0]);
  if (!pointers || !pointers->offset.wraps.empty() || !write.axis) return false;
  const Shape& shape = write.op->operands[0]->type.shape;
  const auto stride = [&](int axis) { return pointers->offset.value.quotient(forms.lane(axis)); };
  if (shape.size() == 1) return stride(0).as_constant().value_or(0) != 0;
  const int dense = stride(0) == Polynomial(1) ? 0 : 1;
  if (shape.size() != 2 || !(stride(dense) == Polynomial(1))) return false;
  const auto pitch = forms.range_of(stride(1 - dense), shape, tiled.host);
  if (pitch)
    tiled.require(*pitch, shape[dense], INT32_MAX,
                  "the rows of a tile that is updated in place do not overlap");
  return pitch.has_value();
}

/// `effects` are the original program's. `whole` holds those of its loads that every part repeats.
void keep_apart(const Write& write, const Effects& effects, const Parts& parts, const Slice& whole,
                TiledKernel& tiled) {
  for (const Op* other : effects.accesses()) {
    if (other == write.op || !other->has(kReads | kWrites)) continue;
    const bool is_own = other->opcode == Opcode::Load && other->operands[0] == write.op->operands[0] &&
                        write.axis && !whole.contains(*other) &&
                        parts.axes_of(other->result()) == std::set{*write.axis} &&
                        !effects.may_precede(*write.op, *other);
    if (is_own && has_distinct_lanes(write, tiled)) continue;
    const auto guards = effects.separate(*other, *write.op, tiled.host);
    if (!guards)
      throw Refusal{cat("one part's write", on_line(*write.op), " may meet another's ", other->name(),
                        on_line(*other))};
    for (const Guard& guard : *guards) tiled.host.add(guard);
  }
}

}  // namespace

const Op* main_store(const Kernel& kernel) {
  const Op* largest = nullptr;
  walk(*kernel.body, [&](const Op& op) {
    if (op.has(kWrites) && !is_asm(op) &&
        (largest == nullptr || op.operands[0]->type.elements() > largest->operands[0]->type.elements()))
      largest = &op;
  });
  return largest;
}

int split_programs(TiledKernel& tiled, int axis, int64_t factor) {
  Block& body = *tiled.kernel.body;
  const Op* main = main_store(tiled.kernel);
  if (main == nullptr || axis >= main->operands[0]->type.rank()) throw Refusal{"it stores no tile to divide"};
  const Shape main_shape = main->operands[0]->type.shape;
  const Effects effects(tiled.kernel);
  std::vector<Write> writes;
  for (Op* op : effects.accesses()) {
    if (!op->has(kWrites)) continue;
    if (in_loop(*op)) throw Refusal{cat("the ", op->name(), on_line(*op), " is in a loop")};
    writes.push_back({op, axis_like(op->operands[0]->type.shape, main_shape, axis)});
  }

  const int coordinate = tiled.add_coordinate(0, tiled.host.constant(factor), "the parts");
  Builder start = tiled.at_start();
  Value* part = tiled.make_id(start, coordinate);
  part->name = "part";
  Parts parts(part, factor);
  std::vector<Values> divided;
  for (const auto& [op, along] : writes) {
    Values& operands = divided.emplace_back(op->operands);
    if (along) {
      for (Value*& operand : operands) operand = parts.resized(operand, *along);
      continue;
    }
    Builder builder = Builder::before(*op);
    Value* is_first = builder.splat(builder.compare("eq", part, builder.i32(0)), operands[2]->type.shape);
    operands[2] = builder.binary(Opcode::And, operands[2], is_first);
  }

  Slice whole;
  for (size_t i = 0; i < writes.size(); ++i) {
    whole.add_control_of(*writes[i].op);
    for (const Value* operand : divided[i]) whole.add(*operand);
  }
  walk(body, [&](const Op& op) {
    if (op.opcode == Opcode::Assert) whole.add(op);
  });
  for (const Write& write : writes) keep_apart(write, effects, parts, whole, tiled);

  for (size_t i = 0; i < writes.size(); ++i) {
    Op& op = *writes[i].op;
    op.operands = divided[i];
    for (const auto& result : op.results) result->type = op.operands[1]->type;
  }
  simplify(tiled.kernel);
  return coordinate;
}

}  // namespace tilewright
