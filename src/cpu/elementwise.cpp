// elementwise.cpp: a loop for each elementwise op and type that lower.h leaves.
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "cpu/step.h"
#include "ir/floats.h"

namespace tilewright::cpu {
namespace {

using Loop = void (*)(void* out, const void* a, const void* b, const void* c, size_t count);

template <class Out, class A, class F>
void map1(void* __restrict out, const void* a, const void* /*b*/, const void* /*c*/, size_t count) {
  for (size_t i = 0; i < count; ++i) static_cast<Out*>(out)[i] = F{}(static_cast<const A*>(a)[i]);
}

template <class Out, class A, class F>
void map2(void* __restrict out, const void* a, const void* b, const void* /*c*/, size_t count) {
  for (size_t i = 0; i < count; ++i)
    static_cast<Out*>(out)[i] = F{}(static_cast<const A*>(a)[i], static_cast<const A*>(b)[i]);
}

template <class A, class T, class F>
void map3(void* __restrict out, const void* a, const void* b, const void* c, size_t count) {
  for (size_t i = 0; i < count; ++i)
    static_cast<T*>(out)[i] =
        F{}(static_cast<const A*>(a)[i], static_cast<const T*>(b)[i], static_cast<const T*>(c)[i]);
}

// Each of these makes a loop of a lambda that captures nothing.
template <class A, class Out = A, class F>
Loop unary(F /*function*/) {
  return map1<Out, A, F>;
}
template <class A, class Out = A, class F>
Loop binary(F /*function*/) {
  return map2<Out, A, F>;
}
template <class A, class T = A, class F>
Loop ternary(F /*function*/) {
  return map3<A, T, F>;
}

// ---- Integers ----

/// Shifting too far gives what a GPU gives. Dividing by zero, or the least integer by -1, must not trap.
template <class U>
Loop integer_loop(Opcode opcode) {
  using S = std::make_signed_t<U>;
  static constexpr U kBits = 8 * sizeof(U);
  switch (opcode) {
    case Opcode::Add: return binary<U>([](U a, U b) { return a + b; });
    case Opcode::Sub: return binary<U>([](U a, U b) { return a - b; });
    case Opcode::Mul: return binary<U>([](U a, U b) { return a * b; });
    case Opcode::MulHiU: return binary<U>([](U a, U b) { return __uint128_t{a} * b >> kBits; });
    case Opcode::DivS:
      return binary<S>([](S a, S b) -> S { return b == 0 || b == -1 ? -U(b == 0 ? 1 : a) : a / b; });
    case Opcode::DivU: return binary<U>([](U a, U b) { return b == 0 ? ~U{0} : a / b; });
    case Opcode::RemS: return binary<S>([](S a, S b) { return b == 0 || b == -1 ? 0 : a % b; });
    case Opcode::RemU: return binary<U>([](U a, U b) { return b == 0 ? 0 : a % b; });
    case Opcode::Shl: return binary<U>([](U a, U b) { return b < kBits ? a << b : 0; });
    case Opcode::ShrU: return binary<U>([](U a, U b) { return b < kBits ? a >> b : 0; });
    case Opcode::ShrS: return binary<U>([](U a, U b) { return S(a) >> std::min(b, kBits - 1); });
    case Opcode::MinS: return binary<S>([](S a, S b) { return std::min(a, b); });
    case Opcode::MinU: return binary<U>([](U a, U b) { return std::min(a, b); });
    case Opcode::MaxS: return binary<S>([](S a, S b) { return std::max(a, b); });
    case Opcode::MaxU: return binary<U>([](U a, U b) { return std::max(a, b); });
    case Opcode::Abs: return unary<U>([](U a) { return S(a) < 0 ? -a : a; });
    default: return nullptr;
  }
}

/// `relation` is eq, ne, lt or le. With a NaN, only ne holds.
template <class T>
Loop relation_loop(std::string_view relation) {
  if (relation == "eq") return binary<T, uint8_t>([](T a, T b) { return a == b; });
  if (relation == "ne") return binary<T, uint8_t>([](T a, T b) { return a != b; });
  if (relation == "lt") return binary<T, uint8_t>([](T a, T b) { return a < b; });
  return binary<T, uint8_t>([](T a, T b) { return a <= b; });
}

template <class U>
Loop integer_comparison(std::string_view predicate) {
  const std::string_view relation = predicate.substr(predicate.size() - 2);
  return predicate[0] == 's' ? relation_loop<std::make_signed_t<U>>(relation) : relation_loop<U>(relation);
}

Loop resize_loop(Opcode opcode, Scalar from, Scalar to) {
  return for_width(bytes_of(from), [&](auto source) {
    using From = decltype(source);
    if (to == Scalar::I1) return unary<From, uint8_t>([](From a) { return a & 1; });
    return for_width(bytes_of(to), [&](auto target) {
      using To = decltype(target);
      if constexpr (sizeof(From) == 1)
        if (opcode == Opcode::ExtS && from == Scalar::I1)
          return unary<From, To>([](From a) { return -To{a}; });
      if constexpr (sizeof(From) < sizeof(To))
        if (opcode == Opcode::ExtS)
          return unary<std::make_signed_t<From>, To>([](auto a) { return int64_t{a}; });
      return unary<From, To>([](From a) { return a; });
    });
  });
}

template <class Index>
void add_offsets(void* __restrict out, const void* pointers, const void* offsets, const void* shift,
                 size_t count) {
  const uint8_t by = *static_cast<const uint8_t*>(shift);
  for (size_t i = 0; i < count; ++i) {
    const auto offset = static_cast<uint64_t>(static_cast<const Index*>(offsets)[i]);
    static_cast<uint64_t*>(out)[i] = static_cast<const uint64_t*>(pointers)[i] + (offset << by);
  }
}

// ---- Floats ----

/// As on a GPU, -0 is less than +0.
template <bool kGreatest, class F>
F extreme(F a, F b) {
  using U = std::conditional_t<sizeof(F) == 4, uint32_t, uint64_t>;
  const U x = std::bit_cast<U>(a);
  const U y = std::bit_cast<U>(b);
  const U either = kGreatest ? x & y : x | y;
  const U chosen = std::isnan(b) | (kGreatest ? a > b : a < b) ? x : y;
  return std::bit_cast<F>(a == b ? either : chosen);
}

template <class F>
Loop float_loop(Opcode opcode) {
  switch (opcode) {
    case Opcode::FAdd: return binary<F>([](F a, F b) { return a + b; });
    case Opcode::FSub: return binary<F>([](F a, F b) { return a - b; });
    case Opcode::FMul: return binary<F>([](F a, F b) { return a * b; });
    case Opcode::FDiv:
    case Opcode::FDivPrecise: return binary<F>([](F a, F b) { return a / b; });
    case Opcode::FRem: return binary<F>([](F a, F b) { return std::fmod(a, b); });
    case Opcode::FMin: return binary<F>([](F a, F b) { return extreme<false>(a, b); });
    case Opcode::FMax: return binary<F>([](F a, F b) { return extreme<true>(a, b); });
    case Opcode::FMinimum:
      return binary<F>([](F a, F b) { return std::isunordered(a, b) ? a + b : extreme<false>(a, b); });
    case Opcode::FMaximum:
      return binary<F>([](F a, F b) { return std::isunordered(a, b) ? a + b : extreme<true>(a, b); });
    case Opcode::Fma: return ternary<F>([](F a, F b, F c) { return std::fma(a, b, c); });
    case Opcode::FNeg: return unary<F>([](F a) { return -a; });
    case Opcode::FAbs: return unary<F>([](F a) { return std::abs(a); });
    case Opcode::Floor: return unary<F>([](F a) { return std::floor(a); });
    case Opcode::Ceil: return unary<F>([](F a) { return std::ceil(a); });
    case Opcode::Exp: return unary<F>([](F a) { return std::exp(a); });
    case Opcode::Exp2: return unary<F>([](F a) { return std::exp2(a); });
    case Opcode::Log: return unary<F>([](F a) { return std::log(a); });
    case Opcode::Log2: return unary<F>([](F a) { return std::log2(a); });
    case Opcode::Sin: return unary<F>([](F a) { return std::sin(a); });
    case Opcode::Cos: return unary<F>([](F a) { return std::cos(a); });
    case Opcode::Erf: return unary<F>([](F a) { return std::erf(a); });
    case Opcode::Sqrt:
    case Opcode::SqrtPrecise: return unary<F>([](F a) { return std::sqrt(a); });
    case Opcode::Rsqrt: return unary<F>([](F a) { return 1 / std::sqrt(a); });
    default: return nullptr;
  }
}

template <class F>
Loop float_comparison(std::string_view predicate) {
  if (predicate == "one") return binary<F, uint8_t>([](F a, F b) { return a < b || a > b; });
  if (predicate == "ord") return binary<F, uint8_t>([](F a, F b) { return !std::isunordered(a, b); });
  if (predicate == "uno") return binary<F, uint8_t>([](F a, F b) { return std::isunordered(a, b); });
  if (predicate == "ueq") return binary<F, uint8_t>([](F a, F b) { return !(a < b || a > b); });
  if (predicate == "ult") return binary<F, uint8_t>([](F a, F b) { return !(a >= b); });
  if (predicate == "ule") return binary<F, uint8_t>([](F a, F b) { return !(a > b); });
  return relation_loop<F>(predicate.substr(1));
}

// ---- Conversions of floats ----

template <Scalar kNarrow>
using BitsOf = std::conditional_t<kNarrow == Scalar::F16 || kNarrow == Scalar::BF16, uint16_t, uint8_t>;

template <Scalar kNarrow, class F>
void widen_by_table(void* __restrict out, const void* bits, const void* /*b*/, const void* /*c*/,
                    size_t count) {
  static const std::vector<float> kTable = [] {
    std::vector<float> table(size_t{1} << bits_of(kNarrow));
    for (size_t i = 0; i < table.size(); ++i) table[i] = minifloat_of(kNarrow).decode(i);
    return table;
  }();
  const float* table = kTable.data();
  for (size_t i = 0; i < count; ++i)
    static_cast<F*>(out)[i] = table[static_cast<const BitsOf<kNarrow>*>(bits)[i]];
}

template <Scalar kNarrow, class F>
Loop narrow_loop(bool toward_zero) {
  if (toward_zero)
    return unary<F, BitsOf<kNarrow>>([](F a) { return minifloat_of(kNarrow).encode(a, true); });
  return unary<F, BitsOf<kNarrow>>([](F a) { return minifloat_of(kNarrow).encode(a); });
}

/// Converts between F and the format `other`.
template <class F>
Loop cast_loop(Scalar other, bool narrows, bool toward_zero) {
  using enum Scalar;
  switch (other) {
    case F8E4M3: return narrows ? narrow_loop<F8E4M3, F>(toward_zero) : widen_by_table<F8E4M3, F>;
    case F8E5M2: return narrows ? narrow_loop<F8E5M2, F>(toward_zero) : widen_by_table<F8E5M2, F>;
    case F16: return narrows ? narrow_loop<F16, F>(toward_zero) : widen_by_table<F16, F>;
    case BF16:
      if (narrows) return narrow_loop<BF16, F>(toward_zero);
      return unary<uint16_t, F>([](uint32_t a) { return std::bit_cast<float>(a << 16); });
    case F32:
      if (!narrows) return unary<float, F>([](float a) { return a; });
      if (!toward_zero) return unary<F, float>([](F a) { return a; });
      return unary<F, float>([](F a) {
        const auto nearest = static_cast<float>(a);
        return std::abs(nearest) > std::abs(a) ? std::nextafter(nearest, 0.0F) : nearest;
      });
    default: return unary<F>([](F a) { return a; });
  }
}

Loop float_cast_loop(Scalar from, Scalar to, bool toward_zero) {
  // The commonest conversion, in a form that vectorizes.
  if (from == Scalar::F32 && to == Scalar::BF16 && !toward_zero)
    return unary<uint32_t, uint16_t>([](uint32_t a) {
      return (a & 0x7fffffff) > 0x7f800000 ? 0x7fff : (a + 0x7fff + (a >> 16 & 1)) >> 16;
    });
  const bool narrows = bits_of(from) > bits_of(to);
  const Scalar other = narrows ? to : from;
  return (narrows ? from : to) == Scalar::F32 ? cast_loop<float>(other, narrows, toward_zero)
                                              : cast_loop<double>(other, narrows, toward_zero);
}

/// Truncates and saturates. As on a GPU, a NaN gives 0, or just the top bit if either type has 64 bits.
template <class Integer, class F>
Integer to_integer(F a) {
  using Limits = std::numeric_limits<Integer>;
  if (a >= static_cast<F>(Limits::max())) return Limits::max();
  if (a <= static_cast<F>(Limits::min())) return Limits::min();
  if (!std::isnan(a)) return static_cast<Integer>(a);
  return sizeof(Integer) == 8 || sizeof(F) == 8
             ? static_cast<Integer>(uint64_t{1} << (8 * sizeof(Integer) - 1))
             : 0;
}

template <class U, class F>
Loop mixed_cast_loop(Opcode opcode) {
  using S = std::make_signed_t<U>;
  switch (opcode) {
    case Opcode::SToF: return unary<S, F>([](S a) { return a; });
    case Opcode::UToF: return unary<U, F>([](U a) { return a; });
    case Opcode::FToS: return unary<F, S>([](F a) { return to_integer<S>(a); });
    default: return unary<F, U>([](F a) { return to_integer<U>(a); });
  }
}

Loop mixed_cast_loop(Opcode opcode, Scalar integer, Scalar real) {
  if (integer == Scalar::I32)
    return real == Scalar::F32 ? mixed_cast_loop<uint32_t, float>(opcode)
                               : mixed_cast_loop<uint32_t, double>(opcode);
  return real == Scalar::F32 ? mixed_cast_loop<uint64_t, float>(opcode)
                             : mixed_cast_loop<uint64_t, double>(opcode);
}

// ---- Choosing the loop ----

Loop loop_for(const Op& op) {
  const Scalar from = op.operands[0]->type.scalar;
  const Type& to = op.result()->type;
  switch (op.opcode) {
    case Opcode::ExtS:
    case Opcode::ExtU:
    case Opcode::Trunc: return resize_loop(op.opcode, from, to.scalar);
    case Opcode::FCast: return float_cast_loop(from, to.scalar, op.flag("toward_zero"));
    case Opcode::SToF:
    case Opcode::UToF: return mixed_cast_loop(op.opcode, from, to.scalar);
    case Opcode::FToS:
    case Opcode::FToU: return mixed_cast_loop(op.opcode, to.scalar, from);
    case Opcode::Select:
      return for_width(to.element_bytes(), [](auto word) {
        using T = decltype(word);
        return ternary<uint8_t, T>([](uint8_t condition, T a, T b) { return b ^ ((a ^ b) & -T{condition}); });
      });
    default: break;
  }
  if (is_float(from))
    return from == Scalar::F32 ? float_loop<float>(op.opcode) : float_loop<double>(op.opcode);
  return from == Scalar::I32 ? integer_loop<uint32_t>(op.opcode) : integer_loop<uint64_t>(op.opcode);
}

/// These run over bytes, whatever the type.
Loop bitwise_loop(Opcode opcode) {
  if (opcode == Opcode::And) return binary<uint8_t>([](uint8_t a, uint8_t b) { return a & b; });
  if (opcode == Opcode::Or) return binary<uint8_t>([](uint8_t a, uint8_t b) { return a | b; });
  return opcode == Opcode::Xor ? binary<uint8_t>([](uint8_t a, uint8_t b) { return a ^ b; }) : nullptr;
}

Loop comparison_loop(Scalar scalar, std::string_view predicate) {
  switch (scalar) {
    case Scalar::I32: return integer_comparison<uint32_t>(predicate);
    case Scalar::I64: return integer_comparison<uint64_t>(predicate);
    case Scalar::F32: return float_comparison<float>(predicate);
    default: return float_comparison<double>(predicate);
  }
}

}  // namespace

Step elementwise_step(const Op& op, const Buffers& buffers) {
  const Type& type = op.result()->type;
  const Offset out = buffers.out[0];
  size_t count = type.elements();
  std::array<Offset, 3> in{};
  std::copy(buffers.in.begin(), buffers.in.end(), in.begin());

  if (op.opcode == Opcode::AddPtr) {
    const Loop add = op.operands[1]->type.scalar == Scalar::I32 ? add_offsets<int32_t> : add_offsets<int64_t>;
    const auto shift = static_cast<uint8_t>(std::countr_zero(static_cast<unsigned>(bytes_of(type.scalar))));
    return [=](Worker& worker) { add(worker.at(out), worker.at(in[0]), worker.at(in[1]), &shift, count); };
  }

  Loop loop = bitwise_loop(op.opcode);
  if (loop != nullptr) {
    count *= type.element_bytes();
  } else if (op.opcode == Opcode::Cmp || op.opcode == Opcode::FCmp) {
    std::string predicate = op.text("predicate");
    if (predicate[1] == 'g') {
      predicate[1] = 'l';
      std::swap(in[0], in[1]);
    }
    loop = comparison_loop(op.operands[0]->type.scalar, predicate);
  } else {
    loop = loop_for(op);
  }
  internal_check(loop != nullptr, "the executor has no loop for '", op.name(), "'");
  return [=](Worker& worker) {
    loop(worker.at(out), worker.at(in[0]), worker.at(in[1]), worker.at(in[2]), count);
  };
}

}  // namespace tilewright::cpu
