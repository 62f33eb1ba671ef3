#include "ir/floats.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tilewright {
namespace {

constexpr Minifloat kFormats[] = {kF16, kBF16, kF8E4M3, kF8E5M2};

/// The textbook value of a magnitude, as if the exponent never ran out.
double value_of(const Minifloat& format, unsigned magnitude) {
  const int exponent = static_cast<int>(magnitude >> format.mantissa_bits);
  const double fraction = std::ldexp(magnitude & ((1U << format.mantissa_bits) - 1), -format.mantissa_bits);
  return exponent == 0 ? std::ldexp(fraction, 1 - format.bias())
                       : std::ldexp(1 + fraction, exponent - format.bias());
}

TEST(Minifloat, DecodesEveryNumber) {
  for (const Minifloat& format : kFormats) {
    for (unsigned bits = 0; bits <= format.largest(); ++bits) {
      ASSERT_EQ(format.decode(bits), value_of(format, bits));
      ASSERT_EQ(format.decode(bits | format.sign()), -value_of(format, bits));
    }
    for (unsigned bits = format.largest() + 1; bits < format.sign(); ++bits)
      ASSERT_EQ(std::isnan(format.decode(bits)), !format.has_infinity || bits > format.largest() + 1);
  }
  EXPECT_EQ(kF16.decode(kF16.largest()), 65504);
  EXPECT_EQ(kF8E4M3.decode(kF8E4M3.largest()), 448);
  EXPECT_EQ(kF8E5M2.decode(kF8E5M2.largest()), 57344);
}

TEST(Minifloat, RoundsEveryGapBetweenNeighbours) {
  for (const Minifloat& format : kFormats) {
    for (unsigned below = 0; below <= format.largest(); ++below) {
      const unsigned above = below == format.largest() && format.saturates ? below : below + 1;
      const double low = value_of(format, below);
      const double high = value_of(format, below + 1);
      const double middle = (low + high) / 2;
      const std::pair<double, unsigned> cases[] = {{low, below},
                                                   {std::nextafter(middle, low), below},
                                                   {middle, below % 2 == 0 ? below : above},
                                                   {std::nextafter(middle, high), above},
                                                   {std::nextafter(high, low), above}};
      for (const auto& [number, nearest] : cases) {
        ASSERT_EQ(format.encode(number), nearest) << number;
        ASSERT_EQ(format.encode(-number), nearest | format.sign()) << number;
        ASSERT_EQ(format.encode(number, true), below) << number;
      }
    }
  }
}

TEST(Minifloat, OverflowsAndUnderflows) {
  for (const Minifloat& format : kFormats) {
    const unsigned overflow = format.largest() + (format.saturates ? 0 : 1);
    EXPECT_EQ(format.encode(1e300), overflow);
    EXPECT_EQ(format.encode(INFINITY), overflow);
    EXPECT_EQ(format.encode(1e300, true), format.largest());
    EXPECT_EQ(format.encode(-1e-310), format.sign());
    EXPECT_TRUE(std::isnan(format.decode(format.encode(NAN))));
  }
}

TEST(Floats, ConstantsKeepInfinityAndUsePythonsNaN) {
  EXPECT_EQ(encode_float(Scalar::F8E5M2, -INFINITY), 0xfc);
  EXPECT_EQ(encode_float(Scalar::F8E4M3, NAN), 0x7f);
  EXPECT_EQ(encode_float(Scalar::F16, NAN), 0x7e00);
  EXPECT_EQ(encode_float(Scalar::BF16, NAN), 0x7fc0);
}

}  // namespace
}  // namespace tilewright
