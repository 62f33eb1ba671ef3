#include "cpu/lower.h"

#include <numeric>

#include "ir/widen.h"

namespace tilewright::cpu {
namespace {

/// Replaces each op for which `rewrite` gives results. Says whether there was any.
bool rewrite_ops(Kernel& kernel, std::optional<Values> (*rewrite)(Builder&, Op&)) {
  ValueMap replacements;
  std::vector<Op*> replaced;
  for (Op* op : all_ops(*kernel.body)) {
    Builder builder = Builder::before(*op);
    const std::optional<Values> results = rewrite(builder, *op);
    if (!results) continue;
    for (size_t i = 0; i < results->size(); ++i) replacements[op->result(i)] = (*results)[i];
    replaced.push_back(op);
  }
  replace_uses(*kernel.body, replacements);
  for (Op* op : replaced) op->erase();
  return !replaced.empty();
}

// ---- Reductions and scans ----

Value* reshape(Builder& builder, Value* value, const Shape& shape) {
  return builder.value(Opcode::Reshape, {value}, value->type.with_shape(shape));
}

Value* with_axis_last(Builder& builder, Value* value, int64_t axis) {
  std::vector<int64_t> order(value->type.shape.size());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + axis);
  order.push_back(axis);
  Shape shape;
  for (const int64_t source : order) shape.push_back(value->type.shape[source]);
  return builder.value(Opcode::Transpose, {value}, value->type.with_shape(shape), {{"order", order}});
}

/// Combines neighbours until one element is left of each row.
Values reduce(Builder& builder, const Op& op) {
  const int64_t axis = op.integer("axis");
  Values rows;
  for (Value* operand : op.operands)
    rows.push_back(axis + 1 == operand->type.rank() ? operand : with_axis_last(builder, operand, axis));
  for (int64_t count = rows[0]->type.elements() / 2; count >= op.result()->type.elements(); count /= 2) {
    Values sides(2 * rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      const Type half = rows[i]->type.with_shape({count});
      const Op& split = builder.create(Opcode::Split, {reshape(builder, rows[i], {count, 2})}, {half, half});
      sides[i] = split.result(0);
      sides[rows.size() + i] = split.result(1);
    }
    rows = widen(builder, op.region(), sides, builder.integer(Type::of(Scalar::I1, {count}), 1));
  }
  for (Value*& row : rows) row = reshape(builder, row, op.result()->type.shape);
  return rows;
}

/// Each element takes in the one at distance 1 before it, then 2, then 4, and so on.
Values scan(Builder& builder, const Op& op) {
  const Shape& shape = op.result()->type.shape;
  const auto axis = shape.begin() + op.integer("axis");
  const int64_t pitch = std::accumulate(axis + 1, shape.end(), int64_t{1}, std::multiplies());
  const Type indices = Type::of(Scalar::I32, {op.result()->type.elements()});
  const auto constant = [&](int64_t number) { return builder.integer(indices, number); };

  Values sums;
  for (Value* operand : op.operands) sums.push_back(reshape(builder, operand, indices.shape));
  Value* index = builder.value(Opcode::Iota, {}, indices, {{"start", int64_t{0}}});
  Value* axis_bits = constant((*axis - 1) * pitch);
  Value* travelled = builder.binary(Opcode::And, index, axis_bits);
  if (op.flag("reverse")) travelled = builder.binary(Opcode::Xor, travelled, axis_bits);
  for (int64_t distance = 1; distance < *axis; distance *= 2) {
    Value* gap = constant(distance * pitch);
    Value* active = builder.compare("sge", travelled, gap);
    Value* earlier = builder.binary(op.flag("reverse") ? Opcode::Add : Opcode::Sub, index, gap);
    Values sides;
    for (Value* sum : sums)
      sides.push_back(builder.value(Opcode::Gather, {sum, earlier}, sum->type, {{"axis", int64_t{0}}}));
    sides.insert(sides.end(), sums.begin(), sums.end());
    const Values combined = widen(builder, op.region(), sides, active);
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] = builder.value(Opcode::Select, {active, combined[i], sums[i]}, sums[i]->type);
  }
  for (Value*& sum : sums) sum = reshape(builder, sum, shape);
  return sums;
}

