// numbers.h: src/device/numbers.h for the host. Where the GPU approximates, this rounds correctly.
#pragma once

#include "sim/kernel/hardware.h"
#include "support/minifloat.h"

namespace tw {

template <class To, class From>
To bit_cast(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

namespace sim {

static thread_local Hardware* hardware;

template <class T>
constexpr const tilewright::Minifloat& kFormat = same_type<T, f16>      ? tilewright::kF16
                                                 : same_type<T, bf16>   ? tilewright::kBF16
                                                 : same_type<T, f8e4m3> ? tilewright::kF8E4M3
                                                                        : tilewright::kF8E5M2;

/// Reports accumulators that leave the thread before their wgmma_wait.
template <class T>
void check_arrived(const T* values, int count, Site site) {
  if constexpr (same_type<T, f32>) {
    for (int i = 0; i < count; ++i)
      if ((bit_cast<u32>(values[i]) & 0x7FFFFFFF) == kInFlight) hardware->used_in_flight(site);
  }
}

template <class T>
[[gnu::noinline]] T encode(f32 x, bool toward_zero, Site site) {
  check_arrived(&x, 1, site);
  return T{static_cast<decltype(T::bits)>(kFormat<T>.encode(x, toward_zero))};
}

inline f32 flush(f32 x, bool wanted = true) {
  return wanted && __builtin_fabsf(x) < 0x1p-126F ? __builtin_copysignf(0, x) : x;
}

/// Unlike the C library, the GPU puts -0 below +0.
template <class F>
F least(F x, F y) {
  return y != y || x < y || (x == y && __builtin_signbit(x)) ? x : y;
}

}  // namespace sim

#define TW_SITE ::tw::sim::Site site = ::tw::sim::Site::here()

// ---- Conversions ----

inline f32 widen(f16 x) { return sim::kFormat<f16>.decode(x.bits); }
inline f32 widen(bf16 x) { return bit_cast<f32>(u32{x.bits} << 16); }
inline f32 widen(f8e4m3 x) { return sim::kFormat<f8e4m3>.decode(x.bits); }
inline f32 widen(f8e5m2 x) { return sim::kFormat<f8e5m2>.decode(x.bits); }
inline void widen_pair(f16* pair, f8e4m3 first, f8e4m3 second) {
  pair[0].bits = sim::kFormat<f16>.encode(widen(first));
  pair[1].bits = sim::kFormat<f16>.encode(widen(second));
}

template <class T>
T narrow(f32 x, TW_SITE) {
  return sim::encode<T>(x, false, site);
}
template <class T>
void narrow_pair(T* pair, f32 first, f32 second, TW_SITE) {
  pair[0] = narrow<T>(first, site);
  pair[1] = narrow<T>(second, site);
}
template <class T>
void narrow_quad(T* quad, f32 first, f32 second, f32 third, f32 fourth, TW_SITE) {
  narrow_pair(quad, first, second, site);
  narrow_pair(quad + 2, third, fourth, site);
}
template <class T>
T narrow_toward_zero(f32 x, TW_SITE) {
  return sim::encode<T>(x, true, site);
}
inline f32 f64_toward_zero(f64 x) {
  const auto nearest = static_cast<f32>(x);
  return __builtin_fabs(nearest) > __builtin_fabs(x) ? bit_cast<f32>(bit_cast<u32>(nearest) - 1) : nearest;
}

template <class T, class F>
T to_integer(F x) {
  constexpr auto top_bit = static_cast<T>(u64{1} << (8 * sizeof(T) - 1));
  constexpr T lowest = top_bit < 0 ? top_bit : 0;
  constexpr auto highest = static_cast<T>(~lowest);
  if (x != x) return sizeof(T) <= 4 && sizeof(F) == 4 ? 0 : top_bit;
  if (x <= static_cast<F>(lowest)) return lowest;
  return x >= static_cast<F>(highest) ? highest : static_cast<T>(x);
}

// ---- Integers ----

namespace sim {
template <class T>
void check_division(T a, T b, Site site) {
  if (b == 0) hardware->fail_division(site, "has a divisor of zero");
  if (b < 0 && b == static_cast<T>(-1) && a == static_cast<T>(u64{1} << (8 * sizeof(T) - 1)))
    hardware->fail_division(site, "divides the least integer by -1");
}
}  // namespace sim

template <class T>
T quotient(T a, T b, TW_SITE) {
  sim::check_division(a, b, site);
  return a / b;
}
template <class T>
T remainder(T a, T b, TW_SITE) {
  sim::check_division(a, b, site);
  return a % b;
}
inline u32 spread_bytes(u16 bytes) { return (bytes & 0xFFU) | (bytes & 0xFF00U) << 8; }
inline u32 pick_bytes(u32 x, u32 byte_of_x, u32 y, u32 byte_of_y) {
  return (x >> 8 * byte_of_x & 0xFFU) | (y >> 8 * byte_of_y & 0xFFU) << 16 | (x & 0xFFU) * 0x01000100U;
}
inline u32 and_xor(u32 x, u32 mask, u32 bits) { return (x & mask) ^ bits; }
inline u32 trailing_zeros(u32 word) { return __builtin_ctz(word); }
inline u32 multiply_high(u32 a, u32 b) { return u64{a} * b >> 32; }
inline u64 multiply_high(u64 a, u64 b) { return static_cast<__uint128_t>(a) * b >> 64; }

// ---- Floats ----

#define TW_UNARY(name, single, twice)       \
  inline f32 name(f32 x) { return single; } \
  inline f64 name(f64 x) { return twice; }
#define TW_BINARY(name, result)                    \
  inline f32 name(f32 x, f32 y) { return result; } \
  inline f64 name(f64 x, f64 y) { return result; }
#define TW_FLUSHING(name, function)                                \
  template <bool Flush = true>                                     \
  f32 name(f32 x) {                                                \
    return sim::flush(function(f64{sim::flush(x, Flush)}), Flush); \
  }                                                                \
  inline f64 name(f64 x) { return function(x); }

TW_UNARY(abs, __builtin_fabsf(x), __builtin_fabs(x))
TW_FLUSHING(floor, __builtin_floor)
TW_FLUSHING(ceil, __builtin_ceil)
TW_UNARY(exp, __builtin_exp2f(1.4426950408889634F * x), __builtin_exp(x))
TW_FLUSHING(exp2, __builtin_exp2)
TW_UNARY(log, __builtin_logf(x), __builtin_log(x))
TW_UNARY(log2, __builtin_log2f(x), __builtin_log2(x))
TW_UNARY(sin, __builtin_sinf(x), __builtin_sin(x))
TW_UNARY(cos, __builtin_cosf(x), __builtin_cos(x))
TW_UNARY(erf, __builtin_erff(x), __builtin_erf(x))
TW_FLUSHING(sqrt, __builtin_sqrt)
TW_UNARY(sqrt_precise, __builtin_sqrtf(x), __builtin_sqrt(x))
TW_FLUSHING(rsqrt, 1 / __builtin_sqrt)
TW_BINARY(divide, x / y)
TW_BINARY(divide_precise, x / y)
TW_BINARY(modulo, __builtin_fmod(x, y))
TW_BINARY(min, sim::least(x, y))
TW_BINARY(max, -sim::least(-x, -y))
TW_BINARY(minimum, x != x || y != y ? x + y : min(x, y))
TW_BINARY(maximum, x != x || y != y ? x + y : max(x, y))
inline f32 fma(f32 x, f32 y, f32 z) { return __builtin_fmaf(x, y, z); }
inline f64 fma(f64 x, f64 y, f64 z) { return __builtin_fma(x, y, z); }

inline f32 exp_to_add(f32 x) { return exp(x) < 0x1p-126F ? 0 : exp(x); }
inline f32 divide_by_large(f32 x, f32 y) { return x / y; }
template <int N>
void exp_each(f32* out, const f32* x) {
  for (int i = 0; i < N; ++i) out[i] = exp(x[i]);
}
template <int N, bool Cosine>
void sin_each(f32* out, const f32* x) {
  for (int i = 0; i < N; ++i) out[i] = Cosine ? cos(x[i]) : sin(x[i]);
}
template <int N>
void divide_each(f32* out, const f32* x, f32 y) {
  for (int i = 0; i < N; ++i) out[i] = divide(x[i], y);
}

TW_FLUSHING(fast_log2, __builtin_log2)
TW_FLUSHING(fast_log, __builtin_log)
template <bool Flush = true>
f32 fast_exp(f32 x) {
  return exp2<Flush>(x * 1.4426950408889634F);
}
template <bool Flush = true>
f32 fast_divide(f32 x, f32 y) {
  return sim::flush(sim::flush(x, Flush) * sim::flush(1 / sim::flush(y, Flush), Flush), Flush);
}

template <class T>
[[gnu::noinline]] u32 fma_halves(u32 x, u32 y, u32 z) {
  const auto half = [&](int shift) {
    const auto of = [&](u32 word) -> f64 { return widen(T{static_cast<u16>(word >> shift)}); };
    return sim::kFormat<T>.encode(of(x) * of(y) + of(z)) << shift;
  };
  return half(0) | half(16);
}
template <class T>
u16 fma_half(u16 x, u16 y, u16 z) {
  return static_cast<u16>(fma_halves<T>(x, y, z));
}

}  // namespace tw
