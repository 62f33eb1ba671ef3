// Device primitives: a thread's own loads, stores and atomics.
//
// Each moves N elements, 1 to 16 bytes in all, at an address that is a multiple of that size.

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

// `w` is the Word; %0 is the address and %1 the predicate.
#define TW_IF_LIVE(code) "{ .reg .pred p; setp.ne.u32 p, %1, 0; @p " code "; }"
#define TW_STORE(space, address)                                                                             \
  if constexpr (sizeof w == 1)                                                                               \
    asm volatile(TW_IF_LIVE("st." space ".b8 [%0], %2")::address, "r"(u32(live)), "h"(u16(w.x)) : "memory"); \
  else if constexpr (sizeof w == 2)                                                                          \
    asm volatile(TW_IF_LIVE("st." space ".b16 [%0], %2")::address, "r"(u32(live)), "h"(w.x) : "memory");     \
  else if constexpr (sizeof w == 4)                                                                          \
    asm volatile(TW_IF_LIVE("st." space ".b32 [%0], %2")::address, "r"(u32(live)), "r"(w.x) : "memory");     \
  else if constexpr (sizeof w == 8)                                                                          \
    asm volatile(TW_IF_LIVE("st." space ".v2.b32 [%0], {%2, %3}")::address, "r"(u32(live)), "r"(w.x),        \
                 "r"(w.y)                                                                                    \
                 : "memory");                                                                                \
  else                                                                                                       \
    asm volatile(TW_IF_LIVE("st." space ".v4.b32 [%0], {%2, %3, %4, %5}")::address, "r"(u32(live)),          \
                 "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w)                                                      \
                 : "memory")

// Outputs come first, so `n` numbers the predicate.
#define TW_LOAD_IF(n, code) "{ .reg .pred p; setp.ne.u32 p, %" #n ", 0; @p " code "; }"
#define TW_LOAD(space, address)                                              \
  if constexpr (sizeof w == 1) {                                             \
    u16 byte = w.x;                                                          \
    asm volatile(TW_LOAD_IF(2, "ld." space ".u8 %0, [%1]")                   \
                 : "+h"(byte)                                                \
                 : address, "r"(u32(live))                                   \
                 : "memory");                                                \
    w.x = byte;                                                              \
  } else if constexpr (sizeof w == 2)                                        \
    asm volatile(TW_LOAD_IF(2, "ld." space ".b16 %0, [%1]")                  \
                 : "+h"(w.x)                                                 \
                 : address, "r"(u32(live))                                   \
                 : "memory");                                                \
  else if constexpr (sizeof w == 4)                                          \
    asm volatile(TW_LOAD_IF(2, "ld." space ".b32 %0, [%1]")                  \
                 : "+r"(w.x)                                                 \
                 : address, "r"(u32(live))                                   \
                 : "memory");                                                \
  else if constexpr (sizeof w == 8)                                          \
    asm volatile(TW_LOAD_IF(3, "ld." space ".v2.b32 {%0, %1}, [%2]")         \
                 : "+r"(w.x), "+r"(w.y)                                      \
                 : address, "r"(u32(live))                                   \
                 : "memory");                                                \
  else                                                                       \
    asm volatile(TW_LOAD_IF(5, "ld." space ".v4.b32 {%0, %1, %2, %3}, [%4]") \
                 : "+r"(w.x), "+r"(w.y), "+r"(w.z), "+r"(w.w)                \
                 : address, "r"(u32(live))                                   \
                 : "memory")

template <int N, class T>
TW_DEVICE Word<N * sizeof(T)> to_word(const T* values) {
  Word<N * sizeof(T)> w;
  memcpy(&w, values, sizeof w);
  return w;
}

// Loads leave `values` as they were unless `live`.
template <int N, bool Volatile = false, class T>
TW_DEVICE void load_global(T* values, const T* address, bool live) {
  auto w = to_word<N>(values);
  if constexpr (Volatile) {
    TW_LOAD("volatile.global", "l"(address));
  } else {
    TW_LOAD("global", "l"(address));
  }
  memcpy(values, &w, sizeof w);
}

template <int N, class T>
TW_DEVICE void store_global(T* address, const T* values, bool live) {
  const auto w = to_word<N>(values);
  TW_STORE("global", "l"(address));
}

template <int N, class T>
TW_DEVICE void load_shared(T* values, u32 address, bool live) {
  auto w = to_word<N>(values);
  TW_LOAD("shared", "r"(address));
  memcpy(values, &w, sizeof w);
}

template <int N, class T>
TW_DEVICE void store_shared(u32 address, const T* values, bool live) {
  const auto w = to_word<N>(values);
  TW_STORE("shared", "r"(address));
}

TW_DEVICE void atomic_add_shared(u32 address, i32 value) {
  asm volatile("red.shared.add.s32 [%0], %1;" ::"r"(address), "r"(value) : "memory");
}

}  // namespace tw
