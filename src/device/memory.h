// Device primitives: a thread's own loads and stores.
//
// Each moves N elements, 1 to 16 bytes in all, at an address that is a multiple of that size.
// Here and in the other headers, the "C" constraint pastes a string into an instruction's text.

namespace tw {

template <int Bytes>
struct Word;
template <>
struct Word<1> {
  u8 x;
};
template <>
struct Word<2> {
  u16 x;
};
template <>
struct Word<4> {
  u32 x;
};
template <>
struct Word<8> {
  u32 x, y;
};
template <>
struct Word<16> {
  u32 x, y, z, w;
};

// clang-format off
template <Hint> constexpr char kGlobal[] = ".global";
template <Hint> constexpr char kMakePolicy[] = "";
template <Hint> constexpr char kPolicy[] = "";
template <> constexpr char kGlobal<Hint::Volatile>[] = ".volatile.global";
template <> constexpr char kGlobal<Hint::CA>[] = ".global.ca";
template <> constexpr char kGlobal<Hint::CG>[] = ".global.cg";
template <> constexpr char kGlobal<Hint::WB>[] = ".global.wb";
template <> constexpr char kGlobal<Hint::CS>[] = ".global.cs";
template <> constexpr char kGlobal<Hint::WT>[] = ".global.wt";
template <> constexpr char kGlobal<Hint::EvictFirst>[] = ".global.L1::evict_first.L2::cache_hint";
template <> constexpr char kGlobal<Hint::EvictLast>[] = ".global.L1::evict_last.L2::cache_hint";
template <> constexpr char kMakePolicy<Hint::EvictFirst>[] = ".reg .b64 c; createpolicy.fractional.L2::evict_first.b64 c; ";
template <> constexpr char kMakePolicy<Hint::EvictLast>[] = ".reg .b64 c; createpolicy.fractional.L2::evict_last.b64 c; ";
template <> constexpr char kPolicy<Hint::EvictFirst>[] = ", c";
template <> constexpr char kPolicy<Hint::EvictLast>[] = ", c";
// clang-format on
constexpr char kShared[] = ".shared";

// `w` is the Word, and H the Hint. The numbers are those of the operands that follow a load's outputs.
// `guard` is one of the next two. The second leaves its operand unused.
#define TW_IF_LIVE(live) ".reg .pred p; setp.ne.u32 p, %" #live ", 0; @p "
#define TW_ALWAYS(live) ""
#define TW_ACCESS_OPERANDS(address, live, space) \
  address, live, "C"(kMakePolicy<H>), "C"(space), "C"(kPolicy<H>)
#define TW_LOAD_AS(guard, form, at, live, make_policy, space, policy) \
  "{ %" #make_policy guard(live) "ld%" #space form ", [%" #at "]%" #policy "; }"
#define TW_LOAD(guard, use, ...)                                                                       \
  if constexpr (sizeof w == 1) {                                                                       \
    u16 byte = w.x;                                                                                    \
    asm volatile(TW_LOAD_AS(guard, ".u8 %0", 1, 2, 3, 4, 5) : use "h"(byte) : __VA_ARGS__ : "memory"); \
    w.x = byte;                                                                                        \
  } else if constexpr (sizeof w == 2)                                                                  \
    asm volatile(TW_LOAD_AS(guard, ".b16 %0", 1, 2, 3, 4, 5) : use "h"(w.x) : __VA_ARGS__ : "memory"); \
  else if constexpr (sizeof w == 4)                                                                    \
    asm volatile(TW_LOAD_AS(guard, ".b32 %0", 1, 2, 3, 4, 5) : use "r"(w.x) : __VA_ARGS__ : "memory"); \
  else if constexpr (sizeof w == 8)                                                                    \
    asm volatile(TW_LOAD_AS(guard, ".v2.b32 {%0, %1}", 2, 3, 4, 5, 6)                                  \
                 : use "r"(w.x), use "r"(w.y)                                                          \
                 : __VA_ARGS__                                                                         \
                 : "memory");                                                                          \
  else                                                                                                 \
    asm volatile(TW_LOAD_AS(guard, ".v4.b32 {%0, %1, %2, %3}", 4, 5, 6, 7, 8)                          \
                 : use "r"(w.x), use "r"(w.y), use "r"(w.z), use "r"(w.w)                              \
                 : __VA_ARGS__                                                                         \
                 : "memory")

#define TW_STORE_AS(guard, type, values) "{ %2" guard(1) "st%3" type " [%0], " values "%4; }"
#define TW_STORE(guard, ...)                                                                                \
  if constexpr (sizeof w == 1)                                                                              \
    asm volatile(TW_STORE_AS(guard, ".b8", "%5") : : __VA_ARGS__, "h"(u16(w.x)) : "memory");                \
  else if constexpr (sizeof w == 2)                                                                         \
    asm volatile(TW_STORE_AS(guard, ".b16", "%5") : : __VA_ARGS__, "h"(w.x) : "memory");                    \
  else if constexpr (sizeof w == 4)                                                                         \
    asm volatile(TW_STORE_AS(guard, ".b32", "%5") : : __VA_ARGS__, "r"(w.x) : "memory");                    \
  else if constexpr (sizeof w == 8)                                                                         \
    asm volatile(TW_STORE_AS(guard, ".v2.b32", "{%5, %6}") : : __VA_ARGS__, "r"(w.x), "r"(w.y) : "memory"); \
  else                                                                                                      \
    asm volatile(TW_STORE_AS(guard, ".v4.b32", "{%5, %6, %7, %8}")                                          \
                 :                                                                                          \
                 : __VA_ARGS__, "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w)                                      \
                 : "memory")

// Without a loop, which NVRTC would have to unroll for each access.
template <int N, class T>
TW_DEVICE void copy_elements(T* to, const T* from) {
  to[0] = from[0];
  if constexpr (N > 1) to[1] = from[1];
  if constexpr (N > 2) to[2] = from[2], to[3] = from[3];
  if constexpr (N > 4) copy_elements<N - 4>(to + 4, from + 4);
}

// These two touch the caller's array only by elements. NVRTC is slow to keep one in registers that is also
// copied in larger pieces.
template <int N, class T>
TW_DEVICE Word<N * sizeof(T)> to_word(const T* values) {
  T own[N];
  copy_elements<N>(own, values);
  Word<N * sizeof(T)> w;
  memcpy(&w, own, sizeof w);
  return w;
}
template <int N, class T>
TW_DEVICE void from_word(T* values, Word<N * sizeof(T)> w) {
  T own[N];
  memcpy(own, &w, sizeof w);
  copy_elements<N>(values, own);
}

// Loads leave `values` as they were unless `live`. The forms without it compile faster than with `true`.
template <int N, Hint H = Hint::None, class T>
TW_DEVICE void load_global(T* values, const T* address, bool live) {
  auto w = to_word<N>(values);
  TW_LOAD(TW_IF_LIVE, "+", TW_ACCESS_OPERANDS("l"(address), "r"(u32(live)), kGlobal<H>));
  from_word<N>(values, w);
}
template <int N, Hint H = Hint::None, class T>
TW_DEVICE void load_global(T* values, const T* address) {
  Word<N * sizeof(T)> w{};
  TW_LOAD(TW_ALWAYS, "=", TW_ACCESS_OPERANDS("l"(address), "n"(1), kGlobal<H>));
  from_word<N>(values, w);
}

template <int N, Hint H = Hint::None, class T>
TW_DEVICE void store_global(T* address, const T* values, bool live) {
  const auto w = to_word<N>(values);
  TW_STORE(TW_IF_LIVE, TW_ACCESS_OPERANDS("l"(address), "r"(u32(live)), kGlobal<H>));
}
template <int N, Hint H = Hint::None, class T>
TW_DEVICE void store_global(T* address, const T* values) {
  const auto w = to_word<N>(values);
  TW_STORE(TW_ALWAYS, TW_ACCESS_OPERANDS("l"(address), "n"(1), kGlobal<H>));
}

template <int N, class T>
TW_DEVICE void load_shared(T* values, u32 address, bool live) {
  constexpr Hint H = Hint::None;
  auto w = to_word<N>(values);
  TW_LOAD(TW_IF_LIVE, "+", TW_ACCESS_OPERANDS("r"(address), "r"(u32(live)), kShared));
  from_word<N>(values, w);
}
template <int N, class T>
TW_DEVICE void load_shared(T* values, u32 address) {
  constexpr Hint H = Hint::None;
  Word<N * sizeof(T)> w{};
  TW_LOAD(TW_ALWAYS, "=", TW_ACCESS_OPERANDS("r"(address), "n"(1), kShared));
  from_word<N>(values, w);
}

template <int N, class T>
TW_DEVICE void store_shared(u32 address, const T* values, bool live) {
  constexpr Hint H = Hint::None;
  const auto w = to_word<N>(values);
  TW_STORE(TW_IF_LIVE, TW_ACCESS_OPERANDS("r"(address), "r"(u32(live)), kShared));
}
template <int N, class T>
TW_DEVICE void store_shared(u32 address, const T* values) {
  constexpr Hint H = Hint::None;
  const auto w = to_word<N>(values);
  TW_STORE(TW_ALWAYS, TW_ACCESS_OPERANDS("r"(address), "n"(1), kShared));
}

// To save registers, ptxas sinks loads into the arithmetic that uses them, until few are in flight. It
// schedules nothing across this instruction, which only counts an event for profilers.
TW_DEVICE void keep_loads_above() { asm volatile("pmevent 0;" ::: "memory"); }

// The same, by a branch that needs all of `values`. It is rarely taken, and then only reads the clock.
template <int N, class T>
TW_DEVICE void wait_for_loads(const T* values) {
  u32 digest = 0;
  TW_EACH_STEP(i, N, 1) digest ^= bit_cast<Bits<T>>(values[i]);
  while (digest == 0x7FA5) asm volatile("mov.u32 %0, %%clock;" : "=r"(digest));
}

// The threads take one line of 128 bytes each.
template <int Bytes, int Threads>
TW_DEVICE void prefetch_lines(const void* start, u32 thread) {
  TW_EACH_STEP(first, Bytes, 128 * Threads)
    if (first + 128 * thread < Bytes)
      asm volatile("prefetch.global.L2 [%0];" ::"l"((const u8*)start + first + 128 * thread));
}

TW_DEVICE void prefetch_line(const void* address, bool live) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p prefetch.global.L2 [%0]; }" ::"l"(address),
               "r"(u32(live)));
}

TW_DEVICE void atomic_add_shared(u32 address, i32 value) {
  asm volatile("red.shared.add.s32 [%0], %1;" ::"r"(address), "r"(value) : "memory");
}

}  // namespace tw
