// minifloat.h: floating-point formats narrower than float, rounded as NVIDIA GPUs round them.
//
// It includes nothing, because the simulator compiles it with every kernel.
#pragma once

namespace tilewright {

struct Minifloat {
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity;  ///< Without it, only the all-ones magnitude is NaN.
  bool saturates;     ///< Overflow gives the largest finite value.

  constexpr unsigned sign() const { return 1U << (exponent_bits + mantissa_bits); }
  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr unsigned largest() const {
    return has_infinity ? sign() - (1U << mantissa_bits) - 1 : sign() - 2;
  }

  constexpr float decode(unsigned bits) const {
    const unsigned magnitude = bits & (sign() - 1);
    float value = 0;
    if (magnitude > largest())
      value = has_infinity && magnitude == largest() + 1 ? __builtin_inff() : __builtin_nanf("");
    else if (magnitude >> mantissa_bits != 0 || exponent_bits == 8)
      value = __builtin_bit_cast(float, (magnitude << (23 - mantissa_bits)) + ((127U - bias()) << 23));
    else
      value =
          static_cast<float>(magnitude) * __builtin_bit_cast(float, (128U - bias() - mantissa_bits) << 23);
    return (bits & sign()) != 0 ? -value : value;
  }

  /// Rounds once, to nearest even or toward zero.
  constexpr unsigned encode(double value, bool toward_zero = false) const {
    using Bits = unsigned long long;
    const auto raw = __builtin_bit_cast(Bits, value);
    const unsigned negative = raw >> 63 != 0 ? sign() : 0;
    const int field = static_cast<int>(raw >> 52 & 0x7ff);
    const Bits fraction = raw & ((Bits{1} << 52) - 1);
    if (field == 0x7ff) return fraction != 0 ? sign() - 1 : negative | (largest() + (saturates ? 0 : 1));

    const int exponent = field - 1023 + bias();
    const int dropped = 52 - mantissa_bits + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 53) return negative;
    const Bits significand = fraction | Bits{1} << 52;
    const Bits half = Bits{1} << (dropped - 1);
    const Bits rest = significand & (2 * half - 1);
    // The significand's leading one adds the last unit of the exponent.
    Bits magnitude =
        (significand >> dropped) + (static_cast<Bits>(exponent < 1 ? 0 : exponent - 1) << mantissa_bits);
    if (!toward_zero && (rest > half || (rest == half && (magnitude & 1) != 0))) ++magnitude;
    if (magnitude > largest()) magnitude = largest() + (saturates || toward_zero ? 0 : 1);
    return negative | static_cast<unsigned>(magnitude);
  }
};

inline constexpr Minifloat kF16{5, 10, true, false};
inline constexpr Minifloat kBF16{8, 7, true, false};
inline constexpr Minifloat kF8E4M3{4, 3, false, true};
inline constexpr Minifloat kF8E5M2{5, 2, true, true};

}  // namespace tilewright
