// Device primitives: conversions and arithmetic that C++ has no operator for. They round, flush and
// approximate as stock Triton's code does. Compile with --fmad=false: only `fma` may fuse.

namespace tw {

template <class To, class From>
TW_DEVICE To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// ---- Conversions ----

TW_DEVICE f32 widen(f16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
TW_DEVICE f32 widen(bf16 x) {
  f32 wide;  // A shift would take two instructions for the upper half of a word.
  asm("mov.b32 %0, {0, %1};" : "=f"(wide) : "h"(x.bits));
  return wide;
}
TW_DEVICE f32 widen(f8e5m2 x) { return widen(f16{u16(x.bits << 8)}); }

// GPUs before sm_89 have no fp8 instructions.
TW_DEVICE f16 e4m3_to_f16_by_hand(f8e4m3 x);
template <class T>
TW_DEVICE T f32_to_fp8_by_hand(f32 x);

// Two at once, which is exact.
TW_DEVICE void widen_pair(f16* pair, f8e4m3 first, f8e4m3 second) {
#if __CUDA_ARCH__ >= 890
  u32 word;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(word) : "h"(u16(first.bits | second.bits << 8)));
  memcpy(pair, &word, sizeof word);
#else
  pair[0] = e4m3_to_f16_by_hand(first);
  pair[1] = e4m3_to_f16_by_hand(second);
#endif
}
TW_DEVICE f32 widen(f8e4m3 x) {
  f16 pair[2];
  widen_pair(pair, x, f8e4m3{});
  return widen(pair[0]);
}

// These two round to nearest even. The fp8 types saturate.
template <class T>
TW_DEVICE void narrow_pair(T* pair, f32 first, f32 second) {
  Either<sizeof(T) == 2, u32, u16> word;
  if constexpr (same_type<T, f16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  if constexpr (same_type<T, bf16>)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
#if __CUDA_ARCH__ >= 890
  if constexpr (same_type<T, f8e4m3>)
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(word) : "f"(second), "f"(first));
  if constexpr (same_type<T, f8e5m2>)
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(word) : "f"(second), "f"(first));
#else
  if constexpr (sizeof(T) == 1)
    word = f32_to_fp8_by_hand<T>(first).bits | f32_to_fp8_by_hand<T>(second).bits << 8;
#endif
  memcpy(pair, &word, sizeof word);
}
// For fp8. From two pairs, NVRTC would make their word a byte at a time.
template <class T>
TW_DEVICE void narrow_quad(T* quad, f32 first, f32 second, f32 third, f32 fourth) {
#if __CUDA_ARCH__ >= 890
#define TW_NARROW_QUAD(type)                                                                     \
  asm("{ .reg .b16 low, high; cvt.rn.satfinite." type ".f32 low, %2, %1; cvt.rn.satfinite." type \
      ".f32 high, %4, %3; mov.b32 %0, {low, high}; }"                                            \
      : "=r"(word)                                                                               \
      : "f"(first), "f"(second), "f"(third), "f"(fourth))
  u32 word;
  if constexpr (same_type<T, f8e4m3>) TW_NARROW_QUAD("e4m3x2");
  if constexpr (same_type<T, f8e5m2>) TW_NARROW_QUAD("e5m2x2");
  T own[4];
  memcpy(own, &word, sizeof word);
  quad[0] = own[0], quad[1] = own[1], quad[2] = own[2], quad[3] = own[3];
#else
  narrow_pair(quad, first, second), narrow_pair(quad + 2, third, fourth);
#endif
}
template <class T>
TW_DEVICE T narrow(f32 x) {
  T pair[2];
  if constexpr (same_type<T, f16>) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(pair[0].bits) : "f"(x));
  if constexpr (same_type<T, bf16>) asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(pair[0].bits) : "f"(x));
  if constexpr (sizeof(T) == 1) narrow_pair(pair, x, 0);
  return pair[0];
}
// For T f16 or bf16.
template <class T>
TW_DEVICE T narrow_toward_zero(f32 x) {
  u16 bits;
  if constexpr (same_type<T, f16>) asm("cvt.rz.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  if constexpr (same_type<T, bf16>) asm("cvt.rz.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return T{bits};
}
TW_DEVICE f32 f64_toward_zero(f64 x) { return __double2float_rz(x); }

// Truncates, and saturates at the limits of T, an integer of 16 bits or more.
template <class T, class F>
TW_DEVICE T to_integer(F x) {
  if constexpr (sizeof(T) == 2) {
    T r;
    if constexpr (same_type<T, i16> && same_type<F, f32>) asm("cvt.rzi.s16.f32 %0, %1;" : "=h"(r) : "f"(x));
    if constexpr (same_type<T, u16> && same_type<F, f32>) asm("cvt.rzi.u16.f32 %0, %1;" : "=h"(r) : "f"(x));
    if constexpr (same_type<T, i16> && same_type<F, f64>) asm("cvt.rzi.s16.f64 %0, %1;" : "=h"(r) : "d"(x));
    if constexpr (same_type<T, u16> && same_type<F, f64>) asm("cvt.rzi.u16.f64 %0, %1;" : "=h"(r) : "d"(x));
    return r;
  } else if constexpr (same_type<T, i32>)
    return same_type<F, f32> ? __float2int_rz(x) : __double2int_rz(x);
  else if constexpr (same_type<T, u32>)
    return same_type<F, f32> ? __float2uint_rz(x) : __double2uint_rz(x);
  else if constexpr (same_type<T, i64>)
    return same_type<F, f32> ? __float2ll_rz(x) : __double2ll_rz(x);
  else
    return same_type<F, f32> ? __float2ull_rz(x) : __double2ull_rz(x);
}

// ---- Integers. Dividing by zero, or the least integer by -1, is undefined. ----

template <class T>
TW_DEVICE T quotient(T a, T b) {
  return a / b;
}
template <class T>
TW_DEVICE T remainder(T a, T b) {
  return a % b;
}
// Each byte becomes the lower one of a half of the word.
TW_DEVICE u32 spread_bytes(u16 bytes) { return __byte_perm(bytes, 0, 0x4140); }
// The lower half starts with that byte of x, and the upper with that of y. The two other bytes are any.
TW_DEVICE u32 pick_bytes(u32 x, u32 byte_of_x, u32 y, u32 byte_of_y) {
  return __byte_perm(x, y, byte_of_x | (4 | byte_of_y) << 8);
}
// (x & mask) ^ bits. For two constants, ptxas would take two instructions.
TW_DEVICE u32 and_xor(u32 x, u32 mask, u32 bits) {
  u32 r;
  asm("lop3.b32 %0, %1, %2, %3, 0x6A;" : "=r"(r) : "r"(x), "r"(mask), "r"(bits));
  return r;
}
// Of a word that is not zero.
TW_DEVICE u32 trailing_zeros(u32 word) { return __ffs(word) - 1; }
TW_DEVICE u32 multiply_high(u32 a, u32 b) { return __umulhi(a, b); }
TW_DEVICE u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }

