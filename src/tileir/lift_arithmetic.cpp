// lift_arithmetic.cpp: elementwise ops, conversions and products.
#include <algorithm>

#include "tileir/elementwise.h"
#include "tileir/lifter.h"

namespace tilewright::tileir {
namespace {

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

Element element_of(const Lifting& at, Id id) { return at.tile_type(id).element; }

// ---- Formats that our IR lacks ----

/// An operand as a float of our IR.
Term real_operand(const Lifting& at, size_t index) {
  const Term held = at.operand(index);
  const Element element = element_of(at, at.op.operands[index]);
  if (element != Element::E8M0 && element != Element::E2M1) return held;
  const Term code = held.to(Scalar::I32, false);
  if (element == Element::E8M0) {
    const Term power =
        (code << 23).apply(Opcode::MaxS, code.integer(1 << 22)).cast(Opcode::Bitcast, Scalar::F32);
    return (code == 255).choose(power.real(kNotANumber), power);
  }
  // At the low end of an f32's exponent, these bits mean the number times 2^-126.
  return ((code & 7) << 22 | (code & 8) << 28).cast(Opcode::Bitcast, Scalar::F32) * 0x1p126;
}

Term to_tf32(Term x, uint8_t rounding) {
  Term bits = x.bits();
  if (rounding == kNearestEven) bits = bits + 0xfff + (bits >> 13 & 1);
  if (rounding == kNearestAway) bits = bits + 0x1000;
  return (x != x).choose(x.real(kNotANumber), (bits & ~0x1fff).from_bits(x.type()));
}

Term to_e8m0(Term x, uint8_t rounding) {
  const Term bits = x.apply(Opcode::FAbs).bits();
  const Term exponent =
      rounding == kUp ? (bits > (1 << 22)).choose((bits + 0x7fffff) >> 23, bits.integer(0)) : bits >> 23;
  return (x != x).choose(bits.integer(255), exponent.apply(Opcode::MinS, bits.integer(254))).to(Scalar::I8);
}

/// Counts the midpoints below the magnitude. A tie goes to the even code.
Term to_e2m1(Term x) {
  const Term size = x.apply(Opcode::FAbs);
  Term code = x.bits() >> 28 & 8;
  bool tie_goes_up = false;
  for (const double midpoint : {0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0}) {
    code = code + (tie_goes_up ? size >= midpoint : size > midpoint).to(Scalar::I32, false);
    tie_goes_up = !tie_goes_up;
  }
  return code.to(Scalar::I8);
}

Term convert_float(const Lifting& at) {
  const Term x = real_operand(at, 0);
  const uint8_t rounding = at.op.rounding;
  const Element to = element_of(at, at.op.results[0]);
  at.require(x.type().is_float(), "needs floats");
  if (to == Element::TF32) return to_tf32(x.to(Scalar::F32), rounding);
  if (to == Element::E8M0) return to_e8m0(x.to(Scalar::F32), rounding);
  if (to == Element::E2M1) return to_e2m1(x.to(Scalar::F32));
  const Term result = x.to(holder_of(to));
  if (rounding == kNearestEven || bits_of(to) > bits_of(x.type().scalar) || result.type() == x.type())
    return result;
  if (rounding > kUp) at.refuse("a conversion that rounds ties away from zero");
  static_cast<Value*>(result)->op->attributes["toward_zero"] = int64_t{1};
  if (rounding == kTowardZero) return result;
  const Term back = result.to(x.type().scalar);
  const Term bits = result.bits();
  return (bits + (rounding == kUp ? back < x : back > x).to(bits.type().scalar, false))
      .from_bits(result.type());
}

// ---- Elementwise ops ----

Term flushed(Term x) {
  return (x.apply(Opcode::FAbs) < 0x1p-126).choose((x.bits() & INT32_MIN).from_bits(x.type()), x);
}

/// libdevice computes in f32 or f64.
Term call(const Lifting& at, const std::function<std::string(Scalar)>& symbol, Values operands) {
  const Type type = at.result_type();
  const Scalar wide = type.scalar == Scalar::F64 ? Scalar::F64 : Scalar::F32;
  for (Value*& operand : operands)
    operand = Term(at.builder, operand).to(operand->type.is_float() ? wide : Scalar::I32);
  return Term(at.builder,
              at.builder.value(Opcode::Extern, operands, type.with_scalar(wide), {{"symbol", symbol(wide)}}))
      .to(type.scalar);
}

Term apply_twin(const Lifting& at, const Twin& twin, const Values& operands) {
  const Instruction& op = at.op;
  const auto rounding = static_cast<Rounding>(op.rounding);
  if (twin.opcode == Opcode::Extern)
    return call(
        at, [&](Scalar wide) { return symbol_of(twin.function, wide); }, operands);
  if (rounding != kNearestEven && rounding <= kUp && directed_symbol(op.code, rounding, Scalar::F32)) {
    if (bits_of(at.result_type().scalar) < 32) at.refuse("directed rounding of a 16-bit float");
    return call(
        at, [&](Scalar wide) { return directed_symbol(op.code, rounding, wide).value_or(""); }, operands);
  }
  Opcode opcode = twin.opcode;
  if (op.code == Code::DivF && rounding != kNearestEven) opcode = Opcode::FDiv;
  if (op.code == Code::Sqrt && rounding != kNearestEven) opcode = Opcode::Sqrt;
  if (op.code == Code::MinF && (op.flags & 1) != 0) opcode = Opcode::FMinimum;
  if (op.code == Code::MaxF && (op.flags & 1) != 0) opcode = Opcode::FMaximum;
  return {at.builder, at.builder.value(opcode, operands, at.result_type())};
}

std::optional<Values> elementwise(const Lifting& at) {
  const auto* const twin = std::ranges::find_if(kTwins, [&](const Twin& row) {
    return row.code == at.op.code && row.is_signed == (at.op.is_signed != 0);
  });
  if (twin == kTwins.end()) return std::nullopt;
  const bool flushes = (at.op.flags & flush_flag(at.op.code)) != 0 && at.result_type().scalar == Scalar::F32;
  Values operands;
  for (size_t i = 0; i < at.op.operands.size(); ++i)
    operands.push_back(flushes ? flushed(at.operand(i)) : at.operand(i));
  const Term result = apply_twin(at, *twin, operands);
  return Values{flushes ? flushed(result) : result};
}

Term divide(const Lifting& at) {
  const Term a = at.operand(0);
  const Term b = at.operand(1);
  const bool is_signed = at.op.is_signed != 0;
  const Term quotient = a.apply(is_signed ? Opcode::DivS : Opcode::DivU, b);
  if (at.op.rounding != kUp && at.op.rounding != kDown) return quotient;
  const Term remainder = a.apply(is_signed ? Opcode::RemS : Opcode::RemU, b);
  // Arithmetic rather than a select, because the host can bound it for the guards of a view.
  const Term one = a.integer(1);
  const auto sign_of = [&](Term x) { return x.apply(Opcode::MinS, one).apply(Opcode::MaxS, a.integer(-1)); };
  if (!is_signed) return quotient + remainder.apply(Opcode::MinU, one);
  return quotient + (sign_of(remainder) * sign_of(b))
                        .apply(at.op.rounding == kUp ? Opcode::MaxS : Opcode::MinS, a.integer(0));
}

Term compare(const Lifting& at) {
  const Instruction& op = at.op;
  const char* integer_prefix = op.predicate < 2 ? "" : op.is_signed != 0 ? "s" : "u";
  const char* prefix = op.code == Code::CmpI ? integer_prefix : op.ordered != 0 ? "o" : "u";
  return real_operand(at, 0).compare(cat(prefix, kPredicates[op.predicate]), real_operand(at, 1));
}

Term to_integer(const Lifting& at) {
  return real_operand(at, 0).cast(at.op.is_signed != 0 ? Opcode::FToS : Opcode::FToU,
                                  at.result_type().scalar);
}

Term from_integer(const Lifting& at) {
  const Element to = element_of(at, at.op.results[0]);
  const Term x = at.operand(0).cast(at.op.is_signed != 0 ? Opcode::SToF : Opcode::UToF,
                                    to == Element::E2M1 ? Scalar::F32 : holder_of(to));
  return to == Element::E2M1 ? to_e2m1(x) : to == Element::TF32 ? to_tf32(x, kNearestEven) : x;
}

Term assume(const Lifting& at) {
  const Term x = at.operand(0);
  if (!at.state.options.checked) return x;
  const Claim& claim = at.op.claim;
  if (claim.divisor > 1)
    at.check((x.bits() & (claim.divisor - 1)) == 0, cat("assumed a multiple of ", claim.divisor));
  if (claim.least) at.check(x >= x.integer(*claim.least), cat("assumed at least ", *claim.least));
  if (claim.greatest) at.check(x.integer(*claim.greatest) >= x, cat("assumed at most ", *claim.greatest));
  return x;
}

// ---- Products ----

Term product(const Lifting& at) {
  Values operands{at.operand(0), at.operand(1), at.operand(2)};
  Attributes attributes;
  if (at.op.code == Code::MmaI && (at.op.is_signed == 0 || at.op.rhs_signed == 0)) {
    operands[0] = at.operand(0).to(Scalar::I32, at.op.is_signed != 0);
    operands[1] = at.operand(1).to(Scalar::I32, at.op.rhs_signed != 0);
  }
  for (size_t i = 0; at.op.code == Code::MmaScaled && i < 2; ++i) {
    const Term factor = real_operand(at, i).to(Scalar::F32);
    operands[i] = factor * real_operand(at, 3 + i).to(Scalar::F32).repeat(factor.shape(), false);
  }
  if (operands[0]->type.scalar == Scalar::F32)
    attributes["precision"] = element_of(at, at.op.operands[0]) == Element::F32 ? "ieee" : "tf32";
  return {at.builder, at.builder.value(Opcode::Dot, operands, at.result_type(), attributes)};
}

}  // namespace

std::optional<Values> lift_arithmetic(const Lifting& at) {
  switch (at.op.code) {
    case Code::NegI: return Values{at.operand(0).integer(0) - at.operand(0)};
    case Code::DivI: return Values{divide(at)};
    case Code::PowI:
      return Values{call(
          at, [](Scalar wide) { return symbol_of("powi", wide); }, at.values(at.op.operands))};
    case Code::CmpI:
    case Code::CmpF: return Values{compare(at)};
    case Code::FToF: return Values{convert_float(at)};
    case Code::FToI: return Values{to_integer(at)};
    case Code::IToF: return Values{from_integer(at)};
    case Code::Bitcast:
    case Code::IntToPtr:
    case Code::PtrToInt:
    case Code::PtrToPtr: return Values{at.operand(0).from_bits(at.result_type())};
    case Code::Assume: return Values{assume(at)};
    case Code::MmaF:
    case Code::MmaI:
    case Code::MmaScaled: return Values{product(at)};
    default: return elementwise(at);
  }
}

}  // namespace tilewright::tileir
