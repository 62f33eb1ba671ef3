// Device primitives: atomics on global memory. Each update gives the old value, or T{} unless `live`.

namespace tw {

// clang-format off
template <auto> constexpr char kAtomic[] = "";
template <class> constexpr char kOperand[] = "";
template <> constexpr char kAtomic<Order::Relaxed>[] = ".relaxed";
template <> constexpr char kAtomic<Order::Acquire>[] = ".acquire";
template <> constexpr char kAtomic<Order::Release>[] = ".release";
template <> constexpr char kAtomic<Order::AcqRel>[] = ".acq_rel";
template <> constexpr char kAtomic<Scope::Block>[] = ".cta";
template <> constexpr char kAtomic<Scope::Gpu>[] = ".gpu";
template <> constexpr char kAtomic<Scope::System>[] = ".sys";
template <> constexpr char kAtomic<Atomic::And>[] = ".and.b";
template <> constexpr char kAtomic<Atomic::Or>[] = ".or.b";
template <> constexpr char kAtomic<Atomic::Xor>[] = ".xor.b";
template <> constexpr char kAtomic<Atomic::Add>[] = ".add";
template <> constexpr char kAtomic<Atomic::Max>[] = ".max";
template <> constexpr char kAtomic<Atomic::Min>[] = ".min";
template <> constexpr char kAtomic<Atomic::Exchange>[] = ".exch.b";
template <> constexpr char kOperand<i32>[] = ".s32";
template <> constexpr char kOperand<u32>[] = ".u32";
template <> constexpr char kOperand<i64>[] = ".s64";
template <> constexpr char kOperand<u64>[] = ".u64";
template <> constexpr char kOperand<f16>[] = ".noftz.f16";
template <> constexpr char kOperand<bf16>[] = ".noftz.bf16";
template <> constexpr char kOperand<f32>[] = ".f32";
template <> constexpr char kOperand<f64>[] = ".f64";
template <> constexpr char kOperand<Word<1>>[] = "8";
template <> constexpr char kOperand<Word<2>>[] = "16";
template <> constexpr char kOperand<Word<4>>[] = "32";
template <> constexpr char kOperand<Word<8>>[] = "64";
// clang-format on

// %1 is the address and %2 the predicate. The old value replaces %0.
#define TW_ATOM(kind, text, ...)                                                 \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p atom.global" text "; }" \
               : "+" kind(old)                                                   \
               : "l"(address), "r"(u32(live)), __VA_ARGS__                       \
               : "memory")
#define TW_EACH_SIZE(form)                  \
  if constexpr (sizeof old == 2) form("h"); \
  if constexpr (sizeof old == 4) form("r"); \
  if constexpr (sizeof old == 8) form("l")
#define TW_RMW(kind)                                                                                    \
  TW_ATOM(kind, "%4%5%6%7 %0, [%1], %3", kind(x), "C"(kAtomic<S>), "C"(kAtomic<O>), "C"(kAtomic<Kind>), \
          "C"(kOperand<Either<is_bitwise, Word<sizeof(T)>, T>>))
#define TW_CAS(kind)                                                                           \
  TW_ATOM(kind, "%5%6.cas.b%7 %0, [%1], %3, %4", kind(expected), kind(value), "C"(kAtomic<O>), \
          "C"(kAtomic<S>), "C"(kOperand<Word<sizeof(T)>>))

#define TW_ORDERED(kind, text)                                                   \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p " text "; }"            \
               : "+" kind(old)                                                   \
               : "l"(address), "r"(u32(live)), "C"(kAtomic<S>), "C"(kAtomic<O>), \
                 "C"(kOperand<Word<sizeof(T)>>)                                  \
               : "memory")
#define TW_ORDERED_LOAD(kind) TW_ORDERED(kind, "ld.global%3%4.b%5 %0, [%1]")
#define TW_ORDERED_STORE(kind) TW_ORDERED(kind, "st.global%3%4.b%5 [%1], %0")