// ---- Floats: each for f32 and for f64 ----

#define TW_UNARY(name, single, twice)          \
  TW_DEVICE f32 name(f32 x) { return single; } \
  TW_DEVICE f64 name(f64 x) { return twice; }
#define TW_BINARY(name, single, twice)                \
  TW_DEVICE f32 name(f32 x, f32 y) { return single; } \
  TW_DEVICE f64 name(f64 x, f64 y) { return twice; }
#define TW_PTX(code, ...)              \
  [&] {                                \
    f32 r;                             \
    asm(code : "=f"(r) : __VA_ARGS__); \
    return r;                          \
  }()
// One instruction on f32, which flushes subnormals unless `Flush` is false.
#define TW_FLUSHING(name, instruction, types, twice)              \
  template <bool Flush = true>                                    \
  TW_DEVICE f32 name(f32 x) {                                     \
    if constexpr (Flush)                                          \
      return TW_PTX(instruction ".ftz" types " %0, %1;", "f"(x)); \
    else                                                          \
      return TW_PTX(instruction types " %0, %1;", "f"(x));        \
  }                                                               \
  TW_DEVICE f64 name(f64 x) { return twice; }

TW_UNARY(abs, ::fabsf(x), ::fabs(x))
TW_FLUSHING(floor, "cvt.rmi", ".f32.f32", ::floor(x))
TW_FLUSHING(ceil, "cvt.rpi", ".f32.f32", ::ceil(x))
TW_UNARY(exp, TW_PTX("ex2.approx.f32 %0, %1;", "f"(x * 1.4426950408889634F)), ::exp(x))
TW_FLUSHING(exp2, "ex2.approx", ".f32", ::exp2(x))
TW_UNARY(log, ::logf(x), ::log(x))
TW_UNARY(log2, ::log2f(x), ::log2(x))
// From this size on, libdevice takes a long way round. As a call, it is compiled once and not for each
// element.
constexpr f32 kLargeAngle = 105615.F;
__device__ __noinline__ f32 sin_of_large(f32 x) { return ::sinf(x); }
__device__ __noinline__ f32 cos_of_large(f32 x) { return ::cosf(x); }
TW_UNARY(sin, ::fabsf(x) >= kLargeAngle ? sin_of_large(x) : ::sinf(x), ::sin(x))
TW_UNARY(cos, ::fabsf(x) >= kLargeAngle ? cos_of_large(x) : ::cosf(x), ::cos(x))
TW_UNARY(erf, ::erff(x), ::erf(x))
TW_FLUSHING(sqrt, "sqrt.approx", ".f32", ::sqrt(x))
TW_UNARY(sqrt_precise, __fsqrt_rn(x), ::sqrt(x))
TW_FLUSHING(rsqrt, "rsqrt.approx", ".f32", ::rsqrt(x))
TW_BINARY(divide, TW_PTX("div.full.f32 %0, %1, %2;", "f"(x), "f"(y)), x / y)
TW_BINARY(divide_precise, __fdiv_rn(x, y), x / y)
TW_BINARY(modulo, ::fmodf(x, y), ::fmod(x, y))
// min and max ignore a NaN; minimum and maximum return it.
TW_BINARY(min, ::fminf(x, y), ::fmin(x, y))
TW_BINARY(max, ::fmaxf(x, y), ::fmax(x, y))
TW_BINARY(minimum, TW_PTX("min.NaN.f32 %0, %1, %2;", "f"(x), "f"(y)), x != x || y != y ? x + y : ::fmin(x, y))
TW_BINARY(maximum, TW_PTX("max.NaN.f32 %0, %1, %2;", "f"(x), "f"(y)), x != x || y != y ? x + y : ::fmax(x, y))
TW_DEVICE f32 fma(f32 x, f32 y, f32 z) { return ::fmaf(x, y, z); }
TW_DEVICE f64 fma(f64 x, f64 y, f64 z) { return ::fma(x, y, z); }

