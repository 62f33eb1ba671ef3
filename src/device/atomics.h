// Device primitives: atomics on global memory. Each gives the old value, or T{} unless `live`.

namespace tw {

// The integer that carries a T through a register.
template <int Bytes>
struct Register;
template <>
struct Register<2> {
  using Bits = u16;
};
template <>
struct Register<4> {
  using Bits = u32;
};
template <>
struct Register<8> {
  using Bits = u64;
};

// `old`, `x` and `y` are Bits, and `kind` is their asm constraint. %3 is x and %4 is y.
#define TW_ATOM_AS(qualifiers, code, operands, kind)                                      \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p atom" qualifiers ".global." code \
               " %0, [%1], " operands "; }"                                               \
               : "+" kind(old)                                                            \
               : "l"(address), "r"(u32(live)), kind(x), kind(y)                           \
               : "memory")
#define TW_ATOM_IN_SCOPE(order, ...)                                      \
  if constexpr (S == Scope::Block) TW_ATOM_AS(order ".cta", __VA_ARGS__); \
  if constexpr (S == Scope::Gpu) TW_ATOM_AS(order ".gpu", __VA_ARGS__);   \
  if constexpr (S == Scope::System) TW_ATOM_AS(order ".sys", __VA_ARGS__)
#define TW_ATOM(chosen, ...)                     \
  if constexpr (chosen) {                        \
    if constexpr (O == Order::Relaxed) {         \
      TW_ATOM_IN_SCOPE(".relaxed", __VA_ARGS__); \
    }                                            \
    if constexpr (O == Order::Acquire) {         \
      TW_ATOM_IN_SCOPE(".acquire", __VA_ARGS__); \
    }                                            \
    if constexpr (O == Order::Release) {         \
      TW_ATOM_IN_SCOPE(".release", __VA_ARGS__); \
    }                                            \
    if constexpr (O == Order::AcqRel) {          \
      TW_ATOM_IN_SCOPE(".acq_rel", __VA_ARGS__); \
    }                                            \
  }
#define TW_ATOM_EACH_SIZE(chosen, code)                    \
  TW_ATOM((chosen) && sizeof x == 4, code "32", "%3", "r") \
  TW_ATOM((chosen) && sizeof x == 8, code "64", "%3", "l")

// T is i32, u32, i64 or u64, whose signedness decides Max and Min. Add also takes f16, bf16, f32 and f64.
template <Atomic Kind, Order O, Scope S, class T>
TW_DEVICE T atomic_rmw(T* address, T value, bool live) {
  constexpr bool is_signed = same_type<T, i32> || same_type<T, i64>;
  constexpr bool is_unsigned = same_type<T, u32> || same_type<T, u64>;
  static_assert(is_signed || is_unsigned || Kind == Atomic::Add, "floats can only be added");
  typename Register<sizeof(T)>::Bits old = 0, x, y = 0;
  memcpy(&x, &value, sizeof x);
  TW_ATOM_EACH_SIZE(Kind == Atomic::And, "and.b")
  TW_ATOM_EACH_SIZE(Kind == Atomic::Or, "or.b")
  TW_ATOM_EACH_SIZE(Kind == Atomic::Xor, "xor.b")
  TW_ATOM_EACH_SIZE(Kind == Atomic::Exchange, "exch.b")
  TW_ATOM_EACH_SIZE(Kind == Atomic::Max && is_signed, "max.s")
  TW_ATOM_EACH_SIZE(Kind == Atomic::Max && is_unsigned, "max.u")
  TW_ATOM_EACH_SIZE(Kind == Atomic::Min && is_signed, "min.s")
  TW_ATOM_EACH_SIZE(Kind == Atomic::Min && is_unsigned, "min.u")
  TW_ATOM_EACH_SIZE(Kind == Atomic::Add && (is_signed || is_unsigned), "add.u")
  TW_ATOM_EACH_SIZE((same_type<T, f32> || same_type<T, f64>), "add.f")
  TW_ATOM((same_type<T, f16>), "add.noftz.f16", "%3", "h")
  TW_ATOM((same_type<T, bf16>), "add.noftz.bf16", "%3", "h")
  memcpy(&value, &old, sizeof old);
  return value;
}

// T is u16, u32 or u64.
template <Order O, Scope S, class T>
TW_DEVICE T atomic_cas(T* address, T expected, T value, bool live) {
  T old = 0, x = expected, y = value;
  TW_ATOM(sizeof x == 2, "cas.b16", "%3, %4", "h")
  TW_ATOM(sizeof x == 4, "cas.b32", "%3, %4", "r")
  TW_ATOM(sizeof x == 8, "cas.b64", "%3, %4", "l")
  return old;
}

}  // namespace tw
