#include "passes/unpack_operands.h"

#include <algorithm>
#include <bit>

#include "analysis/alignment.h"
#include "analysis/bounds.h"
#include "analysis/slice.h"
#include "ir/builder.h"

namespace tilewright {
namespace {

constexpr int kWordBits = 32;
/// See `unpack` in ops.def.
constexpr int64_t kMostZero = 128;

/// Some bits of each element of `words`.
struct Field {
  Value* words = nullptr;
  Value* shifts = nullptr;  ///< Null for none.
  int width = 0;
  bool is_signed = false;
};

bool rearranges(const Value& value) {
  return value.is(Opcode::Splat) || value.is(Opcode::Broadcast) || value.is(Opcode::Reshape) ||
         value.is(Opcode::Transpose);
}
bool extends(const Value& value) { return value.is(Opcode::ExtS) || value.is(Opcode::ExtU); }
bool shifts_right(const Value& value) { return value.is(Opcode::ShrS) || value.is(Opcode::ShrU); }
bool is_width(int64_t bits) { return bits > 0 && 8 % bits == 0; }

class FieldFinder {
 public:
  FieldFinder(const Kernel& kernel, WholeNumbers& numbers) : alignment_(kernel), numbers_(numbers) {}

  /// The field that equals `integer`.
  std::optional<Field> find(Value* integer, bool is_signed) {
    if (bits_of(integer->type.scalar) < 8) return std::nullopt;
    is_signed &= !numbers_.is_within(*integer, 0, INT64_MAX);
    if (integer->is(Opcode::ExtU) || (integer->is(Opcode::ExtS) && numbers_.of(*integer) &&
                                      (is_signed || numbers_.is_within(*integer, 0, INT64_MAX))))
      return find(integer->op->operands[0], integer->is(Opcode::ExtS));
    if (const auto field = spelt_out(*integer, is_signed)) return field;
    for (const int width : {4, 8}) {
      const int64_t low = is_signed ? -(1 << (width - 1)) : 0;
      if (bits_of(integer->type.scalar) == width || numbers_.is_within(*integer, low, low + (1 << width) - 1))
        return narrowest({integer, nullptr, width, is_signed});
    }
    return std::nullopt;
  }

 private:
  std::optional<Field> spelt_out(const Value& integer, bool is_signed) {
    if (shifts_right(integer) && integer.is(Opcode::ShrS) == is_signed) {
      const int64_t shift = constant_integer(*integer.op->operands[1]).value_or(0);
      const int64_t width = bits_of(integer.type.scalar) - std::max<int64_t>(shift, 0);
      if (shift > 0 && is_width(width) && integer.type.scalar != Scalar::I64)
        return narrowest(
            {integer.op->operands[0], integer.op->operands[1], static_cast<int>(width), is_signed});
    }
    if (!integer.is(Opcode::And)) return std::nullopt;
    const auto mask = static_cast<uint64_t>(constant_integer(*integer.op->operands[1]).value_or(0));
    const int width = std::countr_one(mask);
    if (!is_width(width) || mask >> width != 0) return std::nullopt;
    Value* masked = integer.op->operands[0];
    if (shifts_right(*masked)) {
      const Field shifted{masked->op->operands[0], masked->op->operands[1], width};
      if (lies_within(shifted, std::min(kWordBits, bits_of(masked->type.scalar))) && is_aligned(shifted))
        return narrowest(shifted);
    }
    return narrowest({masked, nullptr, width});
  }

  bool lies_within(const Field& field, int bits) {
    return field.shifts == nullptr ? field.width <= bits
                                   : numbers_.is_within(*field.shifts, 0, bits - field.width);
  }

  bool is_aligned(const Field& field) const {
    const AxisFacts& facts = alignment_.of(*field.shifts, 0);
    return field.width == 1 || (facts.consecutive == 1 && facts.divisor >= field.width);
  }

  /// The same field of the words as they were loaded.
  Field narrowest(Field field) {
    while (extends(*field.words) && lies_within(field, bits_of(field.words->op->operands[0]->type.scalar)))
      field.words = field.words->op->operands[0];
    return field;
  }

  const Alignment alignment_;
  WholeNumbers& numbers_;
};

/// Computes values again in one 16-bit type. Each function gives null unless its result is exact.
class Unpacker {
 public:
  Unpacker(Op& conversion, WholeNumbers& numbers, FieldFinder& fields)
      : builder_(Builder::before(conversion)),
        half_(conversion.result()->type.scalar),
        numbers_(numbers),
        fields_(fields) {}

  /// Just as `op` rounds it.
  Value* rounded(const Op& op) {
    if (op.opcode != Opcode::FCast) return whole(op.result());
    Value* wide = op.operands[0];
    if (op.flag("toward_zero") || wide->type.scalar != Scalar::F32) return nullptr;
    if (!wide->is(Opcode::FMul)) return whole(wide);
    const Values& factors = wide->op->operands;
    for (const size_t side : {0, 1}) {
      Value* scale = numbers_.of(*factors[side]) ? unwidened(factors[1 - side]) : nullptr;
      if (Value* levels = scale != nullptr ? whole(factors[side]) : nullptr)
        return builder_.binary(Opcode::FMul, levels, scale);
    }
    return nullptr;
  }

 private:
  Type halves(const Value& like) const { return like.type.with_scalar(half_); }

  Value* rearranged(const Op& op, Value* source) {
    if (source == nullptr) return nullptr;
    return builder_.value(op.opcode, {source}, op.result()->type.with_scalar(source->type.scalar),
                          op.attributes);
  }

