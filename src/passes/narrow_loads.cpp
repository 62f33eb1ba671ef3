#include "passes/narrow_loads.h"

#include <algorithm>
#include <bit>

#include "analysis/alignment.h"
#include "analysis/index_forms.h"
#include "ir/builder.h"

namespace tilewright {
namespace {

/// Recomputes tensors at every `step`-th position along an axis.
class Sampler {
 public:
  Sampler(Builder builder, const Alignment& alignment)
      : builder_(std::move(builder)), alignment_(alignment) {}

  /// Null if `value` does not come from ranges and scalars along that axis.
  Value* sample(Value* value, int axis, int64_t step) {
    if (axis < 0 || value->type.shape[axis] == 1) return value;
    const auto [known, added] = sampled_.try_emplace({value, axis, step}, nullptr);
    if (added && value->op != nullptr) known->second = recompute(*value->op, axis, step);
    return known->second;
  }

 private:
  Value* recompute(const Op& op, int axis, int64_t step) {
    Type type = op.result()->type;
    type.shape[axis] /= step;
    if (op.opcode == Opcode::Iota) {
      if (type.shape[axis] == 1) return builder_.integer(type, op.integer("start"));
      Value* positions = builder_.binary(Opcode::Mul, range(type, axis), builder_.integer(type, step));
      return builder_.binary(Opcode::Add, positions, builder_.integer(type, op.integer("start")));
    }
    if (op.opcode == Opcode::DivU && constant_integer(*op.operands[1]) == step && type.shape[axis] > 1)
      if (Value* quotients = consecutive_quotients(op, type, axis, step)) return quotients;

    int inner_axis = axis;
    if (const auto axes = result_axes(op)) {
      const auto found = std::ranges::find(*axes, axis);
      inner_axis = found == axes->end() ? -1 : static_cast<int>(found - axes->begin());
    } else if (!op.has(kElementwise)) {
      return nullptr;
    }
    Values operands;
    for (Value* operand : op.operands) operands.push_back(sample(operand, inner_axis, step));
    if (std::ranges::count(operands, nullptr) > 0) return nullptr;
    Attributes attributes = op.attributes;
    attributes.erase("divisors");
    return builder_.value(op.opcode, operands, type, attributes);
  }

  /// `(first + step * i) / step` as `first / step + i`, which shows that the samples are neighbours.
  Value* consecutive_quotients(const Op& division, const Type& type, int axis, int64_t step) {
    Value* dividend = division.operands[0];
    const int64_t extent = dividend->type.shape[axis];
    const AxisFacts& facts = alignment_.of(*dividend, axis);
    // A run that starts on a multiple of its length cannot overflow.
    Value* first =
        facts.consecutive == extent && facts.divisor >= extent ? sample(dividend, axis, extent) : nullptr;
    if (first == nullptr) return nullptr;
    first = builder_.binary(Opcode::ShrU, first,
                            builder_.integer(first->type, std::countr_zero(static_cast<uint64_t>(step))));
    return builder_.binary(Opcode::Add, builder_.value(Opcode::Broadcast, {first}, type), range(type, axis));
  }

  /// Each element's position along `axis`.
  Value* range(const Type& type, int axis) {
    Shape thin(type.shape.size(), 1);
    thin[axis] = type.shape[axis];
    Value* positions =
        builder_.value(Opcode::Iota, {}, Type::of(Scalar::I32, {thin[axis]}), {{"start", int64_t{0}}});
    positions = builder_.resize(positions, type.scalar);
    return builder_.value(Opcode::Broadcast,
                          {builder_.value(Opcode::Reshape, {positions}, type.with_shape(thin))}, type);
  }

  Builder builder_;
  const Alignment& alignment_;
  std::map<std::tuple<const Value*, int, int64_t>, Value*> sampled_;
};

bool narrow(Op& load, int axis, const Alignment& alignment) {
  const Type whole = load.result()->type;
  int64_t step = whole.shape[axis];
  for (const Value* operand : load.operands) step = std::min(step, alignment.of(*operand, axis).equal);
  if (step == 1) return false;
  Sampler sampler(Builder::before(load), alignment);
  Values operands;
  for (Value* operand : load.operands) operands.push_back(sampler.sample(operand, axis, step));
  if (std::ranges::count(operands, nullptr) > 0) return false;

  Shape runs = whole.shape;
  runs[axis] /= step;
  load.operands = operands;
  load.result()->type = whole.with_shape(runs);
  Builder after = Builder::after(load);
  if (runs[axis] == 1) {
    Value* stretched = after.value(Opcode::Broadcast, {load.result()}, whole);
    replace_uses(*load.parent, {{load.result(), stretched}});
    stretched->op->operands[0] = load.result();
    return true;
  }
  runs.insert(runs.begin() + axis + 1, 1);
  Value* firsts = after.value(Opcode::Reshape, {load.result()}, whole.with_shape(runs));
  runs[axis + 1] = step;
  Value* stretched =
      after.value(Opcode::Reshape, {after.value(Opcode::Broadcast, {firsts}, whole.with_shape(runs))}, whole);
  replace_uses(*load.parent, {{load.result(), stretched}});
  firsts->op->operands[0] = load.result();
  return true;
}

}  // namespace

std::vector<const Op*> narrow_loads(const Kernel& kernel, const std::vector<Op*>& loads) {
  std::vector<const Op*> narrowed;
  std::optional<Alignment> alignment;
  for (Op* load : loads) {
    for (int axis = 0; load->opcode == Opcode::Load && axis < load->result()->type.rank(); ++axis) {
      if (!alignment) alignment.emplace(kernel);
      if (!narrow(*load, axis, *alignment)) continue;
      alignment.reset();
      if (narrowed.empty() || narrowed.back() != load) narrowed.push_back(load);
    }
  }
  return narrowed;
}

}  // namespace tilewright