// libdevice's fast functions.
TW_FLUSHING(fast_log2, "lg2.approx", ".f32", ::log2(x))
template <bool Flush = true>
TW_DEVICE f32 fast_log(f32 x) {
  return fast_log2<Flush>(x) * 0.6931471805599453F;
}
template <bool Flush = true>
TW_DEVICE f32 fast_exp(f32 x) {
  return exp2<Flush>(x * 1.4426950408889634F);
}
template <bool Flush = true>
TW_DEVICE f32 fast_divide(f32 x, f32 y) {
  if constexpr (Flush) return TW_PTX("div.approx.ftz.f32 %0, %1, %2;", "f"(x), "f"(y));
  return TW_PTX("div.approx.f32 %0, %1, %2;", "f"(x), "f"(y));
}

// These two give the bits of exp and divide, as in a sigmoid: for a result that is only added to 1 or more,
// and for such a sum as the divisor. Neither needs the scaling for subnormals.
TW_DEVICE f32 exp_to_add(f32 x) { return fast_exp(x); }
TW_DEVICE f32 divide_by_large(f32 x, f32 y) {
  return TW_PTX(
      "{ .reg .pred huge; .reg .f32 x, y; mov.f32 x, %1; mov.f32 y, %2; setp.gt.f32 huge, y, 0f7E800000;"
      " @huge mul.rn.f32 x, x, 0f3E800000; @huge mul.rn.f32 y, y, 0f3E800000;"
      " rcp.approx.ftz.f32 y, y; mul.rn.f32 %0, y, x; }",
      "f"(x), "f"(y));
}

