// Lane l copies cell l in both orders, unless l is a multiple of 3. Every lane keeps what its loads gave.
// The test defines T.
using namespace tw;

TW_KERNEL(32, 1) void flags(T* cells, T* copies, T* seen) {
  const i32 lane = thread_index();
  const bool live = lane % 3 != 0;
  const T values[2] = {atomic_load<Order::Acquire, Scope::System>(cells + lane, T(7), live),
                       atomic_load<Order::Relaxed, Scope::Block>(cells + lane, T(7), live)};
  atomic_store<Order::Release, Scope::Gpu>(copies + lane, values[0], live);
  atomic_store<Order::Relaxed, Scope::System>(copies + 32 + lane, values[1], live);
  TW_EACH(i, 2) store_global<1>(seen + 32 * i + lane, &values[i], true);
}
