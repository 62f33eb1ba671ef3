// Lane l applies each kind of atomic to its own cell of a row, and keeps the old value. Lane 0 is not live.
// The test defines T.
using namespace tw;

template <Atomic Kind, Order O, Scope S, class U>
TW_DEVICE void apply(U* cells, U value, U* old) {
  const i32 at = 32 * int(Kind) + thread_index();
  const U before = atomic_rmw<Kind, O, S>(cells + at, value, thread_index() != 0);
  store_global<1>(old + at, &before, true);
}

template <class U>
TW_DEVICE void apply_all(U* cells, U value, U expected, U* old) {
  constexpr bool is_signed = same_type<U, i32> || same_type<U, i64>,
                 is_unsigned = same_type<U, u32> || same_type<U, u64>;
  using Added = Either<is_signed, Bits<U>, U>;
  if constexpr (!same_type<U, u16>)
    apply<Atomic::Add, Order::AcqRel, Scope::Gpu>((Added*)cells, Added(value), (Added*)old);
  if constexpr (is_signed || is_unsigned) {
    apply<Atomic::And, Order::Relaxed, Scope::Block>(cells, value, old);
    apply<Atomic::Or, Order::Acquire, Scope::Gpu>(cells, value, old);
    apply<Atomic::Xor, Order::Release, Scope::System>(cells, value, old);
    apply<Atomic::Max, Order::AcqRel, Scope::Block>(cells, value, old);
    apply<Atomic::Min, Order::Relaxed, Scope::System>(cells, value, old);
    apply<Atomic::Exchange, Order::Acquire, Scope::Block>(cells, value, old);
  }
  if constexpr (is_unsigned || same_type<U, u16>) {
    const i32 at = 32 * 7 + thread_index();
    const U before = atomic_cas<Order::AcqRel, Scope::Gpu>(cells + at, expected, value, thread_index() != 0);
    store_global<1>(old + at, &before, true);
  }
}

TW_KERNEL(32, 1) void atomics(T* cells, T* values, T* expectations, T* old) {
  T value{}, expected{};
  load_global<1>(&value, values + thread_index(), true);
  load_global<1>(&expected, expectations + thread_index(), true);
  apply_all(cells, value, expected, old);
}