// These two give the bits of exp and divide. One test spares all N elements the scaling that subnormals need.
template <int N>
TW_DEVICE void exp_each(f32* out, const f32* x) {
  // The more negative a float, the greater its bits. Hopper takes the maximum of three integers at once.
  u32 lowest = 0;
  TW_EACH_STEP(i, N, 1) {
    const u32 bits = bit_cast<u32>(x[i] * 1.4426950408889634F);
    lowest = bits > lowest ? bits : lowest;
  }
  if (__builtin_expect(lowest <= bit_cast<u32>(-126.F), 1)) {
    TW_EACH_STEP(i, N, 1) out[i] = fast_exp(x[i]);
  } else {
    TW_EACH_STEP(i, N, 1) out[i] = exp(x[i]);
  }
}
template <int N>
TW_DEVICE void divide_each(f32* out, const f32* x, f32 y) {
  if (__builtin_expect(abs(y) >= 0x1p-126F && abs(y) <= 0x1p126F, 1)) {
    const f32 reciprocal = TW_PTX("rcp.approx.ftz.f32 %0, %1;", "f"(y));
    TW_EACH_STEP(i, N, 1) out[i] = __fmul_rn(x[i], reciprocal);
  } else {
    TW_EACH_STEP(i, N, 1) out[i] = divide(x[i], y);
  }
}

// Without a branch for each element, their polynomials overlap.
template <int N, bool Cosine>
TW_DEVICE void sin_each(f32* out, const f32* x) {
  f32 largest = 0;
  TW_EACH_STEP(i, N, 1) largest = max(largest, abs(x[i]));
  if (__builtin_expect(largest < kLargeAngle, 1)) {
    TW_EACH_STEP(i, N, 1) {
      __builtin_assume(!(::fabsf(x[i]) >= kLargeAngle));
      out[i] = Cosine ? ::cosf(x[i]) : ::sinf(x[i]);
    }
  } else {
    TW_EACH_STEP(i, N, 1) out[i] = Cosine ? cos_of_large(x[i]) : sin_of_large(x[i]);
  }
}

// x * y + z on both halves of a word, which hold f16 or bf16.
template <class T>
TW_DEVICE u32 fma_halves(u32 x, u32 y, u32 z) {
  u32 r;
  if constexpr (same_type<T, f16>)
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(r) : "r"(x), "r"(y), "r"(z));
  else
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(r) : "r"(x), "r"(y), "r"(z));
  return r;
}
// The same on one.
template <class T>
TW_DEVICE u16 fma_half(u16 x, u16 y, u16 z) {
  u16 r;
  if constexpr (same_type<T, f16>)
    asm("fma.rn.f16 %0, %1, %2, %3;" : "=h"(r) : "h"(x), "h"(y), "h"(z));
  else
    asm("fma.rn.bf16 %0, %1, %2, %3;" : "=h"(r) : "h"(x), "h"(y), "h"(z));
  return r;
}

}  // namespace tw