std::optional<Values> expand_combiner(Builder& builder, Op& op) {
  if (op.opcode == Opcode::Reduce) return reduce(builder, op);
  if (op.opcode == Opcode::Scan) return scan(builder, op);
  return std::nullopt;
}

// ---- Narrow types ----

bool is_narrow(const Type& type) { return !type.pointer && bits_of(type.scalar) < 32; }

/// Between integers, or between floats.
Value* convert(Builder& builder, Value* value, Scalar to, bool is_signed = true) {
  const Scalar from = value->type.scalar;
  if (from == to) return value;
  const Type type = value->type.with_scalar(to);
  if (is_float(to)) {
    if (is_narrow(value->type) && is_narrow(type)) value = convert(builder, value, Scalar::F32);
    return builder.value(Opcode::FCast, {value}, type);
  }
  return is_signed || bits_of(to) < bits_of(from) ? builder.resize(value, to)
                                                  : builder.value(Opcode::ExtU, {value}, type);
}

bool reads_unsigned(const Op& op) {
  using enum Opcode;
  for (const Opcode opcode : {MulHiU, DivU, RemU, ShrU, MinU, MaxU, UToF})
    if (op.opcode == opcode) return true;
  return op.opcode == Cmp && op.text("predicate").starts_with('u');
}

/// Rounds an i64 that an f64 cannot hold to an odd multiple of 2^11, which it can. Rounding that to a narrow
/// float gives the same as rounding once.
Value* fit_f64(Builder& builder, Value* integer, bool is_signed) {
  const auto with = [&](Opcode opcode, Value* value, int64_t number) {
    return builder.binary(opcode, value, builder.integer(integer->type, number));
  };
  Value* sticky = with(Opcode::Add, with(Opcode::And, integer, 0x7ff), 0x7ff);
  Value* odd = with(Opcode::And, builder.binary(Opcode::Or, integer, sticky), ~0x7ff);
  Value* magnitude = is_signed ? builder.value(Opcode::Abs, {integer}, integer->type) : integer;
  Value* fits = builder.compare("ult", magnitude, builder.integer(integer->type, int64_t{1} << 53));
  return builder.value(Opcode::Select, {fits, integer, odd}, integer->type);
}

/// Computes in a wide type and rounds the result. For + - * / and roots, f32 is wide enough that this
/// gives the same as rounding once. A fused multiply-add, or a large integer, needs f64 for that.
Value* compute_wide(Builder& builder, const Op& op) {
  const bool needs_f64 = op.opcode == Opcode::Fma || op.opcode == Opcode::SToF || op.opcode == Opcode::UToF;
  const auto wide = [&](const Type& type) {
    if (!is_narrow(type)) return type.scalar;
    if (type.is_integer()) return Scalar::I32;
    return needs_f64 ? Scalar::F64 : Scalar::F32;
  };
  Values operands;
  for (Value* operand : op.operands)
    operands.push_back(convert(builder, operand, wide(operand->type), !reads_unsigned(op)));

  const Type& type = op.result()->type;
  if (needs_f64 && operands[0]->type.scalar == Scalar::I64)
    operands[0] = fit_f64(builder, operands[0], op.opcode == Opcode::SToF);
  if (op.opcode == Opcode::Cmp || op.opcode == Opcode::FCmp)
    return builder.value(op.opcode, operands, type, op.attributes);
  Value* result = nullptr;
  if (op.opcode == Opcode::MulHiU) {
    Value* product = builder.binary(Opcode::Mul, operands[0], operands[1]);
    result = builder.binary(Opcode::ShrU, product, builder.integer(product->type, bits_of(type.scalar)));
  } else {
    result = builder.value(op.opcode, operands, type.with_scalar(wide(type)), op.attributes);
  }
  if ((op.opcode == Opcode::FToS || op.opcode == Opcode::FToU) && is_narrow(type))
    result = saturate_to_short(builder, *result->op);
  return convert(builder, result, type.scalar);
}

/// A narrow float's sign changes without rounding, which would saturate an infinity.
Value* change_sign(Builder& builder, const Op& op) {
  const Type& type = op.result()->type;
  const int bits = bits_of(type.scalar);
  Value* word =
      builder.value(Opcode::Bitcast, op.operands, type.with_scalar(bits == 8 ? Scalar::I8 : Scalar::I16));
  const int64_t sign = int64_t{1} << (bits - 1);
  word = op.opcode == Opcode::FNeg ? builder.binary(Opcode::Xor, word, builder.integer(word->type, sign))
                                   : builder.binary(Opcode::And, word, builder.integer(word->type, sign - 1));
  return builder.value(Opcode::Bitcast, {word}, type);
}

