// Constants and elementwise ops.
#include <algorithm>
#include <bit>
#include <cmath>
#include <iomanip>
#include <map>
#include <utility>

#include "cuda/emitter.h"
#include "support/minifloat.h"

namespace tilewright {
namespace {

using Operands = std::vector<std::string>;

bool is_narrow(const Type& type) { return type.is_float() && bits_of(type.scalar) < 32; }
/// C++ computes on integers of at least 32 bits.
int working_bits(const Type& type) { return std::max(32, bits_of(type.scalar)); }

std::string as_signed(const std::string& x, const Type& type) {
  if (type.scalar == Scalar::I1) return cat("(-i32(", x, "))");
  const std::string cast = cat(name_of(type.scalar), "(", x, ")");
  return bits_of(type.scalar) < 32 ? cat("i32(", cast, ")") : cast;
}

std::string as_unsigned(const std::string& x, const Type& type) {
  return bits_of(type.scalar) < 32 ? cat("u32(", x, ")") : x;
}
std::string widened(const std::string& x, const Type& type) {
  return is_narrow(type) ? cat("widen(", x, ")") : x;
}
std::string narrowed(const std::string& x, const Type& type) {
  return is_narrow(type) ? cat("narrow<", c_type(type), ">(", x, ")") : x;
}

/// C++ leaves a shift by the width or more undefined.
std::string shift(const Op& op, const std::string& value, const std::string& distance) {
  const bool left = op.opcode == Opcode::Shl;
  const int64_t known = constant_integer(*op.operands[1]).value_or(-1);
  if (known >= 0 && known < working_bits(op.result()->type))
    return cat(value, left ? " << " : " >> ", distance);
  return cat(left ? "shift_left(" : "shift_right(", value, ", ", distance, ")");
}

/// The primitive for a division: C++'s own, unless that could be undefined where the op is not.
std::string division(const Op& op) {
  const int64_t divisor = constant_integer(*op.operands[1]).value_or(0);
  const bool is_safe = divisor != 0 && divisor != -1 && op.result()->type.scalar != Scalar::I1;
  return cat(is_safe || op.flag("partial") ? "" : "any_",
             op.opcode == Opcode::DivS || op.opcode == Opcode::DivU ? "quotient" : "remainder");
}

std::string integer_expression(const Op& op, const Operands& x) {
  const Type& type = op.operands[0]->type;
  std::string a = as_unsigned(x[0], type);
  const std::string b = as_unsigned(x.back(), type);
  std::string signed_a = as_signed(x[0], type);
  const std::string signed_pair = cat("(", signed_a, ", ", as_signed(x.back(), type), ")");
  const std::string pair = cat("(", a, ", ", b, ")");
  switch (op.opcode) {
    case Opcode::Add: return a + " + " + b;
    case Opcode::Sub: return a + " - " + b;
    case Opcode::Mul: return a + " * " + b;
    case Opcode::And: return a + " & " + b;
    case Opcode::Or: return a + " | " + b;
    case Opcode::Xor: return a + " ^ " + b;
    case Opcode::Shl:
    case Opcode::ShrU: return shift(op, a, b);
    case Opcode::ShrS: return shift(op, signed_a, b);
    case Opcode::DivS:
    case Opcode::RemS: return division(op) + signed_pair;
    case Opcode::DivU:
    case Opcode::RemU: return division(op) + pair;
    case Opcode::MinS: return "lesser" + signed_pair;
    case Opcode::MinU: return "lesser" + pair;
    case Opcode::MaxS: return "greater" + signed_pair;
    case Opcode::MaxU: return "greater" + pair;
    case Opcode::MulHiU:
      return bits_of(type.scalar) < 32 ? cat(a, " * ", b, " >> ", bits_of(type.scalar))
                                       : "multiply_high" + pair;
    case Opcode::Abs: return cat(signed_a, " < 0 ? -", a, " : ", a);
    case Opcode::ExtS: return signed_a;
    case Opcode::ExtU:
    case Opcode::Trunc: return a;
    default: throw InternalError(cat("no integer expression for ", op.name()));
  }
}

/// The name of a primitive that flushes subnormal f32 unless it is told not to.
std::string flushing(const Emitter& e, const Op& op, std::string_view name) {
  return cat(name, e.flushes || op.result()->type.scalar == Scalar::F64 ? "" : "<false>");
}

/// The sign of an op on f16 or bf16 that has an instruction of its own, or 0.
char sign_of_halves(const Op& op) {
  if (bits_of(op.result()->type.scalar) != 16) return 0;
  return op.opcode == Opcode::FAdd   ? '+'
         : op.opcode == Opcode::FSub ? '-'
         : op.opcode == Opcode::FMul ? '*'
                                     : 0;
}

/// The term of `op` that it adds to a constant of 1 or more, if it is such a sum of f32.
const Value* term_beside_one(const Op& op) {
  if (op.opcode != Opcode::FAdd || op.result()->type.scalar != Scalar::F32) return nullptr;
  for (size_t side = 0; side < 2; ++side) {
    const Value& term = *op.operands[side];
    const Value& number = term.is(Opcode::Splat) ? *term.op->operands[0] : term;
    if (number.is(Opcode::Constant) && number.op->real("value") >= 1) return op.operands[1 - side];
  }
  return nullptr;
}

bool is_exp_to_add(const Emitter& e, const Op& op) {
  const auto adds = [](const Use& use) { return term_beside_one(*use.op) != nullptr; };
  return op.opcode == Opcode::Exp && op.result()->type.scalar == Scalar::F32 &&
         std::ranges::all_of(e.uses.of(op.result()), adds);
}

bool is_large(const Value& divisor) {
  const Value* term = divisor.op == nullptr ? nullptr : term_beside_one(*divisor.op);
  return term != nullptr && term->is(Opcode::Exp);
}

std::string float_expression(const Emitter& e, const Op& op, Operands x) {
  const Type& type = op.result()->type;
  if (is_narrow(type) && (op.opcode == Opcode::FNeg || op.opcode == Opcode::FAbs)) {
    const unsigned sign = 1U << (bits_of(type.scalar) - 1);
    return cat(c_type(type), "{u", bits_of(type.scalar), "(", x[0],
               op.opcode == Opcode::FNeg ? ".bits ^ " : ".bits & ~", sign, ")}");
  }
  if (const char sign = sign_of_halves(op)) return cat("compute_one<'", sign, "'>(", join(x), ")");
  for (std::string& operand : x) operand = widened(operand, type);
  const auto call = [&](std::string_view function) {
    return narrowed(cat(function, "(", join(x), ")"), type);
  };
  switch (op.opcode) {
    case Opcode::FAdd: return narrowed(join(x, " + "), type);
    case Opcode::FSub: return narrowed(join(x, " - "), type);
    case Opcode::FMul: return narrowed(join(x, " * "), type);
    case Opcode::FNeg: return "-" + x[0];
    case Opcode::Exp: return call(is_exp_to_add(e, op) ? "exp_to_add" : "exp");
    case Opcode::FDiv: return call(is_large(*op.operands[1]) ? "divide_by_large" : "divide");
    case Opcode::FDivPrecise: return call("divide_precise");
    case Opcode::FRem: return call("modulo");
    case Opcode::Floor:
    case Opcode::Ceil:
    case Opcode::Exp2:
    case Opcode::Sqrt:
    case Opcode::Rsqrt: return call(flushing(e, op, op.name()));
    case Opcode::FAbs:
    case Opcode::FMin:
    case Opcode::FMax:
    case Opcode::FMinimum:
    case Opcode::FMaximum: return call(op.name().substr(1));
    default: return call(op.name());  // The rest have a primitive of the op's own name.
  }
}

std::string comparison(const Op& op, const Operands& x) {
  static const std::map<std::string, std::pair<std::string, std::string>> relations{
      {"eq", {" == ", ""}},    {"ne", {" != ", ""}},    {"lt", {" < ", " >= "}},
      {"le", {" <= ", " > "}}, {"gt", {" > ", " <= "}}, {"ge", {" >= ", " < "}}};
  const Type& type = op.operands[0]->type;
  const std::string& predicate = op.text("predicate");
  const std::string relation = predicate.substr(predicate.size() - 2);
  if (op.opcode == Opcode::Cmp) {
    const auto read = predicate[0] == 's' ? as_signed : as_unsigned;
    return read(x[0], type) + relations.at(relation).first + read(x[1], type);
  }
  const std::string a = widened(x[0], type);
  const std::string b = widened(x[1], type);
  const std::string differ = cat("(", a, " < ", b, " || ", a, " > ", b, ")");
  const std::string ordered = cat("(", a, " == ", a, " && ", b, " == ", b, ")");
  if (predicate == "one" || predicate == "ueq") return (predicate == "one" ? "" : "!") + differ;
  if (predicate == "ord" || predicate == "uno") return (predicate == "ord" ? "" : "!") + ordered;
  if (predicate[0] == 'o' || predicate == "une") return a + relations.at(relation).first + b;
  return cat("!(", a, relations.at(relation).second, b, ")");
}

bool is_upper_byte(const Type& from, const Type& to) {
  return from.scalar == Scalar::F8E5M2 && to.scalar == Scalar::F16;
}

/// The operand `x` of a conversion to a float, as C++ can compute with it.
std::string as_number(const Op& op, const std::string& x) {
  const Type& from = op.operands[0]->type;
  if (op.opcode == Opcode::FCast) return widened(x, from);
  return op.opcode == Opcode::SToF ? as_signed(x, from) : as_unsigned(x, from);
}

/// Whether a stop at f32 cannot round twice. An integer that f32 would round overflows all but bf16.
bool can_pass_through_f32(const Type& from, const Type& to) {
  return from.scalar == Scalar::F32 || bits_of(from.scalar) < 32 ||
         (from.is_integer() && to.scalar != Scalar::BF16);
}

std::string to_float(const Op& op, const std::string& x) {
  const Type& from = op.operands[0]->type;
  const Type& to = op.result()->type;
  if (is_upper_byte(from, to)) return cat("f16{u16(", x, ".bits << 8)}");
  const std::string number = as_number(op, x);
  if (op.flag("toward_zero") && bits_of(to.scalar) < bits_of(from.scalar)) {
    if (to.scalar == Scalar::F8E4M3)
      throw Unsupported(op.location, "rounding toward zero to float8e4nv is not supported on NVIDIA GPUs");
    const std::string single = from.scalar == Scalar::F64 ? cat("f64_toward_zero(", number, ")") : number;
    if (to.scalar == Scalar::F8E5M2)
      return cat("f8e5m2{u8(narrow_toward_zero<f16>(", single, ").bits >> 8)}");
    return is_narrow(to) ? cat("narrow_toward_zero<", c_type(to), ">(", single, ")") : single;
  }
  if (!is_narrow(to)) return cat(c_type(to), "(", number, ")");
  if (can_pass_through_f32(from, to)) return narrowed(cat("f32(", number, ")"), to);
  return from.is_integer() ? cat("integer_to_bf16(", number, ")")
                           : narrowed(cat("round_to_odd(", number, ")"), to);
}

std::string external_call(Emitter& e, const Op& op, const Operands& x) {
  // NVRTC's libdevice keeps subnormals, which would make these few several times as long as stock's.
  static const std::map<std::string, std::string> primitives{{"__nv_floorf", "floor"},
                                                             {"__nv_ceilf", "ceil"},
                                                             {"__nv_sqrtf", "sqrt"},
                                                             {"__nv_rsqrtf", "rsqrt"},
                                                             {"__nv_exp2f", "exp2"},
                                                             {"__nv_fast_expf", "fast_exp"},
                                                             {"__nv_fast_logf", "fast_log"},
                                                             {"__nv_fast_log2f", "fast_log2"},
                                                             {"__nv_fast_fdividef", "fast_divide"}};
  if (const auto own = primitives.find(op.text("symbol")); own != primitives.end())
    return cat(flushing(e, op, own->second), "(", join(x), ")");
  std::vector<std::string> types;
  for (const Value* operand : op.operands) types.push_back(c_type(operand->type));
  const std::string declaration = cat("TW_EXTERN(", c_type(op.result()->type), ", ",
                                      identifier(op.text("symbol")), ", (", join(types), "))\n");
  if (std::ranges::find(e.declarations, declaration) == e.declarations.end())
    e.declarations.push_back(declaration);
  return cat(identifier(op.text("symbol")), "(", join(x), ")");
}

/// Whether `op` cuts a wider number down to 8 or 16 bits.
bool wraps_to_short(const Op& op) {
  const Scalar scalar = op.result()->type.scalar;
  if (scalar != Scalar::I8 && scalar != Scalar::I16) return false;
  switch (op.opcode) {
    case Opcode::Add:
    case Opcode::Sub:
    case Opcode::Mul:
    case Opcode::Shl:
    case Opcode::Abs:
    case Opcode::Trunc: return true;
    case Opcode::FToS:
    case Opcode::FToU: return scalar == Scalar::I8;
    default: return false;
  }
}

std::string field_of(const Op& unpack) {
  return cat(unpack.integer("width"), unpack.flag("sign_bit") ? ", true" : ", false");
}

std::string expression(Emitter& e, const Op& op, const Operands& x) {
  const Type& type = op.result()->type;
  const auto wrapped = [&](const std::string& integer) {
    if (wraps_to_short(op)) return cat("hidden(", integer, ")");
    return type.scalar == Scalar::I1 ? cat("(", integer, ") & 1") : integer;
  };
  switch (op.opcode) {
    case Opcode::Extern: return external_call(e, op, x);
    case Opcode::Unpack: return cat("unpack_one<", field_of(op), ">(", join(x), ")");
    case Opcode::Select: return cat(x[0], " ? ", x[1], " : ", x[2]);
    case Opcode::AddPtr: return cat(x[0], " + ", as_signed(x[1], op.operands[1]->type));
    case Opcode::Bitcast: return cat("bit_cast<", c_type(type), ">(", x[0], ")");
    case Opcode::Cmp:
    case Opcode::FCmp: return comparison(op, x);
    case Opcode::FCast:
    case Opcode::SToF:
    case Opcode::UToF: return to_float(op, x[0]);
    case Opcode::FToS:
    case Opcode::FToU:
      return wrapped(cat("to_integer<", op.opcode == Opcode::FToS ? "i" : "u",
                         type.scalar == Scalar::I1 ? 32 : std::max(16, bits_of(type.scalar)), ">(",
                         widened(x[0], op.operands[0]->type), ")"));
    case Opcode::And:
    case Opcode::Or:
    case Opcode::Xor:
      // With `&` and `|`, NVRTC keeps masks in integers and not in predicates.
      if (type.scalar == Scalar::I1)
        return join(x, op.opcode == Opcode::And ? " && " : op.opcode == Opcode::Or ? " || " : " != ");
      [[fallthrough]];
    default: return type.is_float() ? float_expression(e, op, x) : wrapped(integer_expression(op, x));
  }
}

std::string float_literal(double number, const Type& type) {
  switch (type.scalar) {
    case Scalar::F16: return cat("f16{", kF16.encode(number), "}");
    case Scalar::BF16: return cat("bf16{", kBF16.encode(number), "}");
    case Scalar::F8E4M3: return cat("f8e4m3{", kF8E4M3.encode(number), "}");
    case Scalar::F8E5M2:
      return cat("f8e5m2{", std::isinf(number) ? kF16.encode(number) >> 8 : kF8E5M2.encode(number), "}");
    default: break;
  }
  const bool single = type.scalar == Scalar::F32;
  if (single && !std::isfinite(static_cast<float>(number)))
    return cat("bit_cast<f32>(0x", std::hex, std::bit_cast<uint32_t>(static_cast<float>(number)), "U)");
  if (!std::isfinite(number))
    return cat("bit_cast<f64>(0x", std::hex, std::bit_cast<uint64_t>(number), "ULL)");
  const std::string digits = cat(std::showpoint, std::setprecision(single ? 9 : 17),
                                 single ? static_cast<float>(number) : number, single ? "F" : "");
  return std::signbit(number) ? "(" + digits + ")" : digits;
}

std::string integer_literal(int64_t number, const Type& type) {
  if (type.scalar == Scalar::I1) return number != 0 ? "true" : "false";
  if (number == INT64_MIN) return "(1ULL << 63)";
  if (number < 0 || bits_of(type.scalar) < 32) return cat(c_type(type), "(", number, ")");
  return cat(number, type.scalar == Scalar::I64 ? "ULL" : "U");
}

/// The signed bytes that `unpack` only converts, if those `step` apart leave shared memory in one register.
const Value* neighbouring_bytes(const Op& unpack, uint32_t step) {
  const Value& words = *unpack.operands[0];
  if (unpack.integer("width") != 8 || !unpack.flag("sign_bit") || !is_zero(*unpack.operands[2]) ||
      !words.is(Opcode::ExtU))
    return nullptr;
  const Value& bytes = *words.op->operands[0];
  return bytes.type.scalar == Scalar::I8 && bytes.is(Opcode::FromShared) &&
                 coordinate_map(bytes.type.shape, bytes.op->operands[0]->type.inner_axis)(step) == 1
             ? &bytes
             : nullptr;
}

/// A statement that computes elements i and i + 1 at once, if the GPU can.
std::string paired(const Emitter& e, const Op& op, const std::string& pair) {
  const auto both = [&](size_t operand) {
    return cat(e.element(*op.operands[operand], "i"), ", ", e.element(*op.operands[operand], "i + 1"));
  };
  const Type& to = op.result()->type;
  if (const char sign = sign_of_halves(op))
    return cat("compute_pair<'", sign, "'>(&", pair, "[i], ", both(0), ", ", both(1), ");");
  if (op.opcode == Opcode::Unpack) {
    const uint32_t step = e.layout(*op.result()).registers.images[0];
    const bool same_shift = e.steps.of(*op.operands[1], step).repeats();
    if (const Value* bytes = neighbouring_bytes(op, step))
      return cat("bytes_to_pair<true>(&", pair, "[i], ", e.element(*bytes, "i"), ", ",
                 e.element(*bytes, "i + 1"), ");");
    return cat("unpack_pair<", field_of(op), same_shift ? ", true" : ", false", ">(&", pair, "[i], ", both(0),
               ", ", both(1), ", ", both(2), ");");
  }
  if (op.opcode != Opcode::FCast && op.opcode != Opcode::SToF && op.opcode != Opcode::UToF) return "";
  const Value& x = *op.operands[0];
  if (op.flag("toward_zero") || is_upper_byte(x.type, to) || !can_pass_through_f32(x.type, to)) return "";
  const bool is_signed = op.opcode == Opcode::SToF;
  if (x.type.scalar == Scalar::I8 && (to.scalar == Scalar::F16 || (to.scalar == Scalar::BF16 && is_signed)))
    return cat("bytes_to_pair<", is_signed ? "true" : "false", ">(&", pair, "[i], ", both(0), ");");
  if (x.type.scalar != Scalar::F8E4M3)
    return is_narrow(to) ? cat("narrow_pair(&", pair, "[i], ", as_number(op, e.element(x, "i")), ", ",
                               as_number(op, e.element(x, "i + 1")), ");")
                         : "";
  if (to.scalar == Scalar::F16) return cat("widen_pair(&", pair, "[i], ", both(0), ");");
  return cat("{ f16 halves[2]; widen_pair(halves, ", both(0), "); ",
             is_narrow(to) ? cat("narrow_pair(&", pair, "[i], widen(halves[0]), widen(halves[1]));")
                           : cat("TW_EACH(j, 2) ", pair, "[i + j] = widen(halves[j]);"),
             " }");
}

/// The call that computes all of a thread's elements of `op` at once, where that takes fewer instructions.
std::string whole_chunk(Emitter& e, const Op& op) {
  const Type& type = op.result()->type;
  const bool is_sine = op.opcode == Opcode::Sin || op.opcode == Opcode::Cos;
  const bool scales = (op.opcode == Opcode::Exp && !is_exp_to_add(e, op)) ||
                      (op.opcode == Opcode::FDiv && op.operands[1]->is(Opcode::Splat));
  const int count = e.registers(*op.result());
  if (type.scalar != Scalar::F32 || !(is_sine ? count > 1 : scales && op.flag("unmasked") && count >= 4))
    return "";
  const std::string values = e.array(*op.operands[0]);
  const std::string arrays = cat(">(", e.declare(*op.result()), ", ", values);
  if (is_sine) return cat("sin_each<", count, op.opcode == Opcode::Cos ? ", true" : ", false", arrays, ");");
  return op.opcode == Opcode::Exp
             ? cat("exp_each<", count, arrays, ");")
             : cat("divide_each<", count, arrays, ", ", e.element(*op.operands[1], "0"), ");");
}

/// The register bits that add a constant to the element's value, or nothing, as in a mask or a quotient of
/// indices.
uint32_t regular_registers(const Emitter& e, const Value& value) {
  const BitMap registers = e.layout(value).registers;
  uint32_t bits = 0;
  for (int bit = 0; bit < registers.bits(); ++bit)
    if (e.steps.of(value, registers.images[bit]).is_exact()) bits |= 1U << bit;
  return bits;
}

/// What those bits of the register's index `i` add, as terms that each start with their sign.
std::string regular_offset(const Emitter& e, const Value& value, const std::string& i) {
  const BitMap registers = e.layout(value).registers;
  const auto step_at = [&](int bit) {
    const Step step = bit < registers.bits() ? e.steps.of(value, registers.images[bit]) : Step{};
    return step.is_exact() ? step.size : 0;
  };
  std::string terms;
  for (int first = 0, end = 1; first < registers.bits(); first = end++) {
    const int64_t step = step_at(first);
    if (step == 0) continue;
    while (step_at(end) == 2 * step_at(end - 1)) ++end;
    const std::string shifted = first == 0 ? i : cat("(", i, " >> ", first, ")");
    const std::string digit =
        end == registers.bits() ? shifted : cat("(", shifted, " & ", (1 << (end - first)) - 1, ")");
    const char* suffix = !value.type.pointer && value.type.scalar == Scalar::I32 ? "U" : "LL";
    terms +=
        cat(step < 0 ? " - " : " + ", digit, std::abs(step) == 1 ? "" : cat(" * ", std::abs(step), suffix));
  }
  return terms;
}

}  // namespace

void emit_constant(Emitter& e, const Op& op) {
  const Type& type = op.result()->type;
  e.bind_uniform(*op.result(), type.is_float() ? float_literal(op.real("value"), type)
                                               : integer_literal(op.integer("value"), type));
}

void emit_elementwise(Emitter& e, const Op& op) {
  const Value& result = *op.result();
  if (e.registers(result) >= 4 && op.opcode == Opcode::FCast && bits_of(result.type.scalar) == 8 &&
      bits_of(op.operands[0]->type.scalar) > 8 && !paired(e, op, "").empty()) {
    Operands numbers;
    for (const char* index : {"i", "i + 1", "i + 2", "i + 3"})
      numbers.push_back(as_number(op, e.element(*op.operands[0], index)));
    const std::string name = e.declare(result);
    return e.out.line("TW_EACH_STEP(i, ", e.registers(result), ", 4) narrow_quad(&", name, "[i], ",
                      join(numbers), ");");
  }
  if (e.registers(result) > 1 && !paired(e, op, "").empty()) {
    const std::string name = e.declare(result);
    return e.out.line("TW_EACH_STEP(i, ", e.registers(result), ", 2) ", paired(e, op, name));
  }
  // NVRTC then keeps one address and constant offsets, where it would keep each element's through a loop.
  const uint32_t regular = regular_registers(e, result);
  if (const std::string call = regular == 0 || op.flag("unmasked") ? whole_chunk(e, op) : ""; !call.empty())
    return e.out.line(call);
  e.define(result, [&](const std::string& i) {
    const std::string index = regular == 0                                       ? i
                              : std::cmp_equal(regular + 1, e.registers(result)) ? "0"
                                                                                 : cat(i, " & ~", regular);
    Operands operands;
    for (const Value* operand : op.operands) operands.push_back(e.element(*operand, index));
    const std::string offset = regular_offset(e, result, i);
    const std::string first = expression(e, op, operands);
    return offset.empty() ? first
                          : cat(!result.type.pointer ? c_type(result.type)
                                : in_loop(op)        ? ""
                                                     : "anchored",
                                "(", first, ")", offset);
  });
}

}  // namespace tilewright
