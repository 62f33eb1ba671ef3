// expand_math.cpp: erf and libdevice, from the functions that Tile IR has. Each is within a few units in the
// last place, but does not give libdevice's bits.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "tileir/elementwise.h"
#include "tileir/expand.h"

namespace tilewright::tileir {

Term call_libdevice(std::string_view function, const std::vector<Term>& arguments) {
  const Term& x = arguments[0];
  return x.with(x.builder().value(Opcode::Extern, {arguments.begin(), arguments.end()}, x.type(),
                                  {{"symbol", symbol_of(function, x.type().scalar)}}));
}

namespace {

using Arguments = const std::vector<Term>&;
using std::numbers::ln2;
using std::numbers::pi;

constexpr double kInfinite = std::numeric_limits<double>::infinity();

bool is_double(Term x) { return x.type().scalar == Scalar::F64; }
Term magnitude(Term x) { return x.apply(Opcode::FAbs); }
Term root(Term x) { return x.apply(Opcode::SqrtPrecise); }
Term reciprocal(Term x) { return x.real(1) / x; }
Term as_flag(Term mask) { return mask.to(Scalar::I32, false); }
Term fused(Term a, Term b, Term c) { return a.with(a.builder().value(Opcode::Fma, {a, b, c}, a.type())); }

Term with_sign_of(Term sign, Term x) {
  return (sign.bits() < 0).choose(magnitude(x).apply(Opcode::FNeg), magnitude(x));
}

/// The constant coefficient is first.
Term polynomial(Term x, std::span<const double> coefficients) {
  Term sum = x.real(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fused(sum, x, x.real(coefficients[i]));
  return sum;
}

// ---- The error function ----

/// Taylor's series, for |x| <= 1.
Term erf_near_zero(Term x) {
  std::vector<double> coefficients;
  double term = 2 * std::numbers::inv_sqrtpi;
  for (int n = 0; n < (is_double(x) ? 18 : 10); term /= -++n) coefficients.push_back(term / (2 * n + 1));
  return x * polynomial(x * x, coefficients);
}

/// For x >= 1. The tables interpolate x exp(x^2) erfc(x) at the Chebyshev points of (x - 5) / (x + 3).
Term erfc_tail(Term given) {
  static constexpr std::array kSingle{0.553523195,    0.0323255141,   -0.0399529026,  0.0291860586,
                                      -0.0157832998,  0.006500335,    -0.00193512282, 0.000316959478,
                                      3.47045934e-05, -2.58662876e-05};
  static constexpr std::array kDouble{
      0.5535231886653431,      0.03232551127149661,     -0.039952582817523126,  0.029186202095380025,
      -0.015785901749501167,   0.006499181794330263,    -0.001927563119727048,  0.0003202223484561512,
      2.533890339295287e-05,   -2.9682534768349582e-05, 4.724606110515175e-06,  1.6380123915632436e-06,
      -6.961644552684976e-07,  -7.11919395782314e-08,   7.979716091944216e-08,  1.86529309015159e-09,
      -9.285770924226225e-09,  3.651639790629063e-11,   1.1393922796550485e-09, 5.6618356209696396e-14,
      -1.3291691598308531e-10, -1.2381473292567001e-12, 1.0276299233977856e-11};
  const Term x = given.apply(Opcode::FMinimum, given.real(30));
  const Term minus = x.apply(Opcode::FNeg);
  const Term square = minus * x;
  const Term bell = square.apply(Opcode::Exp);
  const Term scaled =
      polynomial((x - 5) / (x + 3), is_double(x) ? std::span<const double>(kDouble) : kSingle) / x;
  // What rounding took from the square would otherwise be magnified by the exponential.
  return fused(bell, fused(minus, x, square.apply(Opcode::FNeg)), bell) * scaled;
}

Term erf_of(Term x) {
  return (magnitude(x) < 1).choose(erf_near_zero(x), with_sign_of(x, x.real(1) - erfc_tail(magnitude(x))));
}

Term erfc_of(Term x) {
  const Term tail = erfc_tail(magnitude(x));
  return (magnitude(x) < 1).choose(x.real(1) - erf_near_zero(x), (x < 0).choose(x.real(2) - tail, tail));
}

/// Winitzki's estimate, which has two or three digits, and then Halley's method, which triples them.
Term erfinv_of(Term given) {
  constexpr double kShape = 0.147;
  const Term y = magnitude(given);
  const Term rest = y.real(1) - y;
  const Term logarithm = (rest * (y + 1)).apply(Opcode::Log);
  const Term middle = logarithm * 0.5 + 2 / (pi * kShape);
  Term x = (y < 0.1).choose(y * (0.5 / std::numbers::inv_sqrtpi),
                            root(root(middle * middle - logarithm / kShape) - middle));
  for (int step = 0; step < (is_double(y) ? 3 : 2); ++step) {
    const Term excess = (x < 1).choose(erf_near_zero(x) - y, rest - erfc_tail(x));
    const Term newton = excess * (x * x).apply(Opcode::Exp) * (0.5 / std::numbers::inv_sqrtpi);
    x = x - newton / (x * newton + 1);
  }
  return with_sign_of(given, (y == 1).choose(y.real(kInfinite), x));
}

// ---- Logarithms and their kin. Dividing by the sum as it was rounded cancels that rounding. ----

Term log1p_of(Term x) {
  const Term sum = x + 1;
  return ((sum == 1) | (x == kInfinite)).choose(x, sum.apply(Opcode::Log) * (x / (sum - 1)));
}

Term expm1_of(Term x) {
  const Term power = x.apply(Opcode::Exp);
  const Term corrected = (power == 1).choose(x, (power - 1) * (x / power.apply(Opcode::Log)));
  return (magnitude(x) < 1).choose(corrected, power - 1);
}

/// Past 2^30, both are the logarithm of 2x, and the square could overflow.
Term asinh_of(Term x) {
  const Term a = magnitude(x);
  const Term usual = log1p_of(a + a * a / (root(a * a + 1) + 1));
  return with_sign_of(x, (a > 0x1p30).choose(a.apply(Opcode::Log) + ln2, usual));
}

Term acosh_of(Term x) {
  const Term usual = log1p_of(x - 1 + root(x - 1) * root(x + 1));
  return (x > 0x1p30).choose(x.apply(Opcode::Log) + ln2, usual);
}

Term cosine_of_arc(Term sine) { return root((sine.real(1) - sine) * (sine + 1)); }

Term hypot_of(Term x, Term y) {
  const Term larger = magnitude(x).apply(Opcode::FMaximum, magnitude(y));
  const Term ratio = magnitude(x).apply(Opcode::FMinimum, magnitude(y)) / larger;
  const Term usual = (larger == 0).choose(larger, larger * root(ratio * ratio + 1));
  return ((magnitude(x) == kInfinite) | (magnitude(y) == kInfinite)).choose(x.real(kInfinite), usual);
}

/// One step of Newton's method makes up for the rounding of 1/3.
Term cbrt_of(Term x) {
  const Term a = magnitude(x);
  const Term guess = call_libdevice("pow", {a, a.real(1.0 / 3)});
  const Term better = guess + (a / (guess * guess) - guess) / 3;
  return ((a == 0) | (a == kInfinite)).choose(x, with_sign_of(x, better));
}

// ---- Whole numbers ----

Term truncated(Term x) { return with_sign_of(x, magnitude(x).apply(Opcode::Floor)); }

Term nearest(Term x, bool ties_to_even) {
  const Term below = magnitude(x).apply(Opcode::Floor);
  const Term rest = magnitude(x) - below;
  const Term is_odd = (below * 0.5).apply(Opcode::Floor) != below * 0.5;
  const Term goes_up = ties_to_even ? (rest > 0.5) | ((rest == 0.5) & is_odd) : rest >= 0.5;
  return with_sign_of(x, goes_up.choose(below + 1, below));
}

Term sinpi_of(Term x) {
  const Term turn = x - nearest(x * 0.5, true) * 2;
  return ((magnitude(turn) > 0.5).choose(with_sign_of(turn, x.real(1)) - turn, turn) * pi).apply(Opcode::Sin);
}

// ---- Bits ----

int width_of(Term x) { return bits_of(x.type().scalar); }

/// The lower half of every group of 2 * `half` bits.
int64_t low_halves(int half) { return static_cast<int64_t>(~uint64_t{0} / ((uint64_t{1} << half) + 1)); }

Term count_ones(Term x) {
  for (int half = 1; half < width_of(x); half *= 2)
    x = (x & low_halves(half)) + (x >> half & low_halves(half));
  return x.to(Scalar::I32);
}

Term reverse_bits(Term x) {
  for (int half = 1; half < width_of(x); half *= 2)
    x = (x & low_halves(half)) << half | (x >> half & low_halves(half));
  return x;
}

Term leading_zeros(Term x) {
  for (int shift = 1; shift < width_of(x); shift *= 2) x = x | x >> shift;
  return count_ones(x ^ -1);
}

Term first_set(Term x) { return count_ones((x == 0).choose(x, x ^ (x - 1))); }

Term signed_high_half(Term x, Term y) {
  const Term zero = x.integer(0);
  return x.apply(Opcode::MulHiU, y) - (x < 0).choose(y, zero) - (y < 0).choose(x, zero);
}

// ---- The table ----

struct Recipe {
  std::string_view names;  ///< Without "__nv_" and "fast_". Each may also end in an f.
  size_t arguments;
  Term (*build)(Arguments);
};

template <Opcode kOpcode>
Term direct(Arguments a) {
  return a[0].with(a[0].builder().value(kOpcode, {a.begin(), a.end()}, a[0].type()));
}

constexpr Recipe kRecipes[] = {
    {"fabs", 1, direct<Opcode::FAbs>},
    {"abs llabs", 1, direct<Opcode::Abs>},
    {"floor", 1, direct<Opcode::Floor>},
    {"ceil", 1, direct<Opcode::Ceil>},
    {"exp", 1, direct<Opcode::Exp>},
    {"exp2", 1, direct<Opcode::Exp2>},
    {"log", 1, direct<Opcode::Log>},
    {"log2", 1, direct<Opcode::Log2>},
    {"sin", 1, direct<Opcode::Sin>},
    {"cos", 1, direct<Opcode::Cos>},
    {"sqrt", 1, direct<Opcode::SqrtPrecise>},
    {"rsqrt frsqrt_rn", 1, direct<Opcode::Rsqrt>},
    {"fmin", 2, direct<Opcode::FMin>},
    {"fmax", 2, direct<Opcode::FMax>},
    {"fmod", 2, direct<Opcode::FRem>},
    {"fdivide", 2, direct<Opcode::FDiv>},
    {"umulhi umul64hi", 2, direct<Opcode::MulHiU>},
    {"fma", 3, direct<Opcode::Fma>},
    {"tan", 1, [](Arguments a) { return call_libdevice("tan", a); }},
    {"tanh", 1, [](Arguments a) { return call_libdevice("tanh", a); }},
    {"pow", 2, [](Arguments a) { return call_libdevice("pow", a); }},
    {"powi", 2,
     [](Arguments a) {
       return call_libdevice("pow", {a[0], a[1].cast(Opcode::SToF, a[0].type().scalar)});
     }},
    {"exp10", 1,
     [](Arguments a) {
       return call_libdevice("pow", {a[0].real(10), a[0]});
     }},
    {"log10", 1, [](Arguments a) { return a[0].apply(Opcode::Log) * std::numbers::log10e; }},
    {"log1p", 1, [](Arguments a) { return log1p_of(a[0]); }},
    {"expm1", 1, [](Arguments a) { return expm1_of(a[0]); }},
    {"erf", 1, [](Arguments a) { return erf_of(a[0]); }},
    {"erfc", 1, [](Arguments a) { return erfc_of(a[0]); }},
    {"erfinv", 1, [](Arguments a) { return erfinv_of(a[0]); }},
    {"normcdf", 1, [](Arguments a) { return erfc_of(a[0] * (-std::numbers::sqrt2 / 2)) * 0.5; }},
    {"atan", 1,
     [](Arguments a) {
       return call_libdevice("atan2", {a[0], a[0].real(1)});
     }},
    {"asin", 1,
     [](Arguments a) {
       return call_libdevice("atan2", {a[0], cosine_of_arc(a[0])});
     }},
    {"acos", 1,
     [](Arguments a) {
       return call_libdevice("atan2", {cosine_of_arc(a[0]), a[0]});
     }},
    {"asinh", 1, [](Arguments a) { return asinh_of(a[0]); }},
    {"acosh", 1, [](Arguments a) { return acosh_of(a[0]); }},
    {"atanh", 1,
     [](Arguments a) {
       return with_sign_of(a[0], log1p_of(magnitude(a[0]) * 2 / (a[0].real(1) - magnitude(a[0]))) * 0.5);
     }},
    {"sinpi", 1, [](Arguments a) { return sinpi_of(a[0]); }},
    {"cospi", 1,
     [](Arguments a) { return sinpi_of(a[0].real(0.5) - magnitude(a[0] - nearest(a[0] * 0.5, true) * 2)); }},
    {"hypot", 2, [](Arguments a) { return hypot_of(a[0], a[1]); }},
    {"rhypot", 2, [](Arguments a) { return reciprocal(hypot_of(a[0], a[1])); }},
    {"cbrt", 1, [](Arguments a) { return cbrt_of(a[0]); }},
    {"rcbrt", 1, [](Arguments a) { return reciprocal(cbrt_of(a[0])); }},
    {"frcp_rn drcp_rn", 1, [](Arguments a) { return reciprocal(a[0]); }},
    {"fdim", 2, [](Arguments a) { return (a[1] >= a[0]).choose(a[0].real(0), a[0] - a[1]); }},
    {"saturate", 1,
     [](Arguments a) { return a[0].apply(Opcode::FMax, a[0].real(0)).apply(Opcode::FMin, a[0].real(1)); }},
    {"copysign", 2, [](Arguments a) { return with_sign_of(a[1], a[0]); }},
    {"trunc", 1, [](Arguments a) { return truncated(a[0]); }},
    {"round", 1, [](Arguments a) { return nearest(a[0], false); }},
    {"rint nearbyint", 1, [](Arguments a) { return nearest(a[0], true); }},
    {"llround", 1, [](Arguments a) { return nearest(a[0], false).cast(Opcode::FToS, Scalar::I64); }},
    {"llrint float2ll_rn double2ll_rn", 1,
     [](Arguments a) { return nearest(a[0], true).cast(Opcode::FToS, Scalar::I64); }},
    {"float2int_rn double2int_rn", 1,
     [](Arguments a) { return nearest(a[0], true).cast(Opcode::FToS, Scalar::I32); }},
    {"isnan isnand", 1, [](Arguments a) { return as_flag(a[0] != a[0]); }},
    {"isinf isinfd", 1, [](Arguments a) { return as_flag(magnitude(a[0]) == kInfinite); }},
    {"finite isfinited", 1, [](Arguments a) { return as_flag(magnitude(a[0]) < kInfinite); }},
    {"signbit signbitd", 1, [](Arguments a) { return as_flag(a[0].bits() < 0); }},
    {"float_as_int float_as_uint double_as_longlong", 1, [](Arguments a) { return a[0].bits(); }},
    {"int_as_float uint_as_float", 1, [](Arguments a) { return a[0].cast(Opcode::Bitcast, Scalar::F32); }},
    {"longlong_as_double", 1, [](Arguments a) { return a[0].cast(Opcode::Bitcast, Scalar::F64); }},
    {"popc popcll", 1, [](Arguments a) { return count_ones(a[0]); }},
    {"clz clzll", 1, [](Arguments a) { return leading_zeros(a[0]); }},
    {"ffs ffsll", 1, [](Arguments a) { return first_set(a[0]); }},
    {"brev brevll", 1, [](Arguments a) { return reverse_bits(a[0]); }},
    {"mulhi mul64hi", 2, [](Arguments a) { return signed_high_half(a[0], a[1]); }},
};

const Recipe* recipe_for(std::string_view name) {
  for (const std::string_view prefix : {"__nv_", "fast_"})
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  for (const std::string_view spelling : {name, name.substr(0, name.size() - (name.ends_with('f') ? 1 : 0))})
    for (const Recipe& recipe : kRecipes)
      if (cat(" ", recipe.names, " ").find(cat(" ", spelling, " ")) != std::string::npos) return &recipe;
  return nullptr;
}

}  // namespace

std::optional<Values> expand_math(Builder& builder, Op& op) {
  if (op.opcode != Opcode::Erf && op.opcode != Opcode::Extern) return std::nullopt;
  std::vector<Term> arguments;
  for (Value* operand : op.operands) arguments.emplace_back(builder, operand);
  const Type& type = op.result()->type;
  if (op.opcode == Opcode::Erf)
    return Values{
        erf_of(is_double(arguments[0]) ? arguments[0] : arguments[0].to(Scalar::F32)).to(type.scalar)};
  const std::string& symbol = op.text("symbol");
  if (twin_of_extern(symbol, type.scalar)) return std::nullopt;
  const Recipe* recipe = recipe_for(symbol);
  if (recipe == nullptr)
    throw Unsupported(op.location, cat("the tileir backend has no version of '", symbol, "'"));
  Value* result =
      arguments.size() == recipe->arguments ? recipe->build(arguments) : static_cast<Value*>(nullptr);
  if (result == nullptr || result->type != type)
    throw UserError(op.location, cat("'", symbol, "' is called with the wrong types"));
  return Values{result};
}

}  // namespace tilewright::tileir
