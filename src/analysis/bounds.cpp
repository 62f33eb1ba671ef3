#include "analysis/bounds.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tilewright {
namespace {

constexpr int kSmallBits = 24;
constexpr int64_t kSmall = (int64_t{1} << kSmallBits) - 1;

std::optional<Bounds> bounds_of_constant(const Op& constant) {
  if (!constant.result()->type.is_float())
    return Bounds{constant.integer("value"), constant.integer("value")};
  const double number = constant.real("value");
  if (std::abs(number) > kSmall || number != std::floor(number) || (number == 0 && std::signbit(number)))
    return std::nullopt;
  return Bounds{static_cast<int64_t>(number), static_cast<int64_t>(number)};
}

std::optional<Bounds> combined(Opcode opcode, Bounds a, Bounds b) {
  using enum Opcode;
  const bool counts = a.low >= 0 && b.low >= 0;
  const bool shifts = b.within(0, kSmallBits);
  if (opcode == Add || opcode == FAdd) return Bounds{a.low + b.low, a.high + b.high};
  if (opcode == Sub || opcode == FSub) return Bounds{a.low - b.high, a.high - b.low};
  if (opcode == Select || opcode == Join) return Bounds{std::min(a.low, b.low), std::max(a.high, b.high)};
  if (opcode == ShrS && shifts)
    return Bounds{std::min(a.low >> b.low, a.low >> b.high), std::max(a.high >> b.low, a.high >> b.high)};
  if (!counts) return std::nullopt;
  if (opcode == Mul) return Bounds{a.low * b.low, a.high * b.high};
  if (opcode == Shl && shifts) return Bounds{a.low << b.low, a.high << b.high};
  if ((opcode == DivS || opcode == DivU) && b.low > 0) return Bounds{a.low / b.high, a.high / b.low};
  if (opcode == RemS && b.low > 0) return Bounds{0, std::min(a.high, b.high - 1)};
  if (opcode == Or || opcode == Xor)
    return Bounds{
        0, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(a.high, b.high)) + 1)) - 1};
  return std::nullopt;
}

}  // namespace

Bounds whole_numbers_in(Scalar scalar) {
  switch (scalar) {
    case Scalar::I1: return {0, -1};  // Its sign depends on the op that reads it.
    case Scalar::I8: return {INT8_MIN, INT8_MAX};
    case Scalar::I16: return {INT16_MIN, INT16_MAX};
    case Scalar::F8E4M3: return {-16, 16};
    case Scalar::F8E5M2: return {-8, 8};
    case Scalar::F16: return {-2048, 2048};
    case Scalar::BF16: return {-256, 256};
    default: return {-kSmall, kSmall};
  }
}

std::optional<Bounds> WholeNumbers::of(const Value& value) {
  if (const auto found = known_.find(&value); found != known_.end()) return found->second;
  const Type& type = value.type;
  std::optional<Bounds> bounds = value.op != nullptr ? exactly(*value.op) : std::nullopt;
  if (!bounds && type.is_integer() && (type.scalar == Scalar::I8 || type.scalar == Scalar::I16))
    bounds = whole_numbers_in(type.scalar);
  return known_[&value] = bounds;
}

bool WholeNumbers::is_within(const Value& value, int64_t least, int64_t most) {
  const auto bounds = of(value);
  return bounds && bounds->within(least, most);
}

std::optional<Bounds> WholeNumbers::exactly(const Op& op) {
  if (op.results.size() != 1 || !(op.result()->type.is_integer() || op.result()->type.is_float()))
    return std::nullopt;
  const Bounds held = whole_numbers_in(op.result()->type.scalar);
  const auto bounds = unrounded(op);
  return bounds && bounds->within(held.low, held.high) ? bounds : std::nullopt;
}

std::optional<Bounds> WholeNumbers::without_sign(const Value& integer) {
  if (const auto bounds = of(integer); bounds && bounds->low >= 0) return bounds;
  const int bits = bits_of(integer.type.scalar);
  return bits <= 32 ? std::optional(Bounds{0, (int64_t{1} << bits) - 1}) : std::nullopt;
}

std::optional<Bounds> WholeNumbers::unrounded(const Op& op) {
  using enum Opcode;
  if (op.opcode == Constant) return bounds_of_constant(op);
  if (op.opcode == Iota)
    return Bounds{op.integer("start"), op.integer("start") + op.result()->type.elements() - 1};
  if (op.operands.empty()) return std::nullopt;
  const Value& first = *op.operands[op.opcode == Select ? 1 : 0];
  const Value& last = *op.operands.back();
  switch (op.opcode) {
    case Splat:
    case Broadcast:
    case Reshape:
    case Transpose:
    case ExtS:
    case Trunc:
    case SToF:
    case FCast: return of(first);
    case ExtU:
    case UToF: return without_sign(first);
    case And:
      for (const Value* mask : {&last, &first})
        if (const auto bounds = of(*mask); bounds && bounds->low >= 0) return Bounds{0, bounds->high};
      return std::nullopt;
    case RemU:
      return is_within(last, 1, kSmall) ? std::optional(Bounds{0, of(last).value_or(Bounds{}).high - 1})
                                        : std::nullopt;
    case ShrU: {
      const auto [bits, shift] = std::pair(without_sign(first), of(last));
      if (!bits || !shift || !shift->within(0, 31)) return std::nullopt;
      return Bounds{0, bits->high >> shift->low};
    }
    default: break;
  }
  if (op.operands.size() < 2 || (!op.has(kElementwise) && op.opcode != Join)) return std::nullopt;
  const auto [a, b] = std::pair(of(first), of(last));
  return a && b ? combined(op.opcode, *a, *b) : std::nullopt;
}

}  // namespace tilewright
