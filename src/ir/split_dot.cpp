#include "ir/split_dot.h"

#include <limits>

namespace tilewright {
namespace {

Value* compare_magnitude(Builder& builder, Value* x, const char* predicate, double bound) {
  return builder.value(Opcode::FCmp,
                       {builder.value(Opcode::FAbs, {x}, x->type), builder.real(x->type, bound)},
                       x->type.with_scalar(Scalar::I1), {{"predicate", predicate}});
}

/// Adds `increment` to the bits of an f32, and clears the `dropped` lowest.
Value* without_low_bits(Builder& builder, Value* x, int dropped, Value* increment = nullptr) {
  const Type words = x->type.with_scalar(Scalar::I32);
  Value* bits = builder.value(Opcode::Bitcast, {x}, words);
  if (increment != nullptr) bits = builder.binary(Opcode::Add, bits, increment);
  bits = builder.binary(Opcode::And, bits, builder.integer(words, -(int64_t{1} << dropped)));
  return builder.value(Opcode::Bitcast, {bits}, x->type);
}

/// From here on a first part is truncated, because rounding could make it infinite.
constexpr double kHuge = 0x1p127;

Values tf32_parts(Builder& builder, Value* x) {
  constexpr int kDropped = 13;
  const Type words = x->type.with_scalar(Scalar::I32);
  Value* rounds = compare_magnitude(builder, x, "olt", kHuge);
  Value* half = builder.integer(words, 1 << (kDropped - 1));
  Value* first = without_low_bits(builder, x, kDropped,
                                  builder.value(Opcode::Select, {rounds, half, builder.zero(words)}, words));
  return {first, builder.binary(Opcode::FSub, x, first)};
}

Values bf16_parts(Builder& builder, Value* x, size_t count) {
  constexpr int kDropped = 16;
  const Type narrow = x->type.with_scalar(Scalar::BF16);
  Value* is_huge = compare_magnitude(builder, x, "oge", kHuge);
  Value* safe = builder.value(Opcode::Select, {is_huge, without_low_bits(builder, x, kDropped), x}, x->type);
  Values parts{builder.value(Opcode::FCast, {safe}, narrow)};
  while (parts.size() < count) {
    x = builder.binary(Opcode::FSub, x, builder.value(Opcode::FCast, {parts.back()}, x->type));
    parts.push_back(builder.value(Opcode::FCast, {x}, narrow));
  }
  return parts;
}

}  // namespace

Value* split_dot(Builder& builder, const Op& dot) {
  if (dot.opcode != Opcode::Dot || dot.operands[0]->type.scalar != Scalar::F32 ||
      !dot.attributes.contains("precision"))
    return nullptr;
  const std::string& precision = dot.text("precision");
  if (precision == "tf32" || precision == "ieee") return nullptr;
  const bool is_tf32 = precision == "tf32x3";
  const size_t count = precision == "bf16x6" ? 3 : 2;
  const auto parts_of = [&](Value* x) {
    return is_tf32 ? tf32_parts(builder, x) : bf16_parts(builder, x, count);
  };
  const Values a = parts_of(dot.operands[0]);
  const Values b = parts_of(dot.operands[1]);

  const Type& type = dot.result()->type;
  const Attributes attributes = is_tf32 ? Attributes{{"precision", "tf32"}} : Attributes{};
  // The smallest products come first, and the addend last: tensor cores truncate what they add.
  Value* sum = builder.zero(type);
  for (size_t rank = count - 1; rank > 0; --rank)
    for (size_t i = 0; i <= rank; ++i)
      sum = builder.value(Opcode::Dot, {a[rank - i], b[i], sum}, type, attributes);
  // Where these are not finite, neither is the first parts' product, which alone has the right sign.
  Value* is_finite = compare_magnitude(builder, sum, "olt", std::numeric_limits<double>::infinity());
  sum = builder.value(Opcode::Select, {is_finite, sum, builder.zero(type)}, type);
  sum = builder.value(Opcode::Dot, {a[0], b[0], sum}, type, attributes);
  return is_zero(*dot.operands[2]) ? sum : builder.binary(Opcode::FAdd, dot.operands[2], sum);
}

}  // namespace tilewright
