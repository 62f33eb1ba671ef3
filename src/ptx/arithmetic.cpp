#include "ptx/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/libdevice.h"

namespace tilewright::ptx {
namespace {

libdevice::Rounding rounding_of(const Instruction& instruction) {
  using enum libdevice::Rounding;
  if (instruction.has(kTowardZero)) return rz;
  if (instruction.has(kDown)) return rd;
  return instruction.has(kUp) ? ru : rn;
}

float flushed(const Instruction& instruction, float x) {
  return instruction.has(kFlush) && std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
}

double float_of(const Instruction& instruction, const Type& type, uint64_t bits) {
  if (type.bits == 64) return std::bit_cast<double>(bits);
  if (type.bits == 32) return flushed(instruction, std::bit_cast<float>(static_cast<uint32_t>(bits)));
  return type.format->decode(static_cast<unsigned>(bits));
}

/// ptxas expands div.full so, and emitted code mixes it with a reciprocal of its own.
float times_reciprocal(double a, double b) {
  const double scale = std::abs(b) > 0x1p126 ? 0.25 : std::abs(b) < 0x1p-126 ? 0x1p24 : 1;
  return static_cast<float>(a * scale) * (1 / static_cast<float>(b * scale));
}

double compute_float(const Instruction& instruction, double a, double b, double c) {
  const bool gives_nan = instruction.has(kKeepNaN) && std::isunordered(a, b);
  switch (instruction.mnemonic) {
    case Mnemonic::Add: return a + b;
    case Mnemonic::Sub: return a - b;
    case Mnemonic::Mul: return a * b;
    case Mnemonic::Div: return instruction.has(kFullRange) ? times_reciprocal(a, b) : a / b;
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

uint64_t float_operation(const Instruction& instruction, const Inputs& in) {
  const auto read = [&](int index) {
    return libdevice::opaque(float_of(instruction, instruction.type, in[index]));
  };
  return float_result(instruction, libdevice::rounded(rounding_of(instruction), [&] {
                        return compute_float(instruction, read(0), read(1), read(2));
                      }));
}

/// What a mode of prmt makes of the two low bits of its selector, as the selector of a prmt without one.
uint64_t selector_of_mode(std::string_view mode, uint64_t start) {
  uint64_t selector = 0;
  for (uint64_t i = 0; i < 4; ++i) {
    uint64_t byte = start;
    if (mode == "f4e") byte = start + i;
    if (mode == "b4e") byte = (start - i) % 8;
    if (mode == "ecl") byte = std::max(start, i);
    if (mode == "ecr") byte = std::min(start, i);
    if (mode == "rc16") byte = start % 2 * 2 + i % 2;
    selector |= byte << 4 * i;
  }
  return selector;
}

/// The place of the set bit that is `count` away from `base`, up or down, counting one at `base` itself.
uint32_t find_set_bit(uint32_t mask, uint32_t base, int64_t count) {
  if (count == 0) return base < 32 && (mask >> base & 1) != 0 ? base : UINT32_MAX;
  const int step = count > 0 ? 1 : -1;
  for (uint32_t place = base; place < 32; place += step)
    if ((mask >> place & 1) != 0 && (count -= step) == 0) return place;
  return UINT32_MAX;
}

uint64_t bit_operation(const Instruction& instruction, const Inputs& in) {
  const Type& type = instruction.type;
  const auto [a, b, c, d] = in;
  const uint64_t distance = std::min<uint64_t>(low_bits(b, 32), type.bits);
  const auto clamped_or_wrapped = [&](uint64_t count) {
    return instruction.has(kClamp) ? std::min<uint64_t>(low_bits(count, 32), 32) : count % 32;
  };
  switch (instruction.mnemonic) {
    case Mnemonic::And: return a & b;
    case Mnemonic::Or: return a | b;
    case Mnemonic::Xor: return a ^ b;
    case Mnemonic::Not: return ~a;
    case Mnemonic::Cnot: return low_bits(a, type.bits) == 0 ? 1 : 0;
    case Mnemonic::Shl: return __uint128_t{a} << distance;
    case Mnemonic::Shr: return integer_of(type, a) >> distance;
    case Mnemonic::Shf: {
      const uint64_t pair = b << 32 | low_bits(a, 32);
      const uint64_t count = clamped_or_wrapped(c);
      return instruction.has(kLeft) ? pair << count >> 32 : pair >> count;
    }
    case Mnemonic::Lop3: {
      uint64_t result = 0;
      for (int row = 0; row < 8; ++row)
        if ((d >> row & 1) != 0)
          result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
      return result;
    }
    case Mnemonic::Prmt:
      return libdevice::permute_bytes(
          a, b, instruction.operation.empty() ? c : selector_of_mode(instruction.operation, c % 4));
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
    case Mnemonic::Bmsk: return low_bits(~uint64_t{0}, clamped_or_wrapped(b)) << clamped_or_wrapped(a);
    case Mnemonic::Szext: {
      const auto length = static_cast<int>(clamped_or_wrapped(b));
      return length == 0 ? 0 : integer_of({type.kind, length}, a);
    }
    case Mnemonic::Bfind: {
      const __int128_t number = integer_of(type, a);
      const auto width =
          static_cast<int>(std::bit_width(static_cast<uint64_t>(number < 0 ? ~number : number)));
      return width > 0 && instruction.has(kShiftAmount) ? type.bits - width : width - 1;
    }
    case Mnemonic::Fns: return find_set_bit(a, b, static_cast<int32_t>(c));
    case Mnemonic::Popc: return std::popcount(low_bits(a, type.bits));
    case Mnemonic::Clz: return type.bits - std::bit_width(low_bits(a, type.bits));
    default: return libdevice::reverse_bits(a) >> (64 - type.bits);
  }
}

/// The half of a product that the instruction asks for, or for `.wide` all of it.
uint64_t integer_product(const Instruction& instruction, const Inputs& in) {
  const bool has_24_bits = instruction.mnemonic == Mnemonic::Mul24 || instruction.mnemonic == Mnemonic::Mad24;
  const Type factor{instruction.type.kind, has_24_bits ? 24 : instruction.type.bits};
  const __uint128_t product = static_cast<__uint128_t>(integer_of(factor, in[0])) * integer_of(factor, in[1]);
  if (!instruction.has(kHigh)) return product;
  return product >> (has_24_bits ? 16 : factor.bits);
}

uint64_t integer_operation(const Instruction& instruction, const Inputs& in) {
  const Type& type = instruction.type;
  const __int128_t a = integer_of(type, in[0]);
  const __int128_t b = integer_of(type, in[1]);
  const auto rectified = [&](__int128_t x) { return instruction.has(kRelu) && x < 0 ? 0 : x; };
  switch (instruction.mnemonic) {
    case Mnemonic::Add: return instruction.has(kSaturate) ? saturated(type, a + b) : a + b;
    case Mnemonic::Sub: return instruction.has(kSaturate) ? saturated(type, a - b) : a - b;
    case Mnemonic::Mul:
    case Mnemonic::Mul24: return integer_product(instruction, in);
    case Mnemonic::Mad:
    case Mnemonic::Mad24: {
      const uint64_t product = integer_product(instruction, in);
      return instruction.has(kSaturate) ? saturated(type, integer_of(type, product) + integer_of(type, in[2]))
                                        : product + in[2];
    }
    case Mnemonic::Sad: return (a < b ? b - a : a - b) + in[2];
    case Mnemonic::Div: return b == 0 ? -1 : a / b;
    case Mnemonic::Rem: return b == 0 ? 0 : a % b;
    case Mnemonic::Abs: return a < 0 ? -a : a;
    case Mnemonic::Neg: return -a;
    case Mnemonic::Min: return rectified(std::min(a, b));
    case Mnemonic::Max: return rectified(std::max(a, b));
    default: return bit_operation(instruction, in);
  }
}

uint64_t conversion(const Instruction& instruction, uint64_t bits) {
  const Type& to = instruction.type;
  const Type& from = instruction.source;
  if (!from.is_float()) {
    const __int128_t number = integer_of(from, bits);
    if (!to.is_float()) return integer_of(to, instruction.has(kSaturate) ? saturated(to, number) : number);
    // On its way to a narrower type it must not round twice, so the bits that a double lacks become one.
    const bool is_long = to.bits < 64 && (number >= int64_t{1} << 53 || -number >= int64_t{1} << 53);
    const __int128_t kept = is_long && (number & 0xFFF) != 0 ? (number & ~0xFFF) | 0x800 : number;
    return float_result(instruction, libdevice::rounded(rounding_of(instruction), [&] {
                          return static_cast<double>(libdevice::opaque(static_cast<long double>(kept)));
                        }));
  }
  double x = float_of(instruction, from, bits);
  if (instruction.has(kToWhole)) x = libdevice::to_whole(rounding_of(instruction), x);
  if (to.is_float()) return float_result(instruction, x);
  return std::isnan(x) ? 0 : saturated(to, static_cast<__int128_t>(std::clamp(x, -0x1p65, 0x1p65)));
}

}  // namespace

uint64_t saturated(const Type& type, __int128_t number) {
  const __int128_t end = __int128_t{1} << (type.bits - (type.is_signed() ? 1 : 0));
  return static_cast<uint64_t>(std::clamp(number, type.is_signed() ? -end : 0, end - 1));
}

uint64_t float_result(const Instruction& instruction, double x) {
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

uint64_t carrying_operation(const Instruction& instruction, const Inputs& in, bool& carry) {
  const int bits = instruction.type.bits;
  const bool multiplies = instruction.mnemonic == Mnemonic::Mad;
  const __uint128_t a = low_bits(multiplies ? integer_product(instruction, in) : in[0], bits);
  const __uint128_t b =
      __uint128_t{low_bits(in[multiplies ? 2 : 1], bits)} + (instruction.has(kCarryIn) && carry ? 1 : 0);
  const __uint128_t result = instruction.mnemonic == Mnemonic::Sub ? a - b : a + b;
  if (instruction.has(kCarryOut)) carry = result >> bits != 0;
  return result;
}

uint64_t by_lanes(const Instruction& instruction, Inputs in) {
  const Type& type = instruction.type;
  const auto operation = type.is_float() ? float_operation : integer_operation;
  const uint64_t low = operation(instruction, in);
  if (type.lanes == 1) return low;
  for (uint64_t& bits : in) bits >>= type.bits;
  return low_bits(low, type.bits) | operation(instruction, in) << type.bits;
}

uint64_t convert(const Instruction& instruction, const Inputs& in) {
  if (instruction.type.lanes == 1) return conversion(instruction, in[0]);
  const bool from_pair = instruction.source.lanes == 2;
  return conversion(instruction, from_pair ? in[0] : in[1]) |
         conversion(instruction, from_pair ? in[0] >> instruction.source.bits : in[0])
             << instruction.type.bits;
}

uint64_t updated(const Instruction& instruction, uint64_t old, uint64_t value, uint64_t replacement) {
  const std::string& operation = instruction.operation;
  const uint64_t narrow = low_bits(value, instruction.type.width());
  if (operation == "exch") return value;
  if (operation == "cas") return old == narrow ? replacement : old;
  if (operation == "inc") return old >= narrow ? 0 : old + 1;
  if (operation == "dec") return old == 0 || old > narrow ? narrow : old - 1;
  if (operation == "and") return old & value;
  if (operation == "or") return old | value;
  if (operation == "xor") return old ^ value;
  Instruction arithmetic = {Mnemonic::Add, instruction.type};
  const bool flushes = operation == "add" && instruction.type.is_float() && instruction.type.bits == 32;
  arithmetic.modifiers = flushes ? kFlush : instruction.modifiers;
  if (operation != "add") arithmetic.mnemonic = operation == "min" ? Mnemonic::Min : Mnemonic::Max;
  return by_lanes(arithmetic, {old, value});
}

bool holds_for(const Instruction& instruction, std::partial_ordering order) {
  Outcome outcome = std::is_eq(order) ? kEqual : kUnordered;
  if (std::is_lt(order)) outcome = kLess;
  if (std::is_gt(order)) outcome = kGreater;
  return (instruction.outcomes & outcome) != 0;
}

std::partial_ordering comparison(const Instruction& instruction, uint64_t a, uint64_t b) {
  const Type& type = instruction.source;
  return type.is_float() ? float_of(instruction, type, a) <=> float_of(instruction, type, b)
                         : integer_of(type, a) <=> integer_of(type, b);
}

}  // namespace tilewright::ptx
