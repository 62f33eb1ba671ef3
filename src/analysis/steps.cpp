#include "analysis/steps.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace tilewright {
namespace {

constexpr Step kRepeats{Step::Kind::Exact, 0};

/// One bit of an element's number, as a move along an axis.
struct AxisMove {
  int axis;
  int64_t distance;
};

AxisMove move_of(const Shape& shape, int64_t bit) {
  int axis = static_cast<int>(shape.size()) - 1;
  for (; bit >= shape[axis]; --axis) bit /= shape[axis];
  return {axis, bit};
}

uint32_t bit_of(const Shape& shape, AxisMove move) {
  for (size_t later = move.axis + 1; later < shape.size(); ++later) move.distance *= shape[later];
  return static_cast<uint32_t>(move.distance);
}

Step step_of_size(Step::Kind kind, int64_t size) {
  return kind != Step::Kind::Unknown && std::abs(size) < kStepLimit ? Step{kind, size} : Step{};
}

Step at_best_likely(Step step) { return {std::max(step.kind, Step::Kind::Likely), step.size}; }
bool stays(Step step) { return step.is_known() && step.size == 0; }

Step times(Step step, std::optional<int64_t> factor) {
  const bool is_small = factor && -kStepLimit < *factor && *factor < kStepLimit;
  return is_small ? step_of_size(step.kind, step.size * *factor) : Step{};
}

}  // namespace

bool widens_offsets(const Op& op) {
  return (op.opcode == Opcode::AddPtr || op.opcode == Opcode::ExtS) && op.result()->type.is_tensor() &&
         op.operands.back()->type.scalar == Scalar::I32;
}

Steps::Steps(const Kernel& kernel, const Alignment& alignment) : alignment_(alignment) {
  walk(*kernel.body, [&](const Op& op) {
    if (op.results.size() != 1 || !op.result()->type.is_tensor() || !op.regions.empty()) return;
    const Type& type = op.result()->type;
    const bool counts = type.pointer || (type.is_integer() && bits_of(type.scalar) >= 32);
    std::vector<Step> steps;
    for (uint32_t bit = 1; bit < type.elements(); bit *= 2) {
      const auto [axis, distance] = move_of(type.shape, bit);
      const AxisFacts& facts = alignment.of(*op.result(), axis);
      Step step = distance < facts.equal ? kRepeats : transfer(op, bit);
      const int64_t divisor = facts.divisor / (type.pointer ? bytes_of(type.scalar) : 1);
      if (!step.is_exact() && distance < facts.consecutive)
        step = {distance < divisor ? Step::Kind::Exact : Step::Kind::Likely, distance};
      steps.push_back(counts || step.size == 0 ? step : Step{});
    }
    steps_.emplace(op.result(), std::move(steps));
  });
}

Step Steps::of(const Value& tensor, uint32_t bit) const {
  if (bit == 0) return kRepeats;
  const auto found = steps_.find(&tensor);
  return found == steps_.end() ? Step{} : found->second[std::countr_zero(bit)];
}

int Steps::nearest_axis(const Value& pointers) const {
  int best = alignment_.dense_axis(pointers);
  if (const AxisFacts& facts = alignment_.of(pointers, best); facts.consecutive > 1 || facts.dense)
    return best;
  int64_t least = kStepLimit;
  for (uint32_t bit = 1; bit < pointers.type.elements(); bit *= 2) {
    const Step step = of(pointers, bit);
    if (!step.is_known() || step.size == 0 || std::abs(step.size) >= least) continue;
    least = std::abs(step.size);
    best = move_of(pointers.type.shape, bit).axis;
  }
  return least * bytes_of(pointers.type.scalar) < kLineBytes ? best : alignment_.dense_axis(pointers);
}

