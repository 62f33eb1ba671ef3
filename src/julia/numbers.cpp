// numbers.cpp: Julia's arithmetic on scalars, which a broadcast applies to whole tiles at once.
#include <algorithm>
#include <cctype>
#include <cmath>

#include "julia/lowering.h"

namespace tilewright::julia {
namespace {

/// A function of one or two numbers of one type, and how the IR computes it for each family.
struct Primitive {
  int operands;
  std::optional<Opcode> on_signed, on_unsigned, on_floats;
  double (*real)(double, double);
  const char* libdevice = nullptr;
};

using O = Opcode;
constexpr std::nullopt_t kNo = std::nullopt;
#define TW_REAL(expression) [](double a, [[maybe_unused]] double b) -> double { return expression; }
const std::map<std::string, Primitive> kPrimitives = {
    {"+", {2, O::Add, O::Add, O::FAdd, TW_REAL(a + b)}},
    {"-", {2, O::Sub, O::Sub, O::FSub, TW_REAL(a - b)}},
    {"*", {2, O::Mul, O::Mul, O::FMul, TW_REAL(a* b)}},
    {"/", {2, kNo, kNo, O::FDivPrecise, TW_REAL(a / b)}},
    {"div", {2, O::DivS, O::DivU, kNo}},
    {"rem", {2, O::RemS, O::RemU, O::FRem, TW_REAL(std::fmod(a, b))}},
    {"min", {2, O::MinS, O::MinU, O::FMin, TW_REAL(std::fmin(a, b))}},
    {"max", {2, O::MaxS, O::MaxU, O::FMax, TW_REAL(std::fmax(a, b))}},
    {"&", {2, O::And, O::And, kNo}},
    {"|", {2, O::Or, O::Or, kNo}},
    {"xor", {2, O::Xor, O::Xor, kNo}},
    {"<<", {2, O::Shl, O::Shl, kNo}},
    {">>", {2, O::ShrS, O::ShrU, kNo}},
    {">>>", {2, O::ShrU, O::ShrU, kNo}},
    {"^", {2, kNo, kNo, O::Extern, TW_REAL(std::pow(a, b)), "pow"}},
    {"atan", {2, kNo, kNo, O::Extern, TW_REAL(std::atan2(a, b)), "atan2"}},
    {"negate", {1, kNo, kNo, O::FNeg, TW_REAL(-a)}},
    {"abs", {1, O::Abs, kNo, O::FAbs, TW_REAL(std::abs(a))}},
    {"floor", {1, kNo, kNo, O::Floor, TW_REAL(std::floor(a))}},
    {"ceil", {1, kNo, kNo, O::Ceil, TW_REAL(std::ceil(a))}},
    {"exp", {1, kNo, kNo, O::Exp, TW_REAL(std::exp(a))}},
    {"exp2", {1, kNo, kNo, O::Exp2, TW_REAL(std::exp2(a))}},
    {"log", {1, kNo, kNo, O::Log, TW_REAL(std::log(a))}},
    {"log2", {1, kNo, kNo, O::Log2, TW_REAL(std::log2(a))}},
    {"sqrt", {1, kNo, kNo, O::SqrtPrecise, TW_REAL(std::sqrt(a))}},
    {"ct.rsqrt", {1, kNo, kNo, O::Rsqrt, TW_REAL(1 / std::sqrt(a))}},
    {"sin", {1, kNo, kNo, O::Sin, TW_REAL(std::sin(a))}},
    {"cos", {1, kNo, kNo, O::Cos, TW_REAL(std::cos(a))}},
    {"tan", {1, kNo, kNo, O::Extern, TW_REAL(std::tan(a)), "tan"}},
    {"sinh", {1, kNo, kNo, O::Extern, TW_REAL(std::sinh(a)), "sinh"}},
    {"cosh", {1, kNo, kNo, O::Extern, TW_REAL(std::cosh(a)), "cosh"}},
    {"tanh", {1, kNo, kNo, O::Extern, TW_REAL(std::tanh(a)), "tanh"}},
};
#undef TW_REAL

const std::map<std::string, std::string> kPredicates = {{"==", "eq"}, {"!=", "ne"}, {"<", "lt"},
                                                        {"<=", "le"}, {">", "gt"},  {">=", "ge"}};
const std::map<std::string, std::string> kAliases = {{"÷", "div"}, {"%", "rem"}, {"⊻", "xor"}, {"≤", "<="},
                                                     {"≥", ">="},  {"≠", "!="},  {"√", "sqrt"}};
/// Defined through others, with the number of their operands.
const std::map<std::string, size_t> kDerived = {
    {"fld", 2},    {"cld", 2},   {"mod", 2},    {"mod1", 2},  {"!", 1},           {"~", 1},
    {"isnan", 1},  {"isinf", 1}, {"inv", 1},    {"abs2", 1},  {"iszero", 1},      {"isodd", 1},
    {"iseven", 1}, {"fma", 3},   {"ifelse", 3}, {"trunc", 2}, {"unsafe_trunc", 2}};

template <class Number>
bool compared(const std::string& name, Number a, Number b) {
  if (name == "==" || name == "!=") return (a == b) == (name == "==");
  return name == "<" ? a < b : name == "<=" ? a <= b : name == ">" ? a > b : a >= b;
}

std::optional<int64_t> fold_integers(const std::string& name, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  if (name == "+" || name == "-" || name == "*") return name == "+" ? x + y : name == "-" ? x - y : x * y;
  if (name == "&" || name == "|" || name == "xor") return name == "&" ? a & b : name == "|" ? a | b : a ^ b;
  if (name == "min" || name == "max") return name == "min" ? std::min(a, b) : std::max(a, b);
  if (name == "abs") return a < 0 ? 0 - x : x;
  if ((name == "div" || name == "rem") && b != 0 && a != INT64_MIN) return name == "div" ? a / b : a % b;
  if ((name == "<<" || name == ">>") && y < 64) return name == "<<" ? static_cast<int64_t>(x << y) : a >> b;
  return std::nullopt;
}

/// The least value of an index, for the patterns in which a 0-based one is a certain mistake.
std::optional<int64_t> lowest_of(const std::string& name, const Object& a, const Object& b) {
  const auto low = [](const Object& x) { return x.is_constant() && !x.is_guess ? x.integer : x.lowest; };
  if (a.type->is_float() || (a.is_constant() && b.is_constant())) return std::nullopt;
  if (name == "*" && ((a.lowest == 0 && b.is_constant()) || (b.lowest == 0 && a.is_constant()))) return 0;
  if (a.lowest == 0 && (name == "div" || name == "rem" || name == "fld" || name == "mod")) return 0;
  if (name == "+" && low(a) && low(b) && *low(a) > -9 && *low(a) < 9 && *low(b) >= 0 && *low(b) < 9)
    return *low(a) + *low(b);
  if (name == "-" && a.lowest == 1 && b.is_constant() && low(b) == 1) return 0;
  return std::nullopt;
}

Shape lanes_of(const Objects& operands) {
  for (const Object& operand : operands)
    if (operand.value != nullptr && operand.value->type.is_tensor()) return operand.value->type.shape;
  return {};
}

}  // namespace

bool Lowering::is_scalar_function(const std::string& name) {
  return (kPrimitives.contains(name) && name != "negate") || kPredicates.contains(name) ||
         kAliases.contains(name) || kDerived.contains(name);
}

Value* Lowering::ir(const Object& object, const Shape& lanes) {
  const Type type = Type::of(object.type->scalar);
  Value* value = object.value != nullptr   ? object.value
                 : object.type->is_float() ? builder_.real(type, object.real)
                                           : builder_.integer(type, object.integer);
  return value->type.is_scalar() ? builder_.splat(value, lanes) : value;
}

Object Lowering::convert(const Object& number, const NumberType* type, bool toward_zero) {
  if (!number.is_constant() && number.type->is_integer() && type->is_integer() &&
      number.type->is_signed() != type->is_signed())
    fail("types", cat(describe(number), " cannot be converted to ", type->name),
         "use reinterpret on an integer of the same width");
  if (type->is_small_float() && number.is_constant())
    fail("types", cat("cuTile.jl has no constants of ", type->name),
         cat("write ", type->name, ".(ct.Tile(0f0))[]"));
  if (type->is_float() != number.type->is_float() &&
      (type->is_small_float() || number.type->is_small_float()))
    fail("types", cat(describe(number), " cannot be converted to ", type->name),
         "convert it to Float32 first");
  return cast(number, type, toward_zero);
}

Object Lowering::cast(const Object& number, const NumberType* type, bool toward_zero) {
  const NumberType* from = number.type;
  if (from == type) return number;
  const NumberType* single = number_type("Float32");
  if (number.is_constant() && (!type->is_float() || type == single || type->name == "Float64")) {
    const double real = from->is_float() ? number.real : static_cast<double>(number.integer);
    const int64_t whole = !from->is_float()       ? number.integer
                          : std::abs(real) < 9e18 ? static_cast<int64_t>(real)
                                                  : 0;
    Object result = type->is_float() ? real_object(real, type->name) : integer_object(whole, type->name);
    if (!type->is_float() && result.integer != whole && !number.is_guess)
      fail("types", cat(whole, " does not fit in ", describe(result)), "use a wider type");
    result.is_guess = number.is_guess;
    return result;
  }
  if (type->is_bool())
    fail("types", cat(describe(number), " cannot be converted to Bool"), "compare it with zero");

  Value* value = ir(number);
  const Type words = value->type.with_scalar(Scalar::I32);
  const auto on_bits = [&](Opcode opcode, Value* bits, int64_t operand) {
    return builder_.binary(opcode, bits, builder_.integer(words, operand));
  };
  const auto as = [&](Opcode opcode, Value* operand, Scalar to) {
    return builder_.value(opcode, {operand}, value->type.with_scalar(to));
  };
  Object result = number;
  result.type = type;
  if (from->name == "Float8_E8M0FNU") {
    Value* bits = on_bits(O::MaxU, on_bits(O::Shl, as(O::ExtU, value, Scalar::I32), 23), 1 << 22);
    return convert(number_object(single, as(O::Bitcast, bits, Scalar::F32)), type);
  }
  if (from->bits == 4 || (type->is_float() && type->scalar == Scalar::I8)) {
    result_.unsupported =
        cat(builder_.location.prefix(), "the executor cannot convert ", from->name, " to ", type->name);
    result.value = builder_.zero(value->type.with_scalar(type->scalar));
  } else if (type->name == "TFloat32") {
    // Round to nearest even at the thirteenth bit. Adding to a NaN could carry into its sign.
    Value* exact = ir(convert(number, single));
    Value* bits = as(O::Bitcast, exact, Scalar::I32);
    Value* half = on_bits(O::Add, on_bits(O::And, on_bits(O::ShrU, bits, 13), 1), 0xfff);
    Value* rounded =
        as(O::Bitcast, on_bits(O::And, builder_.binary(O::Add, bits, half), ~0x1fff), Scalar::F32);
    result.value = builder_.value(
        O::Select, {ir(scalar("isnan", {number_object(single, exact)})), exact, rounded}, exact->type);
  } else if (from->scalar == type->scalar) {
    result.value = value;
  } else if (from->is_float() && type->is_float()) {
    result.value = as(O::FCast, value, type->scalar);
    if (toward_zero) result.value->op->attributes["toward_zero"] = int64_t{1};
  } else if (from->is_float() || type->is_float()) {
    result.value = as(type->is_float()    ? (from->is_signed() ? O::SToF : O::UToF)
                      : type->is_signed() ? O::FToS
                                          : O::FToU,
                      value, type->scalar);
    result.lowest.reset();
  } else {
    result.value = as(from->bits > type->bits ? O::Trunc
                      : from->is_signed()     ? O::ExtS
                                              : O::ExtU,
                      value, type->scalar);
  }
  return result;
}

/// Without a dot, tiles have only these.
Object Lowering::on_tiles(const std::string& name, const Objects& operands) {
  const Object &a = operands[0], &b = operands.back();
  const bool both = a.is(Kind::Tile) && b.is(Kind::Tile);
  if (name == "ifelse" && operands.size() == 3 && a.is(Kind::Number) && same_type(operands[1], b))
    return broadcast(name_object(name), operands);
  if (name == "-" && operands.size() == 1) return broadcast(name_object(name), operands);
  if (operands.size() == 2 && both && name == "*") return product(a, b);
  if (operands.size() == 2 && both && (name == "+" || name == "-") && same_type(a, b))
    return broadcast(name_object(name), operands);
  if (operands.size() == 2 && !both && (name == "*" || (name == "/" && a.is(Kind::Tile))) && a.is_numeric() &&
      b.is_numeric()) {
    const NumberType* type = (a.is(Kind::Tile) ? a : b).type;
    if (type->is_float())
      return broadcast(name_object(name),
                       {a.is(Kind::Tile) ? a : convert(a, type), b.is(Kind::Tile) ? b : convert(b, type)});
  }
  const bool is_word = std::isalpha(name[0] & 0xff) != 0;
  if (operands.size() == 1 && (name == "max" || name == "min"))
    fail("python-name", cat("`", name, "` compares two numbers"),
         cat("reduce a tile with ", name, "imum(tile; dims)"));
  fail("broadcast",
       cat("`", name, "` is not defined for ", describe(a), operands.size() > 1 ? " and " + describe(b) : ""),
       is_word ? cat("write ", name, ".(...)") : cat("write .", name));
}

Object Lowering::scalar(const std::string& given, Objects operands) {
  const std::string name = kAliases.contains(given)               ? kAliases.at(given)
                           : given == "-" && operands.size() == 1 ? "negate"
                                                                  : given;
  if (operands.empty()) fail("argument", cat("`", given, "` needs arguments"), "add them");
  const bool on_numbers =
      std::all_of(operands.begin(), operands.end(), [](auto& o) { return o.is(Kind::Number); });
  if (operands.size() == 2 && !on_numbers) {
    if (name == "==" || name == "!=") return call(name + "=", operands);
    if (name == "rem" && operands[0].is(Kind::Number) && operands[1].is(Kind::Type))
      return convert(operands[0], operands[1].type);
    if (operands[0].is(Kind::Type) && operands[1].is(Kind::Number) &&
        (name == "floor" || name == "ceil" || name.ends_with("trunc")))
      return convert(name.ends_with("trunc") ? operands[1] : scalar(name, {operands[1]}), operands[0].type);
  }
  if (operands.size() > 2 && (name == "+" || name == "*" || name == "min" || name == "max")) {
    Object total = operands[0];
    for (size_t i = 1; i < operands.size(); ++i) total = scalar(name, {total, operands[i]});
    return total;
  }
  if (name == "+" && operands.size() == 1) return operands[0];
  const size_t count = kDerived.contains(name)      ? kDerived.at(name)
                       : kPredicates.contains(name) ? 2
                                                    : kPrimitives.at(name).operands;
  if (operands.size() != count)
    fail("argument", cat("`", given, "` takes ", count, " arguments"), "correct their number");
  for (const Object& operand : operands)
    if (name != "ifelse" && need(operand, Kind::Number, cat("an operand of `", given, "`")).type->family ==
                                NumberType::Family::Storage)
      fail("types", cat(operand.type->name, " has no arithmetic"), "convert it to Float32 first");

  Object result = kDerived.contains(name) ? derived(name, operands) : primitive(name, operands);
  if (!result.is(Kind::Number)) return result;
  const auto is_double = [](const Object& o) { return o.value != nullptr && o.type->name == "Float64"; };
  if (is_double(result) && std::none_of(operands.begin(), operands.end(), is_double))
    fail("float64", cat("`", given, "` gives a Float64 here, where Python gives a float32"),
         "write literals as 0.5f0, and convert integers with Float32 before dividing");
  result.lowest = count == 2 ? lowest_of(name, operands[0], operands[1]) : std::nullopt;
  result.parameter = -1;
  for (const Object& operand : operands) {
    result.is_derived |=
        operand.is_derived || (operands[0].is_guess && operands.back().is_guess && count == 2);
    result.is_guess |= operand.is_guess && result.is_constant();
    if (result.parameter < 0 && operand.type == result.type) result.parameter = operand.parameter;
  }
  return result;
}

Object Lowering::derived(const std::string& name, const Objects& operands) {
  const Object& x = operands[0];
  const auto f = [&](const std::string& function, const Object& a, const Object& b) {
    return scalar(function, {a, b});
  };
  if (name == "ifelse") {
    const Object &a = operands[1], &b = operands[2];
    if (!x.is(Kind::Number) || !x.type->is_bool())
      fail("condition", cat("ifelse needs a Bool, but has ", describe(x)), "compare it with zero");
    if (x.is_constant()) return x.integer != 0 ? a : b;
    if (a.is(Kind::Pointer))
      fail("types", "ifelse cannot choose between pointers",
           "write `(condition ? ct.Tile(a) : ct.Tile(b))[]`");
    if (!same_type(a, b) || !a.is(Kind::Number))
      fail("types", cat("ifelse chooses between ", describe(a), " and ", describe(b)),
           "give both one type, as in 0f0 for a Float32");
    const Shape lanes = lanes_of(operands);
    Value* first = ir(a, lanes);
    return {.kind = a.kind,
            .type = a.type,
            .value = builder_.value(O::Select, {ir(x, lanes), first, ir(b, lanes)}, first->type),
            .parameter = a.parameter};
  }
  const NumberType* type = promote_type(x.type, operands.back().type);
  const Object zero = convert(integer_object(0), type), one = convert(integer_object(1), type);
  if (name == "!" && !type->is_bool()) {
    need_type(x, "Bool");
    fail("condition", cat("`!` needs a Bool, but has ", describe(x)), "compare it with zero");
  }
  if (name == "!" || name == "~") return f("xor", x, type->is_float() ? x : integer_object(-1, type->name));
  if (name == "isnan") return f("!=", x, x);
  if (name == "isinf")
    return type->is_float() ? f("==", scalar("abs", {x}), convert(real_object(INFINITY), type))
                            : bool_object(false);
  if (name == "iszero") return f("==", x, zero);
  if (name == "isodd" || name == "iseven") return f(name == "isodd" ? "!=" : "==", f("&", x, one), zero);
  if (name == "inv" || name == "abs2") return name == "inv" ? f("/", one, x) : f("*", x, x);
  if (name == "fma") return f("+", f("*", x, operands[1]), operands[2]);
  if (name.ends_with("trunc"))
    fail("argument", cat("`", name, "` takes a type and a number"), "write trunc(Int32, x)");

  const Object a = convert(x, type), b = convert(operands[1], type);
  if (name == "mod1") return f("+", f("mod", f("-", a, one), b), one);
  if (type->is_float() && name != "mod") return scalar(name == "fld" ? "floor" : "ceil", {f("/", a, b)});
  // Division truncates, so an inexact quotient is too high if it is negative and too low if it is positive.
  const Object remainder = f("rem", a, b);
  const Object adjusts = f("&", f("!=", remainder, zero),
                           f(name == "cld" ? "==" : "!=", f("<", remainder, zero), f("<", b, zero)));
  const Object base = name == "mod" ? remainder : f("div", a, b);
  return scalar("ifelse",
                {adjusts, name == "mod" ? f("+", base, b) : f(name == "cld" ? "+" : "-", base, one), base});
}

Object Lowering::primitive(const std::string& name, const Objects& operands) {
  const Object &x = operands[0], &y = operands.back();
  const NumberType* type = promote_type(x.type, y.type);
  const bool is_constant = x.is_constant() && y.is_constant();
  const bool compares = kPredicates.contains(name), shifts = name == "<<" || name.starts_with(">>");
  if (shifts && x.type != y.type && !is_constant)
    fail("types", cat(describe(x), " cannot be shifted by ", describe(y)),
         cat("convert the count, as in ", x.type->name, "(2)"));
  if (shifts && !x.type->is_bool()) type = x.type;
  if (!type->is_float()) {
    if (name == "negate") return scalar("-", {convert(integer_object(0), type), x});
    if (name == "floor" || name == "ceil" || (name == "abs" && !type->is_signed())) return x;
    if (name == "^") {
      if (!y.is_constant() || y.integer < 0 || (y.integer > 63 && !y.is_guess))
        fail("types", "an integer has powers only for small constant exponents",
             "if Python's ^ was meant, write xor");
      Object power = convert(integer_object(1), x.type);
      for (int64_t i = 0; i < std::min<int64_t>(y.integer, 63); ++i) power = scalar("*", {power, x});
      return power;
    }
    if (type->is_bool() && (name == "+" || name == "-")) type = number_type("Int64");
    if (!compares && !kPrimitives.at(name).on_signed) type = number_type("Float64");
  }
  const Object a = convert(x, type), b = convert(y, type);
  const Shape lanes = lanes_of(operands);
  if (compares) {
    if (a.is_constant() && b.is_constant())
      return bool_object(type->is_float() ? compared(name, a.real, b.real)
                                          : compared(name, a.integer, b.integer));
    const std::string& test = kPredicates.at(name);
    const std::string prefix = type->is_float()               ? (test == "ne" ? "u" : "o")
                               : test == "eq" || test == "ne" ? ""
                               : type->is_signed()            ? "s"
                                                              : "u";
    return number_object(number_type("Bool"),
                         builder_.value(type->is_float() ? O::FCmp : O::Cmp, {ir(a, lanes), ir(b, lanes)},
                                        Type::of(Scalar::I1, lanes), {{"predicate", prefix + test}}));
  }

  const Primitive& how = kPrimitives.at(name);
  const std::optional<Opcode> opcode = type->is_float()    ? how.on_floats
                                       : type->is_signed() ? how.on_signed
                                                           : how.on_unsigned;
  if (!opcode) {
    need_type(x.type->is_float() ? x : y, "Int32");
    fail("types", cat("`", name, "` needs integers, but has ", describe(a)), "convert it first");
  }
  if (a.is_constant() && b.is_constant()) {
    if (type->is_float()) return real_object(how.real(a.real, b.real), type->name);
    if (const std::optional<int64_t> number = fold_integers(name, a.integer, b.integer))
      return integer_object(*number, type->name);
    if (b.is_guess) return integer_object(1, type->name);
  }
  const bool rounds = type->is_float() && (name == "+" || name == "-" || name == "*");
  if (rounds && rounding_ == "ct.Rounding.Approx")
    fail("float-mode", cat("`", name, "` has no approximate form"), "compute it before the ct.@fpmode block");
  if (flushes_ && (rounds || name == "/" || name == "exp2") && type->name != "Float32")
    fail("float-mode", cat("only Float32 can be flushed to zero, but this is ", type->name),
         "convert it first");

  // libdevice has floats of 32 and 64 bits only.
  const NumberType* working = how.libdevice != nullptr && type->bits < 32 ? number_type("Float32") : type;
  Values values = {ir(convert(a, working), lanes)};
  if (how.operands == 2) values.push_back(ir(convert(b, working), lanes));
  Attributes attributes;
  if (how.libdevice != nullptr)
    attributes["symbol"] = cat("__nv_", how.libdevice, working->bits == 32 ? "f" : "");
  return convert(number_object(working, builder_.value(*opcode, values, values[0]->type, attributes)), type);
}

}  // namespace tilewright::julia
