// Types that emitted kernels use, on the GPU and in the simulator.
#ifndef TW_TYPES_H
#define TW_TYPES_H

namespace tw {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// Narrow floats only hold bits. Arithmetic widens them to f32 and rounds the result.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
struct f8e4m3 {
  u8 bits;
};
struct f8e5m2 {
  u8 bits;
};

struct alignas(64) TensorMap {
  u64 opaque[16];
};

// How many launches of one persistent kernel can draw programs at once. See launch/program_counters.h.
constexpr u32 kProgramCounters = 16384;

// How a global access uses the caches. CA to WT are PTX's cache operators.
enum class Hint { None, Volatile, CA, CG, WB, CS, WT, EvictFirst, EvictLast };
enum class Atomic { And, Or, Xor, Add, Max, Min, Exchange };
enum class Order { Relaxed, Acquire, Release, AcqRel };
enum class Scope { Block, Gpu, System };

template <class A, class B>
constexpr bool same_type = false;
template <class A>
constexpr bool same_type<A, A> = true;

template <bool First, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool First, class A, class B>
using Either = typename Choice<First, A, B>::Type;

// The unsigned integer as wide as T.
template <class T>
using Bits = Either<sizeof(T) == 1, u8, Either<sizeof(T) == 2, u16, Either<sizeof(T) == 4, u32, u64>>>;

}  // namespace tw

#endif