Step Steps::transfer(const Op& op, uint32_t bit) const {
  if (op.opcode == Opcode::Iota) return step_of_size(Step::Kind::Exact, bit);
  if (op.operands.empty()) return {};
  const Value& source = *op.operands[0];
  AxisMove move = move_of(op.result()->type.shape, bit);
  switch (op.opcode) {
    case Opcode::Reshape:
    case Opcode::ConvertLayout: return of(source, bit);
    case Opcode::Broadcast:
      return source.type.shape[move.axis] == 1 ? kRepeats : of(source, bit_of(source.type.shape, move));
    case Opcode::Transpose:
      move.axis = static_cast<int>(op.integers("order")[move.axis]);
      return of(source, bit_of(source.type.shape, move));
    default: break;
  }
  if (!op.has(kElementwise) && (op.opcode != Opcode::Load || op.flag("volatile"))) return {};
  Step all = kRepeats;
  for (const Value* operand : op.operands) {
    const Step step = of(*operand, bit);
    if (!stays(step)) return op.has(kElementwise) ? elementwise(op, bit) : Step{};
    all.kind = std::max(all.kind, step.kind);
  }
  return all;
}

/// The step of the last operand, once it has 64 bits.
Step Steps::widened(const Op& op, uint32_t bit) const {
  const Value& offsets = *op.operands.back();
  const Step step = of(offsets, bit);
  if (step.size == 0 || offsets.type.scalar == Scalar::I64 || op.flag("unwrapped")) return step;
  // A run that starts on a multiple of its length does not wrap, and neither does a range by itself.
  const auto [axis, distance] = move_of(offsets.type.shape, bit);
  const AxisFacts& facts = alignment_.of(offsets, axis);
  const bool is_range = offsets.is(Opcode::Iota) && op.opcode != Opcode::ExtU;
  return is_range || distance < std::min(facts.consecutive, facts.divisor) ? step : at_best_likely(step);
}

Step Steps::elementwise(const Op& op, uint32_t bit) const {
  const Value& last = *op.operands.back();
  const Step a = of(*op.operands[0], bit);
  Step b = of(last, bit);
  const std::optional<int64_t> constant = constant_integer(last);
  const bool is_shift = constant && *constant >= 0 && *constant < 30;
  const auto either = [](Step x, Step y) {
    return x.is_known() && y.is_known() ? at_best_likely(x.size != 0 ? x : y) : Step{};
  };
  switch (op.opcode) {
    case Opcode::AddPtr: b = widened(op, bit); [[fallthrough]];
    case Opcode::Add: return step_of_size(std::max(a.kind, b.kind), a.size + b.size);
    case Opcode::Sub: return step_of_size(std::max(a.kind, b.kind), a.size - b.size);
    case Opcode::Mul: return constant ? times(a, constant) : times(b, constant_integer(*op.operands[0]));
    case Opcode::Shl: return is_shift ? times(a, int64_t{1} << *constant) : Step{};
    case Opcode::ExtS:
    case Opcode::ExtU: return widened(op, bit);
    case Opcode::Trunc: return a;
    case Opcode::Abs: return at_best_likely(a);
    case Opcode::ShrS:
    case Opcode::ShrU: return is_shift ? at_best_likely({a.kind, a.size >> *constant}) : Step{};
    // A divisor that is not a constant is taken to be large.
    case Opcode::DivS:
    case Opcode::DivU:
      return stays(b) ? at_best_likely({a.kind, constant > 0 ? a.size / *constant : 0}) : Step{};
    case Opcode::RemU:
      if (a.is_exact() && constant > 0 && std::has_single_bit(static_cast<uint64_t>(*constant)) &&
          a.size % *constant == 0)
        return kRepeats;
      [[fallthrough]];
    case Opcode::RemS:
      return stays(b) ? at_best_likely({a.kind, constant > 0 ? a.size % *constant : a.size}) : Step{};
    case Opcode::And: return constant ? at_best_likely({a.kind, a.size & *constant}) : Step{};
    case Opcode::MinS:
    case Opcode::MaxS: return either(a, b);
    case Opcode::Select: return either(of(*op.operands[1], bit), b);
    default: return {};
  }
}

}  // namespace tilewright
