// floats.h: the bits of each floating-point Scalar.
#pragma once

#include <bit>

#include "ir/type.h"
#include "support/minifloat.h"

namespace tilewright {

/// The format of a float that is narrower than f32.
constexpr Minifloat minifloat_of(Scalar scalar) {
  if (scalar == Scalar::F16) return kF16;
  if (scalar == Scalar::BF16) return kBF16;
  return scalar == Scalar::F8E4M3 ? kF8E4M3 : kF8E5M2;
}

/// Ignores the bits beyond the format's width.
inline double decode_float(Scalar scalar, uint64_t bits) {
  if (scalar == Scalar::F64) return std::bit_cast<double>(bits);
  if (scalar == Scalar::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return minifloat_of(scalar).decode(static_cast<unsigned>(bits));
}

/// The NaN that Python's float("nan") is in this format.
inline uint64_t quiet_nan_bits(Scalar scalar) {
  if (scalar == Scalar::F64) return 0x7ff8'0000'0000'0000;
  if (scalar == Scalar::F32) return 0x7fc0'0000;
  const Minifloat format = minifloat_of(scalar);
  return format.largest() + 1 + (format.has_infinity ? 1U << (format.mantissa_bits - 1) : 0);
}

/// The bits of a constant. It rounds to nearest even, but unlike a conversion it keeps an infinity in e5m2.
inline uint64_t encode_float(Scalar scalar, double value) {
  if (value != value) return quiet_nan_bits(scalar);
  if (scalar == Scalar::F64) return std::bit_cast<uint64_t>(value);
  if (scalar == Scalar::F32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  Minifloat format = minifloat_of(scalar);
  format.saturates = !format.has_infinity;
  return format.encode(value);
}

/// `bits` is 8, 16, 32 or 64.
inline Scalar integer_of_width(int bits) {
  if (bits <= 16) return bits == 8 ? Scalar::I8 : Scalar::I16;
  return bits == 32 ? Scalar::I32 : Scalar::I64;
}

}  // namespace tilewright
