// arithmetic.h: what PTX's instructions compute, on the bits of one lane. Approximate ones are exact here.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "support/libdevice.h"
#include "support/ptx/program.h"

namespace tilewright::ptx {

/// The source operands of an instruction, in order.
using Inputs = std::array<uint64_t, 4>;

inline uint64_t low_bits(uint64_t bits, uint64_t count) {
  return count >= 64 ? bits : bits & ~(~uint64_t{0} << count);
}

inline __int128_t integer_of(const Type& type, uint64_t bits) {
  if (!type.is_signed()) return low_bits(bits, type.bits);
  return static_cast<int64_t>(bits << (64 - type.bits)) >> (64 - type.bits);
}

inline uint64_t saturated(const Type& type, __int128_t number) {
  const __int128_t end = __int128_t{1} << (type.bits - (type.is_signed() ? 1 : 0));
  return static_cast<uint64_t>(std::clamp(number, type.is_signed() ? -end : 0, end - 1));
}

inline libdevice::Rounding rounding_of(const Instruction& instruction) {
  using enum libdevice::Rounding;
  if (instruction.has(kTowardZero)) return rz;
  if (instruction.has(kDown)) return rd;
  return instruction.has(kUp) ? ru : rn;
}

inline float flushed(const Instruction& instruction, float x) {
  return instruction.has(kFlush) && std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
}

inline double float_of(const Instruction& instruction, const Type& type, uint64_t bits) {
  if (type.bits == 64) return std::bit_cast<double>(bits);
  if (type.bits == 32) return flushed(instruction, std::bit_cast<float>(static_cast<uint32_t>(bits)));
  return type.format->decode(static_cast<unsigned>(bits));
}

/// Rounds and clamps a result as the instruction says.
inline uint64_t float_result(const Instruction& instruction, double x) {
  const Type& type = instruction.type;
  if (instruction.has(kSaturate)) x = std::fmin(std::fmax(x, 0), 1);
  if (instruction.has(kRelu) && x < 0) x = 0;
  if (type.bits == 64) return std::bit_cast<uint64_t>(x);
  if (type.format == nullptr) {
    const float narrow = libdevice::rounded(rounding_of(instruction),
                                            [&] { return static_cast<float>(libdevice::opaque(x)); });
    return std::bit_cast<uint32_t>(flushed(instruction, narrow));
  }

  Minifloat format = *type.format;
  format.saturates |= instruction.has(kFinite);
  unsigned bits = format.encode(x, instruction.has(kTowardZero | kDown | kUp | kTiesAway));
  const double lost = std::abs(x - format.decode(bits));
  const bool goes_outward = instruction.has(kTiesAway) ? lost >= std::abs(format.decode(bits + 1) - x)
                                                       : instruction.has(x < 0 ? kDown : kUp);
  if (lost > 0 && goes_outward) ++bits;
  // A tf32 sits in the high bits of an f32.
  return uint64_t{bits} << (type.bits - 1 - format.exponent_bits - format.mantissa_bits);
}

inline double compute_float(const Instruction& instruction, double a, double b, double c) {
  const bool gives_nan = instruction.has(kKeepNaN) && std::isunordered(a, b);
  switch (instruction.mnemonic) {
    case Mnemonic::Add: return a + b;
    case Mnemonic::Sub: return a - b;
    case Mnemonic::Mul: return a * b;
    case Mnemonic::Div: return a / b;
    case Mnemonic::Abs: return std::abs(a);
    case Mnemonic::Neg: return -a;
    case Mnemonic::Min: return gives_nan ? a + b : std::fmin(a, b);
    case Mnemonic::Max: return gives_nan ? a + b : std::fmax(a, b);
    case Mnemonic::Copysign: return std::copysign(b, a);
    case Mnemonic::Rcp: return 1 / a;
    case Mnemonic::Sqrt: return std::sqrt(a);
    case Mnemonic::Rsqrt: return 1 / std::sqrt(a);
    case Mnemonic::Ex2: return std::exp2(a);
    case Mnemonic::Lg2: return std::log2(a);
    case Mnemonic::Sin: return std::sin(a);
    case Mnemonic::Cos: return std::cos(a);
    case Mnemonic::Tanh: return std::tanh(a);
    default:
      if (instruction.type.bits != 32) return std::fma(a, b, c);
      return std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
  }
}

inline uint64_t float_operation(const Instruction& instruction, const Inputs& in) {
  const auto read = [&](int index) {
    return libdevice::opaque(float_of(instruction, instruction.type, in[index]));
  };
  return float_result(instruction, libdevice::rounded(rounding_of(instruction), [&] {
                        return compute_float(instruction, read(0), read(1), read(2));
                      }));
}

inline uint64_t bit_operation(const Instruction& instruction, const Inputs& in) {
  const Type& type = instruction.type;
  const auto [a, b, c, d] = in;
  const uint64_t distance = std::min<uint64_t>(low_bits(b, 32), type.bits);
  switch (instruction.mnemonic) {
    case Mnemonic::And: return a & b;
    case Mnemonic::Or: return a | b;
    case Mnemonic::Xor: return a ^ b;
    case Mnemonic::Not: return ~a;
    case Mnemonic::Shl: return __uint128_t{a} << distance;
    case Mnemonic::Shr: return integer_of(type, a) >> distance;
    case Mnemonic::Shf: {
      const uint64_t pair = b << 32 | low_bits(a, 32);
      const uint64_t count = instruction.has(kClamp) ? std::min<uint64_t>(low_bits(c, 32), 32) : c & 31;
      return instruction.has(kLeft) ? pair << count >> 32 : pair >> count;
    }
    case Mnemonic::Lop3: {
      uint64_t result = 0;
      for (int row = 0; row < 8; ++row)
        if ((d >> row & 1) != 0)
          result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
      return result;
    }
    case Mnemonic::Prmt: return libdevice::permute_bytes(a, b, c);
    case Mnemonic::Bfe: {
      const int length = std::min<int>(c & 0xff, 64);
      const auto field = static_cast<uint64_t>(integer_of(type, a) >> std::min<uint64_t>(b & 0xff, 64));
      return length == 0 ? 0 : integer_of({type.kind, length}, field);
    }
    case Mnemonic::Bfi: {
      if ((c & 0xff) >= 64) return b;
      const uint64_t field = low_bits(~uint64_t{0}, d & 0xff) << (c & 0xff);
      return (b & ~field) | (a << (c & 0xff) & field);
    }
    case Mnemonic::Popc: return std::popcount(low_bits(a, type.bits));
    case Mnemonic::Clz: return type.bits - std::bit_width(low_bits(a, type.bits));
    default: return libdevice::reverse_bits(a) >> (64 - type.bits);
  }
}

inline uint64_t integer_operation(const Instruction& instruction, const Inputs& in) {
  const Type& type = instruction.type;
  const __int128_t a = integer_of(type, in[0]);
  const __int128_t b = integer_of(type, in[1]);
  const uint64_t product = static_cast<__uint128_t>(a) * b >> (instruction.has(kHigh) ? type.bits : 0);
  switch (instruction.mnemonic) {
    case Mnemonic::Add: return instruction.has(kSaturate) ? saturated(type, a + b) : a + b;
    case Mnemonic::Sub: return instruction.has(kSaturate) ? saturated(type, a - b) : a - b;
    case Mnemonic::Mul: return product;
    case Mnemonic::Mad: return product + in[2];
    case Mnemonic::Div: return b == 0 ? -1 : a / b;
    case Mnemonic::Rem: return b == 0 ? 0 : a % b;
    case Mnemonic::Abs: return a < 0 ? -a : a;
    case Mnemonic::Neg: return -a;
    case Mnemonic::Min: return std::min(a, b);
    case Mnemonic::Max: return std::max(a, b);
    default: return bit_operation(instruction, in);
  }
}

inline uint64_t conversion(const Instruction& instruction, uint64_t bits) {
  const Type& to = instruction.type;
  const Type& from = instruction.source;
  if (!from.is_float()) {
    const __int128_t number = integer_of(from, bits);
    if (!to.is_float()) return integer_of(to, instruction.has(kSaturate) ? saturated(to, number) : number);
    return float_result(instruction, libdevice::rounded(rounding_of(instruction), [&] {
                          return static_cast<double>(libdevice::opaque(static_cast<long double>(number)));
                        }));
  }
  double x = float_of(instruction, from, bits);
  if (instruction.has(kToWhole)) x = libdevice::to_whole(rounding_of(instruction), x);
  if (to.is_float()) return float_result(instruction, x);
  return std::isnan(x) ? 0 : saturated(to, static_cast<__int128_t>(std::clamp(x, -0x1p65, 0x1p65)));
}

inline bool comparison(const Instruction& instruction, uint64_t a, uint64_t b) {
  const Type& type = instruction.type;
  const std::partial_ordering order = type.is_float()
                                          ? float_of(instruction, type, a) <=> float_of(instruction, type, b)
                                          : integer_of(type, a) <=> integer_of(type, b);
  Outcome outcome = std::is_eq(order) ? kEqual : kUnordered;
  if (std::is_lt(order)) outcome = kLess;
  if (std::is_gt(order)) outcome = kGreater;
  return (instruction.outcomes & outcome) != 0;
}

}  // namespace tilewright::ptx