  Value* unwidened(Value* value) {
    if (value->type.scalar == half_) return value;
    if (value->is(Opcode::FCast) && value->type.scalar == Scalar::F32)
      return unwidened(value->op->operands[0]);
    return rearranges(*value) ? rearranged(*value->op, unwidened(value->op->operands[0])) : nullptr;
  }

  /// For a float that is a small whole number, or an integer.
  Value* whole(Value* value, Value* zero = nullptr) {
    const Bounds held = whole_numbers_in(half_);
    const auto bounds = numbers_.of(*value);
    if (!bounds || !bounds->within(held.low, held.high)) return nullptr;
    if (bounds->low == bounds->high)
      return less(builder_.real(halves(*value), static_cast<double>(bounds->low)), zero);
    using enum Opcode;
    if (rearranges(*value)) return less(rearranged(*value->op, whole(value->op->operands[0])), zero);
    if ((value->is(Sub) || value->is(FSub)) && zero == nullptr && numbers_.exactly(*value->op))
      if (Value* both = difference(*value->op)) return both;
    if (value->type.is_integer()) return unpacked(value, true, zero);
    if (value->is(UToF) && !numbers_.is_within(*value->op->operands[0], 0, INT64_MAX))
      return unpacked(value->op->operands[0], false, zero);
    return value->is(SToF) || value->is(UToF) || value->is(FCast) ? whole(value->op->operands[0], zero)
                                                                  : nullptr;
  }

  Value* difference(const Op& op) {
    Value* zero = whole(op.operands[1]);
    if (zero == nullptr) return nullptr;
    return numbers_.is_within(*op.operands[1], -kMostZero, kMostZero) ? whole(op.operands[0], zero)
                                                                      : less(whole(op.operands[0]), zero);
  }

  Value* less(Value* value, Value* zero) {
    return value == nullptr || zero == nullptr ? value : builder_.binary(Opcode::FSub, value, zero);
  }

  Value* unpacked(Value* integer, bool is_signed, Value* zero) {
    const auto field = fields_.find(integer, is_signed);
    if (!field) return nullptr;
    const Type words = integer->type.with_scalar(Scalar::I32);
    Attributes attributes{{"width", int64_t{field->width}}};
    if (field->is_signed) attributes["sign_bit"] = int64_t{1};
    return builder_.value(
        Opcode::Unpack,
        {as_words(field->words),
         field->shifts != nullptr ? builder_.resize(field->shifts, Scalar::I32) : builder_.zero(words),
         zero != nullptr ? zero : builder_.zero(halves(*integer))},
        halves(*integer), attributes);
  }

  Value* as_words(Value* integer) {
    if (bits_of(integer->type.scalar) >= kWordBits) return builder_.resize(integer, Scalar::I32);
    return builder_.value(Opcode::ExtU, {integer}, integer->type.with_scalar(Scalar::I32));
  }

  Builder builder_;
  Scalar half_;
  WholeNumbers& numbers_;
  FieldFinder& fields_;
};

/// `tl.interleave(x, x)` is how kernels repeat a word. As a broadcast, it asks nothing of the layout.
void repeat_by_broadcast(Op& join) {
  Shape thin = join.result()->type.shape;
  thin.back() = 1;
  Value* source = join.operands[0];
  join.operands = {Builder::before(join).value(Opcode::Reshape, {source}, source->type.with_shape(thin))};
  join.opcode = Opcode::Broadcast;
}

bool converts_to_halves(const Op& op) {
  return (op.opcode == Opcode::FCast || op.opcode == Opcode::SToF || op.opcode == Opcode::UToF ||
          op.opcode == Opcode::FSub) &&
         op.result()->type.is_tensor() && bits_of(op.result()->type.scalar) == 16;
}

}  // namespace

std::vector<Location> unpack_operands(Kernel& kernel) {
  std::vector<Op*> ops = all_ops(*kernel.body);
  Slice operands([](const Value& value) { return value.is(Opcode::Dot) || !value.type.is_tensor(); });
  for (const Op* op : ops)
    for (size_t side = 0; op->opcode == Opcode::Dot && side < 2; ++side)
      if (!op->operands[side]->is(Opcode::Dot)) operands.add(*op->operands[side]);
  std::erase_if(ops, [&](const Op* op) { return !operands.contains(*op); });
  for (Op* op : ops)
    if (op->opcode == Opcode::Join && op->operands[0] == op->operands[1] && op->operands[0]->type.is_tensor())
      repeat_by_broadcast(*op);

  WholeNumbers numbers;
  std::erase_if(ops, [&](const Op* op) {
    if (!converts_to_halves(*op)) return true;
    const Value& source = *op->operands[0];
    return !numbers.of(*op->result()) && !(source.is(Opcode::FMul) && (numbers.of(*source.op->operands[0]) ||
                                                                       numbers.of(*source.op->operands[1])));
  });
  if (ops.empty()) return {};
  FieldFinder fields(kernel, numbers);
  ValueMap replaced;
  std::vector<Location> places;
  for (Op* op : ops) {
    Value* unpacked = Unpacker(*op, numbers, fields).rounded(*op);
    if (unpacked == nullptr) continue;
    (replaced[op->result()] = unpacked)->name = op->result()->name;
    places.push_back(op->location);
  }
  replace_uses(*kernel.body, replaced);
  return places;
}

}  // namespace tilewright