/// Tensor cores ignore the low 13 bits of a tf32 operand.
Value* truncate_to_tf32(Builder& builder, Value* value) {
  Value* word = builder.value(Opcode::Bitcast, {value}, value->type.with_scalar(Scalar::I32));
  return builder.value(Opcode::Bitcast,
                       {builder.binary(Opcode::And, word, builder.integer(word->type, ~0x1fff))},
                       value->type);
}

Value* dot(Builder& builder, const Op& op) {
  if (op.operands.size() > 3) throw Unsupported(op.location, "only tcgen05 runs a dot that takes its scales");
  const Type& type = op.result()->type;
  const bool has_64_bits = bits_of(type.scalar) == 64 || bits_of(op.operands[0]->type.scalar) == 64;
  Scalar sum = has_64_bits ? Scalar::I64 : Scalar::I32;
  if (type.is_float()) sum = has_64_bits ? Scalar::F64 : Scalar::F32;
  const bool is_tf32 = op.operands[0]->type.scalar == Scalar::F32 && op.attributes.contains("precision") &&
                       op.text("precision") == "tf32";
  Values operands = op.operands;
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i] =
        convert(builder, is_tf32 && i < 2 ? truncate_to_tf32(builder, operands[i]) : operands[i], sum);
  return convert(builder, builder.value(Opcode::Dot, operands, type.with_scalar(sum)), type.scalar);
}

/// The field goes to the top of its word and back, which extends it.
Value* unpack(Builder& builder, const Op& op) {
  const Type& words = op.operands[0]->type;
  Value* spare = builder.integer(words, 32 - op.integer("width"));
  Value* field =
      builder.binary(Opcode::Shl, builder.binary(Opcode::ShrU, op.operands[0], op.operands[1]), spare);
  field = builder.binary(op.flag("sign_bit") ? Opcode::ShrS : Opcode::ShrU, field, spare);
  Value* level = builder.value(Opcode::SToF, {field}, words.with_scalar(Scalar::F32));
  return convert(builder, builder.binary(Opcode::FSub, level, convert(builder, op.operands[2], Scalar::F32)),
                 op.result()->type.scalar);
}

std::optional<Values> widen_types(Builder& builder, Op& op) {
  using enum Opcode;
  const auto convert_operand = [&](size_t index, Scalar to, bool is_signed = true) {
    op.operands[index] = convert(builder, op.operands[index], to, is_signed);
    return std::nullopt;
  };
  switch (op.opcode) {
    case Dot: return Values{dot(builder, op)};
    case Unpack: return Values{unpack(builder, op)};
    case Gather: return convert_operand(1, Scalar::I32, false);
    case Histogram: return convert_operand(0, Scalar::I64, false);
    case AddPtr: return is_narrow(op.operands[1]->type) ? convert_operand(1, Scalar::I32) : std::nullopt;
    case FCast:
      return is_narrow(op.operands[0]->type) && is_narrow(op.result()->type) ? convert_operand(0, Scalar::F32)
                                                                             : std::nullopt;
    case FNeg:
    case FAbs:
      return is_narrow(op.result()->type) ? std::optional(Values{change_sign(builder, op)}) : std::nullopt;
    // clang-format off
    case And: case Or: case Xor: case ExtS: case ExtU: case Trunc: case Bitcast: case Select: case Extern:
      return std::nullopt;
    // clang-format on
    default: break;
  }
  if (!op.has(kElementwise)) return std::nullopt;
  const bool compares = op.opcode == Cmp || op.opcode == FCmp;
  if (!is_narrow(op.operands[0]->type) && (compares || !is_narrow(op.result()->type))) return std::nullopt;
  return Values{compute_wide(builder, op)};
}

}  // namespace

Kernel lower(const Kernel& kernel) {
  Kernel lowered = clone(kernel);
  // A loop in a combiner leaves a new reduction behind.
  while (rewrite_ops(lowered, expand_combiner)) {
  }
  rewrite_ops(lowered, widen_types);
  return lowered;
}

}  // namespace tilewright::cpu