// Writes nothing, and gives `fill` unless `live`. O is Relaxed or Acquire, and T has 1 to 8 bytes.
template <Order O, Scope S, class T>
TW_DEVICE T atomic_load(const T* address, T fill, bool live) {
  Either<sizeof(T) == 1, u16, Bits<T>> old = bit_cast<Bits<T>>(fill);
  TW_EACH_SIZE(TW_ORDERED_LOAD);
  return bit_cast<T>(Bits<T>(old));
}

// Writes only the bytes of T. O is Relaxed or Release.
template <Order O, Scope S, class T>
TW_DEVICE void atomic_store(T* address, T value, bool live) {
  Either<sizeof(T) == 1, u16, Bits<T>> old = bit_cast<Bits<T>>(value);
  TW_EACH_SIZE(TW_ORDERED_STORE);
}

// T is i32, u32, i64 or u64, whose signedness decides Max and Min. Add takes the unsigned two, f16, f32, f64
// and from sm_90 on bf16.
template <Atomic Kind, Order O, Scope S, class T>
TW_DEVICE T atomic_rmw(T* address, T value, bool live) {
  constexpr bool is_bitwise = Kind != Atomic::Add && Kind != Atomic::Max && Kind != Atomic::Min;
  Bits<T> old = 0, x = bit_cast<Bits<T>>(value);
  TW_EACH_SIZE(TW_RMW);
  return bit_cast<T>(old);
}

// T is u16, u32 or u64.
template <Order O, Scope S, class T>
TW_DEVICE T atomic_cas(T* address, T expected, T value, bool live) {
  T old = 0;
  TW_EACH_SIZE(TW_CAS);
  return old;
}

// clang-format off
template <class T, int Words> constexpr char kVector[] = "";
template <> constexpr char kVector<f16, 1>[] = ".noftz.f16x2";
template <> constexpr char kVector<f16, 2>[] = ".noftz.v2.f16x2";
template <> constexpr char kVector<f16, 4>[] = ".noftz.v4.f16x2";
template <> constexpr char kVector<bf16, 1>[] = ".noftz.bf16x2";
template <> constexpr char kVector<bf16, 2>[] = ".noftz.v2.bf16x2";
template <> constexpr char kVector<bf16, 4>[] = ".noftz.v4.bf16x2";
template <> constexpr char kVector<f32, 2>[] = ".v2.f32";
template <> constexpr char kVector<f32, 4>[] = ".v4.f32";
// clang-format on

// %0 is the first of `w`, which holds the values and then the old ones.
#define TW_ADD_VECTOR(words, at, live, scope, order, type, ...)                                  \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %" #live ", 0; @p atom.global%" #scope "%" #order \
               ".add%" #type " " words ", [%" #at "], " words "; }"                              \
               : __VA_ARGS__                                                                     \
               : "l"(address), "r"(u32(is_live)), "C"(kAtomic<S>), "C"(kAtomic<O>),              \
                 "C"(kVector<T, sizeof w / 4>)                                                   \
               : "memory")

// Adds N neighbours of f16, bf16 or f32, 4 to 16 bytes in all, and leaves the old values in `values`. Only
// each element is atomic. All but a pair of f16 need sm_90.
template <int N, Order O, Scope S, class T>
TW_DEVICE void atomic_add_vector(T* address, T* values, bool is_live) {
  auto w = to_word<N>(values);
  if constexpr (sizeof w == 4) TW_ADD_VECTOR("%0", 1, 2, 3, 4, 5, "+r"(w.x));
  if constexpr (sizeof w == 8) TW_ADD_VECTOR("{%0, %1}", 2, 3, 4, 5, 6, "+r"(w.x), "+r"(w.y));
  if constexpr (sizeof w == 16)
    TW_ADD_VECTOR("{%0, %1, %2, %3}", 4, 5, 6, 7, 8, "+r"(w.x), "+r"(w.y), "+r"(w.z), "+r"(w.w));
  from_word<N>(values, w);
  TW_EACH_STEP(i, N, 1)
    if (!is_live) values[i] = T{};
}

// Makes the relaxed atomics after it release, and those before it acquire.
template <Scope S>
TW_DEVICE void fence() {
  asm volatile("fence.acq_rel%0;" ::"C"(kAtomic<S>) : "memory");
}

}  // namespace tw
