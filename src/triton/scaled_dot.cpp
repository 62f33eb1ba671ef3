// scaled_dot.cpp: tl.dot_scaled, as stock Triton computes it where the hardware has no such instruction.
// Each factor is widened to 16 bits and multiplied by its scales in that type.
#include <limits>
#include <numeric>

#include "triton/reader.h"

namespace tilewright::ttir {
namespace {

Value* cast(Builder& builder, Opcode opcode, Value* value, Scalar to) {
  return value->type.scalar == to ? value : builder.value(opcode, {value}, value->type.with_scalar(to));
}

Value* with_constant(Builder& builder, Opcode opcode, Value* value, int64_t number) {
  return builder.binary(opcode, value, builder.integer(value->type, number));
}

Value* swap_last_axes(Builder& builder, Value* value) {
  Shape shape = value->type.shape;
  std::vector<int64_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::iter_swap(order.rbegin(), order.rbegin() + 1);
  std::iter_swap(shape.rbegin(), shape.rbegin() + 1);
  return builder.value(Opcode::Transpose, {value}, value->type.with_shape(shape), {{"order", order}});
}

/// The e2m1 numbers in the low four bits of i16s. Put at the low end of an f16's exponent, their bits mean
/// the number times 2^-14, subnormals included.
Value* decode_e2m1(Builder& builder, Value* nibbles) {
  Value* magnitude = with_constant(builder, Opcode::Shl, with_constant(builder, Opcode::And, nibbles, 7), 9);
  Value* sign = with_constant(builder, Opcode::Shl, with_constant(builder, Opcode::And, nibbles, 8), 12);
  Value* tiny = cast(builder, Opcode::Bitcast, builder.binary(Opcode::Or, magnitude, sign), Scalar::F16);
  return builder.binary(Opcode::FMul, tiny, builder.real(tiny->type, 0x1p14));
}

/// Each byte holds two neighbours, the first in its low bits.
Value* unpack_e2m1(Builder& builder, Value* bytes, bool along_last_axis) {
  Value* words = cast(builder, Opcode::ExtU, bytes, Scalar::I16);
  Value* low = decode_e2m1(builder, words);
  Value* high = decode_e2m1(builder, with_constant(builder, Opcode::ShrU, words, 4));
  Shape shape = low->type.shape;
  shape.push_back(2);
  Value* pairs = builder.value(Opcode::Join, {low, high}, low->type.with_shape(shape));
  shape.pop_back();
  shape[shape.size() - (along_last_axis ? 1 : 2)] *= 2;
  return builder.value(Opcode::Reshape, {along_last_axis ? pairs : swap_last_axes(builder, pairs)},
                       low->type.with_shape(shape));
}

/// Integer scales are e8m0: a bare exponent, with 255 for NaN.
Value* decode_scales(Builder& builder, Value* scales, Scalar to, bool fast_math) {
  if (scales->type.is_float()) return cast(builder, Opcode::FCast, scales, to);
  Value* exponents = cast(builder, Opcode::ExtU, scales, Scalar::I32);
  Value* powers =
      cast(builder, Opcode::Bitcast, with_constant(builder, Opcode::Shl, exponents, 23), Scalar::F32);
  powers = cast(builder, Opcode::FCast, powers, to);
  if (fast_math) return powers;
  Value* is_nan = builder.compare("eq", exponents, builder.integer(exponents->type, 255));
  Value* nan = builder.real(powers->type, std::numeric_limits<double>::quiet_NaN());
  return builder.value(Opcode::Select, {is_nan, nan, powers}, powers->type);
}

/// Repeats each element along `axis`, so that the result has `shape`.
Value* stretch(Builder& builder, Value* value, int axis, const Shape& shape) {
  Shape grouped = value->type.shape;
  grouped.insert(grouped.begin() + axis + 1, 1);
  value = builder.value(Opcode::Reshape, {value}, value->type.with_shape(grouped));
  grouped[axis + 1] = shape[axis] / grouped[axis];
  value = builder.value(Opcode::Broadcast, {value}, value->type.with_shape(grouped));
  return builder.value(Opcode::Reshape, {value}, value->type.with_shape(shape));
}

std::string format_of(const Source& source, bool left) {
  return source.choice(left ? "a_elem_type" : "b_elem_type", 0,
                       {"e4m3", "e5m2", "e2m3", "e3m2", "e2m1", "bf16", "fp16"});
}

/// `scales` may be null. For either side, their last axis runs along the sum.
Value* scaled_factor(Source& source, bool left, Value* scales, Scalar wide) {
  Builder& builder = source.builder;
  Value* factor = source.operand(left ? 0 : 1);
  const int rank = factor->type.rank();
  source.require(rank >= 2 && (scales == nullptr || scales->type.rank() == rank), "needs matrices");
  const std::string format = format_of(source, left);
  if (format == "e2m1")
    factor =
        unpack_e2m1(builder, factor, left == (source.integer_or(left ? "lhs_k_pack" : "rhs_k_pack", 1) != 0));
  if (!factor->type.is_float()) source.unsupported(cat("a scaled dot of ", format, " held in integers"));
  factor = cast(builder, Opcode::FCast, factor, wide);
  if (scales == nullptr) return factor;

  scales = decode_scales(builder, scales, wide, source.integer_or("fastMath", 0) != 0);
  if (!left) scales = swap_last_axes(builder, scales);
  return builder.binary(Opcode::FMul, factor,
                        stretch(builder, scales, rank - (left ? 1 : 2), factor->type.shape));
}

}  // namespace

Value* read_scaled_dot(Source& source) {
  const std::vector<int64_t> present = source.integers("operandSegmentSizes");
  source.require(present.size() == 5, "'operandSegmentSizes' does not match the operands");
  Value* left_scales = present[3] != 0 ? source.operand(3) : nullptr;
  Value* right_scales = present[4] != 0 ? source.operand(source.operand_count() - 1) : nullptr;
  const bool has_f16 = format_of(source, true) == "fp16" || format_of(source, false) == "fp16";
  const Scalar wide = has_f16 ? Scalar::F16 : Scalar::BF16;
  Value* left = scaled_factor(source, true, left_scales, wide);
  Value* right = scaled_factor(source, false, right_scales, wide);
  const std::string formats = cat(left_scales == nullptr ? "plain" : format_of(source, true), " ",
                                  right_scales == nullptr ? "plain" : format_of(source, false));
  return source.builder.value(Opcode::Dot, {left, right, source.operand(2)}, source.result_type(),
                              {{"scaled", formats}});
}

}  // namespace tilewright::ttir
