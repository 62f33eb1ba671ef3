// libdevice.h: NVIDIA's libdevice, every function that Triton can call, on the host.
//
// tilewright::libdevice::__nv_tanhf and the rest have libdevice's signatures. They are at least as accurate,
// but do not give the same bits. It includes nothing, because the simulator compiles it with kernels.
#pragma once

namespace tilewright::libdevice {

using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// Parts of the C library that are not builtins. Other names keep them clear of its headers.
int c_fesetround(int) __asm__("fesetround");
f64 c_jn(int, f64) __asm__("jn");
f64 c_yn(int, f64) __asm__("yn");

// ---- Rounding in a given direction ----

#if defined(__aarch64__)
enum class Rounding : int { rn = 0, ru = 0x400000, rd = 0x800000, rz = 0xc00000 };
#else
enum class Rounding : int { rn = 0, rd = 0x400, ru = 0x800, rz = 0xc00 };
#endif

/// Hides a number from the compiler, so that arithmetic on it stays where it is written.
template <class T>
T opaque(T number) {
  const volatile T copy = number;
  return copy;
}

/// `compute` must read an operand through `opaque`.
template <class Compute>
auto rounded(Rounding rounding, const Compute& compute) {
  if (rounding == Rounding::rn) return compute();
  c_fesetround(static_cast<int>(rounding));
  const auto result = opaque(compute());
  c_fesetround(static_cast<int>(Rounding::rn));
  return result;
}

inline f64 to_whole(Rounding rounding, f64 x) {
  if (rounding == Rounding::rn) return __builtin_nearbyint(x);
  if (rounding == Rounding::rz) return __builtin_trunc(x);
  return rounding == Rounding::rd ? __builtin_floor(x) : __builtin_ceil(x);
}

/// Gives 0 for a NaN.
template <class T>
T saturate(f64 whole) {
  constexpr T kLeast = T(-1) < 0 ? T(1ULL << (8 * sizeof(T) - 1)) : 0;
  if (whole >= static_cast<f64>(T(~kLeast))) return T(~kLeast);
  if (whole <= static_cast<f64>(kLeast)) return kLeast;
  return whole != whole ? 0 : static_cast<T>(whole);
}

// ---- Functions that C lacks ----

constexpr f64 kPi = 3.14159265358979323846;
constexpr f64 kRootPi = 1.77245385090551602730;
constexpr f64 kRoot2 = 1.41421356237309504880;

inline f64 sin_pi(f64 x) {
  const f64 turn = __builtin_remainder(x, 2);
  return __builtin_sin(kPi * (__builtin_fabs(turn) > 0.5 ? __builtin_copysign(1, turn) - turn : turn));
}

inline f64 cos_pi(f64 x) { return sin_pi(0.5 - __builtin_fabs(__builtin_remainder(x, 2))); }

/// exp(x^2) erfc(x)
inline f64 scaled_erfc(f64 x) {
  if (x < 25) return static_cast<f64>(__builtin_expl(static_cast<long double>(x) * x) * __builtin_erfc(x));
  f64 sum = 1;
  for (int n = 8; n > 0; --n) sum = 1 - sum * (2 * n - 1) / (2 * x * x);
  return sum / (x * kRootPi);
}

/// Newton's method on the logarithm of erfc, which is concave, so that it converges from any start.
inline f64 inverse_erfc_tail(f64 y) {
  if (y == 0) return __builtin_inf();
  const f64 target = __builtin_log(y);
  f64 x = __builtin_sqrt(-target);
  for (int i = 0; i < 6; ++i) {
    const f64 scaled = scaled_erfc(x);
    x += (__builtin_log(scaled) - x * x - target) * scaled * kRootPi / 2;
  }
  return x;
}

inline f64 inverse_erf(f64 y) {
  if (__builtin_fabs(y) > 0.5) return __builtin_copysign(inverse_erfc_tail(1 - __builtin_fabs(y)), y);
  f64 x = y * kRootPi / 2;
  for (int i = 0; i < 4; ++i) x -= (__builtin_erf(x) - y) * __builtin_exp(x * x) * kRootPi / 2;
  return x;
}

inline f64 inverse_erfc(f64 y) {
  if (y > 1.5) return -inverse_erfc_tail(2 - y);
  return y < 0.5 ? inverse_erfc_tail(y) : inverse_erf(1 - y);
}

/// The modified Bessel function of order 0 or 1. Its series has terms of one sign, so nothing cancels.
inline f64 bessel_i(int order, f64 x) {
  f64 term = order == 0 ? 1 : x / 2;
  f64 sum = term;
  for (int k = 1; __builtin_fabs(term) > 0x1p-60 * __builtin_fabs(sum); ++k)
    sum += term *= x * x / (4.0 * k * (k + order));
  return x != x ? x : sum;
}

inline f64 norm(f64 a, f64 b, f64 c, f64 d) {
  return __builtin_hypot(__builtin_hypot(a, b), __builtin_hypot(c, d));
}

inline u64 reverse_bits(u64 x) {
  u64 reversed = 0;
  for (int i = 0; i < 64; ++i) reversed = reversed << 1 | (x >> i & 1);
  return reversed;
}

/// PTX's prmt: each nibble of `selector` picks one of eight bytes, or with its top bit that byte's sign.
inline u32 permute_bytes(u32 low, u32 high, u32 selector) {
  u32 result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const u32 byte = (u64{high} << 32 | low) >> 8 * (selector & 7) & 0xff;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

// ---- The table. X(result, name without __nv_, parameters, value) ----

// clang-format off
// A family for f64 and f32, whose name ends in f.
#define TW_BOTH(X, name, parameters, value) \
  X(f64, name, parameters(f64), value) X(f32, name##f, parameters(f32), value)
#define TW_X(T) (T x)
#define TW_XY(T) (T x, T y)
#define TW_XYZ(T) (T x, T y, T z)
#define TW_XYZW(T) (T x, T y, T z, T w)
#define TW_XN(T) (T x, i32 n)
#define TW_NX(T) (i32 n, T x)
#define TW_C1(X, name) TW_BOTH(X, name, TW_X, __builtin_##name(x))
#define TW_C2(X, name) TW_BOTH(X, name, TW_XY, __builtin_##name(x, y))

#define TW_TO_INTEGERS(X, from, T, r)                                 \
  X(i32, from##2int_##r, (T x), saturate<i32>(to_whole(Rounding::r, x)))  \
  X(u32, from##2uint_##r, (T x), saturate<u32>(to_whole(Rounding::r, x))) \
  X(i64, from##2ll_##r, (T x), saturate<i64>(to_whole(Rounding::r, x)))   \
  X(u64, from##2ull_##r, (T x), saturate<u64>(to_whole(Rounding::r, x)))
#define TW_ROUNDED(X, T, name, r, parameters, value) \
  X(T, name##_##r, parameters, rounded(Rounding::r, [=] { return static_cast<T>(value); }))
#define TW_ARITHMETIC(X, T, prefix, r)                                \
  TW_ROUNDED(X, T, prefix##add, r, (T x, T y), opaque(x) + y)         \
  TW_ROUNDED(X, T, prefix##sub, r, (T x, T y), opaque(x) - y)         \
  TW_ROUNDED(X, T, prefix##mul, r, (T x, T y), opaque(x) * y)         \
  TW_ROUNDED(X, T, prefix##div, r, (T x, T y), opaque(x) / y)         \
  TW_ROUNDED(X, T, prefix##rcp, r, (T x), 1 / opaque(x))              \
  TW_ROUNDED(X, T, prefix##sqrt, r, (T x), __builtin_sqrt(opaque(x)))
#define TW_DIRECTED(X, r)                                                                \
  TW_TO_INTEGERS(X, float, f32, r) TW_TO_INTEGERS(X, double, f64, r)                     \
  TW_ARITHMETIC(X, f32, f, r) TW_ARITHMETIC(X, f64, d, r)                                \
  TW_ROUNDED(X, f32, fmaf, r, (f32 x, f32 y, f32 z), __builtin_fmaf(opaque(x), y, z))    \
  TW_ROUNDED(X, f64, fma, r, (f64 x, f64 y, f64 z), __builtin_fma(opaque(x), y, z))      \
  TW_ROUNDED(X, f32, double2float, r, (f64 x), opaque(x))                                \
  TW_ROUNDED(X, f32, int2float, r, (i32 x), opaque(x))                                   \
  TW_ROUNDED(X, f32, uint2float, r, (u32 x), opaque(x))                                  \
  TW_ROUNDED(X, f32, ll2float, r, (i64 x), opaque(x))                                    \
  TW_ROUNDED(X, f32, ull2float, r, (u64 x), opaque(x))                                   \
  TW_ROUNDED(X, f64, ll2double, r, (i64 x), opaque(x))                                   \
  TW_ROUNDED(X, f64, ull2double, r, (u64 x), opaque(x))

#define TW_LIBDEVICE(X)                                                                                   \
  TW_C1(X, acos) TW_C1(X, acosh) TW_C1(X, asin) TW_C1(X, asinh) TW_C1(X, atan) TW_C1(X, atanh)            \
  TW_C1(X, cbrt) TW_C1(X, ceil) TW_C1(X, cos) TW_C1(X, cosh) TW_C1(X, erf) TW_C1(X, erfc) TW_C1(X, exp)   \
  TW_C1(X, exp2) TW_C1(X, expm1) TW_C1(X, fabs) TW_C1(X, floor) TW_C1(X, lgamma) TW_C1(X, log)            \
  TW_C1(X, log10) TW_C1(X, log1p) TW_C1(X, log2) TW_C1(X, logb) TW_C1(X, nearbyint) TW_C1(X, rint)        \
  TW_C1(X, round) TW_C1(X, sin) TW_C1(X, sinh) TW_C1(X, sqrt) TW_C1(X, tan) TW_C1(X, tanh)                \
  TW_C1(X, tgamma) TW_C1(X, trunc)                                                                        \
  TW_C2(X, atan2) TW_C2(X, copysign) TW_C2(X, fdim) TW_C2(X, fmax) TW_C2(X, fmin) TW_C2(X, fmod)          \
  TW_C2(X, hypot) TW_C2(X, pow) TW_C2(X, remainder)                                                       \
  TW_BOTH(X, exp10, TW_X, __builtin_pow(10, x))                                                           \
  TW_BOTH(X, rsqrt, TW_X, 1 / __builtin_sqrt(x))                                                          \
  TW_BOTH(X, rcbrt, TW_X, 1 / __builtin_cbrt(x))                                                          \
  TW_BOTH(X, sinpi, TW_X, sin_pi(x))                                                                      \
  TW_BOTH(X, cospi, TW_X, cos_pi(x))                                                                      \
  TW_BOTH(X, erfcx, TW_X, scaled_erfc(x))                                                                 \
  TW_BOTH(X, erfinv, TW_X, inverse_erf(x))                                                                \
  TW_BOTH(X, erfcinv, TW_X, inverse_erfc(x))                                                              \
  TW_BOTH(X, normcdf, TW_X, __builtin_erfc(-x / kRoot2) / 2)                                              \
  TW_BOTH(X, normcdfinv, TW_X, -kRoot2 * inverse_erfc(2.0 * x))                                           \
  TW_BOTH(X, cyl_bessel_i0, TW_X, bessel_i(0, x))                                                         \
  TW_BOTH(X, cyl_bessel_i1, TW_X, bessel_i(1, x))                                                         \
  TW_BOTH(X, j0, TW_X, c_jn(0, x)) TW_BOTH(X, j1, TW_X, c_jn(1, x)) TW_BOTH(X, jn, TW_NX, c_jn(n, x))     \
  TW_BOTH(X, y0, TW_X, c_yn(0, x)) TW_BOTH(X, y1, TW_X, c_yn(1, x)) TW_BOTH(X, yn, TW_NX, c_yn(n, x))     \
  TW_BOTH(X, rhypot, TW_XY, 1 / __builtin_hypot(x, y))                                                    \
  TW_BOTH(X, norm3d, TW_XYZ, norm(x, y, z, 0)) TW_BOTH(X, rnorm3d, TW_XYZ, 1 / norm(x, y, z, 0))          \
  TW_BOTH(X, norm4d, TW_XYZW, norm(x, y, z, w)) TW_BOTH(X, rnorm4d, TW_XYZW, 1 / norm(x, y, z, w))        \
  TW_BOTH(X, ldexp, TW_XN, __builtin_ldexp(x, n)) TW_BOTH(X, scalbn, TW_XN, __builtin_ldexp(x, n))        \
  TW_BOTH(X, powi, TW_XN, __builtin_pow(x, n))                                                            \
  X(f32, fmaf, (f32 x, f32 y, f32 z), __builtin_fmaf(x, y, z))                                            \
  X(f64, fma, (f64 x, f64 y, f64 z), __builtin_fma(x, y, z))                                              \
  X(f32, nextafterf, (f32 x, f32 y), __builtin_nextafterf(x, y))                                          \
  X(f64, nextafter, (f64 x, f64 y), __builtin_nextafter(x, y))                                            \
  X(f32, saturatef, (f32 x), __builtin_fmin(__builtin_fmax(x, 0), 1))                                     \
  X(f32, frsqrt_rn, (f32 x), 1 / __builtin_sqrt(x))                                                       \
  X(f64, rcp64h, (f64 x), 1 / x)                                                                          \
  X(f32, fast_sinf, (f32 x), __builtin_sinf(x)) X(f32, fast_cosf, (f32 x), __builtin_cosf(x))             \
  X(f32, fast_tanf, (f32 x), __builtin_tanf(x)) X(f32, fast_tanhf, (f32 x), __builtin_tanhf(x))           \
  X(f32, fast_expf, (f32 x), __builtin_expf(x)) X(f32, fast_exp10f, (f32 x), __builtin_powf(10, x))       \
  X(f32, fast_logf, (f32 x), __builtin_logf(x)) X(f32, fast_log2f, (f32 x), __builtin_log2f(x))           \
  X(f32, fast_log10f, (f32 x), __builtin_log10f(x))                                                       \
  X(f32, fast_powf, (f32 x, f32 y), __builtin_exp2(y * __builtin_log2(x)))                                \
  X(f32, fast_fdividef, (f32 x, f32 y), x / y)                                                            \
  X(i32, ilogbf, (f32 x), __builtin_ilogb(x)) X(i32, ilogb, (f64 x), __builtin_ilogb(x))                  \
  X(i32, isnanf, (f32 x), x != x) X(i32, isnand, (f64 x), x != x)                                         \
  X(i32, isinff, (f32 x), __builtin_isinf(x) != 0) X(i32, isinfd, (f64 x), __builtin_isinf(x) != 0)       \
  X(i32, finitef, (f32 x), __builtin_isfinite(x) != 0)                                                    \
  X(i32, isfinited, (f64 x), __builtin_isfinite(x) != 0)                                                  \
  X(i32, signbitf, (f32 x), __builtin_signbit(x) != 0)                                                    \
  X(i32, signbitd, (f64 x), __builtin_signbit(x) != 0)                                                    \
  X(i64, llrintf, (f32 x), saturate<i64>(__builtin_nearbyint(x)))                                         \
  X(i64, llrint, (f64 x), saturate<i64>(__builtin_nearbyint(x)))                                          \
  X(i64, llroundf, (f32 x), saturate<i64>(__builtin_round(x)))                                            \
  X(i64, llround, (f64 x), saturate<i64>(__builtin_round(x)))                                             \
  X(f64, int2double_rn, (i32 x), x) X(f64, uint2double_rn, (u32 x), x)                                    \
  TW_DIRECTED(X, rn) TW_DIRECTED(X, rz) TW_DIRECTED(X, rd) TW_DIRECTED(X, ru)                             \
  X(i32, float_as_int, (f32 x), __builtin_bit_cast(i32, x))                                               \
  X(u32, float_as_uint, (f32 x), __builtin_bit_cast(u32, x))                                              \
  X(f32, int_as_float, (i32 x), __builtin_bit_cast(f32, x))                                               \
  X(f32, uint_as_float, (u32 x), __builtin_bit_cast(f32, x))                                              \
  X(i64, double_as_longlong, (f64 x), __builtin_bit_cast(i64, x))                                         \
  X(f64, longlong_as_double, (i64 x), __builtin_bit_cast(f64, x))                                         \
  X(i32, double2hiint, (f64 x), __builtin_bit_cast(u64, x) >> 32)                                         \
  X(i32, double2loint, (f64 x), __builtin_bit_cast(u64, x))                                               \
  X(f64, hiloint2double, (i32 x, i32 y), __builtin_bit_cast(f64, u64(x) << 32 | u32(y)))                  \
  X(i32, abs, (i32 x), x < 0 ? -u32(x) : x) X(i64, llabs, (i64 x), x < 0 ? -u64(x) : x)                   \
  X(u32, brev, (u32 x), reverse_bits(x) >> 32) X(u64, brevll, (u64 x), reverse_bits(x))                   \
  X(i32, clz, (i32 x), x == 0 ? 32 : __builtin_clz(x))                                                    \
  X(i32, clzll, (i64 x), x == 0 ? 64 : __builtin_clzll(x))                                                \
  X(i32, ffs, (i32 x), __builtin_ffs(x)) X(i32, ffsll, (i64 x), __builtin_ffsll(x))                       \
  X(i32, popc, (i32 x), __builtin_popcount(x)) X(i32, popcll, (i64 x), __builtin_popcountll(x))           \
  X(u32, byte_perm, (u32 x, u32 y, u32 z), permute_bytes(x, y, z & 0x7777))                               \
  X(i32, hadd, (i32 x, i32 y), (i64{x} + y) >> 1) X(i32, rhadd, (i32 x, i32 y), (i64{x} + y + 1) >> 1)    \
  X(u32, uhadd, (u32 x, u32 y), (u64{x} + y) >> 1) X(u32, urhadd, (u32 x, u32 y), (u64{x} + y + 1) >> 1)  \
  X(i32, mul24, (i32 x, i32 y), (i64{x} << 40 >> 40) * (i64{y} << 40 >> 40))                              \
  X(u32, umul24, (u32 x, u32 y), (x & 0xffffff) * (y & 0xffffff))                                         \
  X(i32, mulhi, (i32 x, i32 y), i64{x} * y >> 32) X(u32, umulhi, (u32 x, u32 y), u64{x} * y >> 32)        \
  X(i64, mul64hi, (i64 x, i64 y), __int128_t{x} * y >> 64)                                                \
  X(u64, umul64hi, (u64 x, u64 y), __uint128_t{x} * y >> 64)                                              \
  X(u32, sad, (i32 x, i32 y, u32 z), __builtin_llabs(i64{x} - y) + z)                                     \
  X(u32, usad, (u32 x, u32 y, u32 z), __builtin_llabs(i64{x} - y) + z)
// clang-format on

#define TW_DEFINE(Result, name, parameters, value) \
  inline Result __nv_##name parameters { return static_cast<Result>(value); }
TW_LIBDEVICE(TW_DEFINE)
#undef TW_DEFINE

}  // namespace tilewright::libdevice
