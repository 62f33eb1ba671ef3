// primitives.h: the primitives of src/device for the host. Each hands its work to the simulator.
//
// The host compiler reads this before the kernel's own text, which holds one kernel.
#pragma once

#include "sim/kernel/hardware.h"
#include "sim/kernel/numbers.h"
#include "sim/kernel/tensor_primitives.h"

extern "C" void* memcpy(void*, const void*, __SIZE_TYPE__) noexcept;

#define TW_DEVICE inline
// These two stand inside the kernel's declaration. They slip a definition in before it, for TW_SIM_ENTRY.
#define TW_KERNEL(threads, blocks)                                    \
  template <>                                                         \
  constexpr int tw::sim::kDeclared<tw::sim::kMaxThreads> = (threads); \
  template <>                                                         \
  constexpr int tw::sim::kDeclared<tw::sim::kBlocksPerSm> = (blocks); \
  static
#define TW_CLUSTER(blocks)                                        \
  tw_never_defined();                                             \
  template <>                                                     \
  constexpr int tw::sim::kDeclared<tw::sim::kCluster> = (blocks); \
  static void
#define TW_KERNEL_WITHIN(threads, registers) TW_KERNEL(threads, 0)
#define TW_GRID_CONSTANT const
// Loops over registers are short. With no parenthesis behind it, their `for` escapes loops.h.
#define TW_IN_PARENTHESES(...) (__VA_ARGS__)
// clang-format off
#define TW_EACH_STEP(i, count, step) for TW_IN_PARENTHESES(int i = 0; (i) < (count); (i) += (step))
// clang-format on
#define TW_ROLLED
#define TW_EXTERN(Result, name, parameters) using ::tilewright::libdevice::name;
#define TW_ASM(qualifier, code, registers, ...) ::tw::sim::Asm{code, ::tw::sim::Site::here()} registers
// Follows the kernel.
#define TW_SIM_ENTRY(name)                                                            \
  using namespace tw;                                                                 \
  extern "C" [[gnu::visibility("default")]] const tw::sim::Entry tw_sim_entry =       \
      tw::sim::make_entry<&::name>(&::name, tw::sim::kDeclared<tw::sim::kMaxThreads>, \
                                   tw::sim::kDeclared<tw::sim::kBlocksPerSm>,         \
                                   tw::sim::kDeclared<tw::sim::kCluster>);

namespace tw {
namespace sim {

enum Declaration { kMaxThreads, kBlocksPerSm, kCluster };
template <Declaration>
constexpr int kDeclared = 1;

template <class T>
T read_argument(const void* bytes) {
  T value;
  memcpy(&value, bytes, sizeof value);
  return value;
}

template <auto Kernel, class... Parameters>
struct Caller {
  static constexpr int kBytes[] = {sizeof(Parameters)..., 0};

  explicit Caller(const Parameters&... values) { Kernel(values...); }
  static void call(Hardware* running_on, [[maybe_unused]] const void* const* arguments) {
    hardware = running_on;
    Caller{read_argument<Parameters>(*arguments++)...};  // Only braces evaluate from left to right.
  }
};

template <auto Kernel, class... Parameters>
constexpr Entry make_entry(void (* /*kernel*/)(Parameters...), int threads, int blocks, int cluster) {
  using Call = Caller<Kernel, Parameters...>;
  return {Call::call, sizeof...(Parameters), Call::kBytes, threads, blocks, cluster};
}

template <int N, class T>
constexpr int word_bytes() {
  constexpr int bytes = N * sizeof(T);
  static_assert(bytes <= 16 && (bytes & (bytes - 1)) == 0, "an access moves 1, 2, 4, 8 or 16 bytes");
  return bytes;
}

template <class T>
constexpr Element kElement = same_type<T, f16>      ? Element::F16
                             : same_type<T, bf16>   ? Element::BF16
                             : same_type<T, f32>    ? Element::TF32
                             : same_type<T, i8>     ? Element::I8
                             : same_type<T, f8e4m3> ? Element::F8E4M3
                                                    : Element::F8E5M2;

template <class A, class B, class D>
f32* accumulators(D* d) {
  constexpr bool a_is_fp8 = same_type<A, f8e4m3> || same_type<A, f8e5m2>;
  constexpr bool b_is_fp8 = same_type<B, f8e4m3> || same_type<B, f8e5m2>;
  static_assert((a_is_fp8 && b_is_fp8) || (same_type<A, B> && kElement<A> != Element::F8E5M2),
                "tensor cores do not multiply these types");
  static_assert(same_type<A, i8> ? same_type<D, u32> : same_type<D, f32>, "sums are f32, or u32 for i8");
  return reinterpret_cast<f32*>(d);
}

template <int N, class A, class B, bool TransposeA, bool TransposeB, class D>
Wgmma make_wgmma(D* d, const u32* a_words, u64 a, u64 b, bool accumulate) {
  static_assert(N >= 8 && N <= 256 && (N & (N - 1)) == 0, "N is a power of two from 8 to 256");
  static_assert(sizeof(A) == 2 || !(TransposeA || TransposeB), "only 16-bit operands can be transposed");
  return {accumulators<A, B>(d), a_words,     a,          b,          N,
          kElement<A>,           kElement<B>, TransposeA, TransposeB, accumulate};
}

template <class T>
u64 to_bits(T value) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

struct Asm {
  const char* code;
  Site site;

  template <class... Registers>
  void operator()(Registers&... registers) const {
    u64 bits[] = {to_bits(registers)...};
    hardware->run_asm(site, code, bits, sizeof...(registers));
    const u64* next = bits;
    (memcpy(&registers, next++, sizeof registers), ...);
  }
};

template <Atomic Kind, class T>
T combine(T old, T value) {
  if constexpr (Kind == Atomic::And) return old & value;
  if constexpr (Kind == Atomic::Or) return old | value;
  if constexpr (Kind == Atomic::Xor) return old ^ value;
  if constexpr (Kind == Atomic::Max) return old < value ? value : old;
  if constexpr (Kind == Atomic::Min) return value < old ? value : old;
  if constexpr (Kind == Atomic::Exchange) return value;
  if constexpr (Kind == Atomic::Add) {
    if constexpr (sizeof(T) == 2)
      return narrow<T>(widen(old) + widen(value));
    else if constexpr (same_type<T, f32>)
      return flush(flush(old) + flush(value));
    else
      return old + value;
  }
}

}  // namespace sim

// ---- threads.h ----

inline i32 thread_index() { return sim::hardware->thread_index(); }
inline i32 block_index(int axis) { return sim::hardware->block_index(axis); }
inline i32 block_count(int axis) { return sim::hardware->block_count(axis); }
inline u32 shared_base() { return sim::hardware->shared_base(); }

inline void sync_warp(TW_SITE) { sim::hardware->sync_warp(site); }
inline u32 shuffle_from(u32 word, int lane, TW_SITE) { return sim::hardware->shuffle(site, word, lane); }
inline u32 shuffle_xor(u32 word, int lanes, TW_SITE) {
  return shuffle_from(word, thread_index() ^ lanes, site);
}
inline u32 matching_lanes(u64 key, TW_SITE) {
  u32 lanes = 0;
  for (int lane = 0; lane < 32; ++lane) {
    const u64 high = shuffle_from(key >> 32, lane, site);
    lanes |= static_cast<u32>((high << 32 | shuffle_from(key, lane, site)) == key) << lane;
  }
  return lanes;
}
template <Atomic Kind, class T>
T reduce_lanes(T word, TW_SITE) {
  for (int lanes = 1; lanes < 32; lanes *= 2)
    word = sim::combine<Kind, T>(word, shuffle_xor(word, lanes, site));
  return word;
}
inline bool elect_one(TW_SITE) { return sim::hardware->elect_one(site); }

inline void sync_threads_at(u32 id, u32 threads, TW_SITE) { sim::hardware->sync_threads(site, id, threads); }
inline void arrive_threads_at(u32 id, u32 threads, TW_SITE) {
  sim::hardware->arrive_threads(site, id, threads);
}
template <int Id, int Threads>
void sync_threads(TW_SITE) {
  sync_threads_at(Id, Threads, site);
}
template <int Id, int Threads>
void arrive_threads(TW_SITE) {
  arrive_threads_at(Id, Threads, site);
}
inline void sync_cluster(TW_SITE) { sim::hardware->sync_cluster(site); }

template <int Registers>
void shrink_registers(TW_SITE) {
  sim::hardware->shrink_registers(site, Registers);
}
template <int Registers>
void grow_registers(TW_SITE) {
  sim::hardware->grow_registers(site, Registers);
}

inline void pin(f32& /*value*/) {}
inline void pin(u32& /*value*/) {}
inline void pin(i64& /*value*/) {}
inline u32 hidden(u32 value) { return value; }
template <class T>
T* anchored(T* address) {
  return address;
}

inline void wait_for_previous_grid() {}
inline void launch_next_grid() {}

inline u32 draw_ticket(u32 counter, u32 last, TW_SITE) {
  return sim::hardware->draw_ticket(site, counter, last);
}

template <class T>
T* module_memory() {
  return static_cast<T*>(sim::hardware->module_memory(sizeof(T)));
}

inline void fail_assert(const char* message, const char* file, int line) {
  sim::hardware->fail_assert({file, line}, message);
}
template <class... Values>
void print(const char* format, Values... values) {
  __builtin_printf(format, values...);
}

// ---- memory.h ----

template <int N, Hint H = Hint::None, class T>
void load_global(T* values, const T* address, bool live = true, TW_SITE) {
  if (live) sim::hardware->load_global(site, values, address, sim::word_bytes<N, T>(), H == Hint::Volatile);
}
template <int N, Hint = Hint::None, class T>
void store_global(T* address, const T* values, bool live = true, TW_SITE) {
  if (!live) return;
  sim::check_arrived(values, N, site);
  sim::hardware->store_global(site, address, values, sim::word_bytes<N, T>());
}
template <int N, class T>
void load_shared(T* values, u32 address, bool live = true, TW_SITE) {
  if (live) sim::hardware->load_shared(site, values, address, sim::word_bytes<N, T>());
}
template <int N, class T>
void store_shared(u32 address, const T* values, bool live = true, TW_SITE) {
  if (!live) return;
  sim::check_arrived(values, N, site);
  sim::hardware->store_shared(site, address, values, sim::word_bytes<N, T>());
}
inline void atomic_add_shared(u32 address, i32 value, TW_SITE) {
  sim::hardware->atomic_add_shared(site, address, value);
}

// ---- atomics.h. Global memory is sequentially consistent here, whatever the order and scope. ----

template <Order O, Scope, class T>
T atomic_load(const T* address, T fill, bool live, TW_SITE) {
  static_assert(O == Order::Relaxed || O == Order::Acquire, "a load cannot release");
  load_global<1, Hint::Volatile>(&fill, address, live, site);
  return fill;
}
template <Order O, Scope, class T>
void atomic_store(T* address, T value, bool live, TW_SITE) {
  static_assert(O == Order::Relaxed || O == Order::Release, "a store cannot acquire");
  if (!live) return;
  sim::check_arrived(&value, 1, site);
  const sim::Update update = [](u64 /*old*/, u64 next, u64 /*expected*/) { return next; };
  sim::hardware->atomic(site, address, sizeof(T), update, sim::to_bits(value), 0);
}
template <Atomic Kind, Order, Scope, class T>
T atomic_rmw(T* address, T value, bool live, TW_SITE) {
  if (!live) return T{};
  sim::check_arrived(&value, 1, site);
  const sim::Update update = [](u64 old, u64 operand, u64 /*expected*/) {
    return sim::to_bits(sim::combine<Kind>(bit_cast<T>(old), bit_cast<T>(operand)));
  };
  return bit_cast<T>(sim::hardware->atomic(site, address, sizeof(T), update, sim::to_bits(value), 0));
}
template <Order, Scope, class T>
T atomic_cas(T* address, T expected, T value, bool live, TW_SITE) {
  const sim::Update update = [](u64 old, u64 next, u64 wanted) { return old == wanted ? next : old; };
  return live ? sim::hardware->atomic(site, address, sizeof(T), update, value, expected) : 0;
}
template <int N, Order O, Scope S, class T>
void atomic_add_vector(T* address, T* values, bool live, TW_SITE) {
  T whole[N];
  load_global<N>(whole, address, live, site);  // For the check of its alignment.
  for (int i = 0; i < N; ++i) values[i] = atomic_rmw<Atomic::Add, O, S>(address + i, values[i], live, site);
}
template <Scope>
void fence() {}

// ---- copies.h ----

inline void barrier_init(u32 barrier, u32 arrivals, TW_SITE) {
  sim::hardware->barrier_init(site, barrier, arrivals);
}
inline void fence_barrier_init() { sim::hardware->fence_barrier_init(); }
inline void barrier_arrive(u32 barrier, TW_SITE) { sim::hardware->barrier_arrive(site, barrier, 0); }
inline void barrier_arrive_in_block(u32 barrier, u32 rank, TW_SITE) {
  sim::hardware->barrier_arrive_in_block(site, barrier, rank);
}
inline void barrier_arrive_expecting(u32 barrier, u32 bytes, TW_SITE) {
  sim::hardware->barrier_arrive(site, barrier, bytes);
}
inline void send_word(u32 address, u32 word, u32 barrier, u32 rank, TW_SITE) {
  sim::hardware->send_word(site, address, word, barrier, rank);
}
inline void barrier_arrive_after_copies(u32 barrier, TW_SITE) {
  sim::hardware->barrier_arrive_after_copies(site, barrier);
}
inline void barrier_wait(u32 barrier, u32 parity, TW_SITE) {
  sim::hardware->barrier_wait(site, barrier, parity);
}

inline void try_cancel(u32 answer, u32 barrier, TW_SITE) { sim::hardware->try_cancel(site, answer, barrier); }
inline u32 cancelled_block(u32 answer, u32 otherwise, TW_SITE) {
  u64 halves[2] = {};
  load_shared<2>(halves, answer, true, site);
  return halves[1] != 0 ? halves[0] : otherwise;
}

inline void fence_shared_for_async() { sim::hardware->fence_for_async(); }
inline void fence_all_for_async() { sim::hardware->fence_for_async(); }

template <int Bytes>
void copy_prefix_async(u32 to, const void* from, u32 live, TW_SITE) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16, "cp.async copies 4, 8 or 16 bytes");
  sim::hardware->copy_async(site, to, from, Bytes, static_cast<int>(live));
}
template <int Bytes>
void copy_async(u32 to, const void* from, bool live, TW_SITE) {
  copy_prefix_async<Bytes>(to, from, live ? Bytes : 0, site);
}
inline void commit_copies() { sim::hardware->commit_copies(); }
template <int Pending>
void wait_for_copy_groups() {
  sim::hardware->wait_for_copy_groups(Pending);
}
inline void wait_for_copies() { commit_copies(), wait_for_copy_groups<0>(); }

template <int Bytes, int Threads>
void prefetch_lines(const void* /*start*/, u32 /*thread*/) {}
inline void keep_loads_above() {}
template <int N, class T>
void wait_for_loads(const T* /*values*/) {}
inline void prefetch_line(const void* /*address*/, bool /*live*/) {}
inline void prefetch_tensor_map(const TensorMap& /*map*/) {}
inline void replace_map_address(u32 map, const void* address, TW_SITE) {
  sim::hardware->replace_in_map(site, map, sim::MapField::Address, 0, reinterpret_cast<u64>(address));
}
template <int Axis>
void replace_map_extent(u32 map, u32 extent, TW_SITE) {
  sim::hardware->replace_in_map(site, map, sim::MapField::Extent, Axis, extent);
}
inline void replace_map_stride(u32 map, u64 bytes, TW_SITE) {
  sim::hardware->replace_in_map(site, map, sim::MapField::Stride, 0, bytes);
}
inline void release_tensor_maps() { sim::hardware->release_tensor_maps(); }
inline void acquire_tensor_map(const TensorMap& map, TW_SITE) {
  sim::hardware->acquire_tensor_map(site, map);
}
template <int Rank>
void bulk_load(u32 to, const TensorMap& map, const i32 (&at)[Rank], u32 barrier, TW_SITE) {
  sim::hardware->bulk_load(site, to, map, at, Rank, barrier, nullptr);
}
template <int Rank>
void bulk_load_multicast(u32 to, const TensorMap& map, const i32 (&at)[Rank], u32 barrier, u16 blocks,
                         TW_SITE) {
  sim::hardware->bulk_load(site, to, map, at, Rank, barrier, &blocks);
}
template <int Rank>
void bulk_store(const TensorMap& map, const i32 (&at)[Rank], u32 from, TW_SITE) {
  sim::hardware->bulk_store(site, map, at, Rank, from);
}
inline void bulk_commit() { sim::hardware->bulk_commit(); }
template <int Pending>
void bulk_wait_read() {
  sim::hardware->bulk_wait(Pending, false);
}
inline void bulk_wait_written() { sim::hardware->bulk_wait(0, true); }

// ---- matrices.h ----

template <bool Transposed = false>
void store_matrices(u32 row_address, const u32* words, TW_SITE) {
  sim::hardware->store_matrices(site, row_address, words, Transposed);
}
template <int Count, bool Transposed = false>
void load_matrices(u32* words, u32 row_address, TW_SITE) {
  static_assert(Count == 1 || Count == 2 || Count == 4, "ldmatrix loads 1, 2 or 4 matrices");
  sim::hardware->load_matrices(site, words, row_address, Count, Transposed);
}
template <class A, class B, class D>
void mma(D* d, const u32* a, const u32* b, TW_SITE) {
  sim::check_arrived(d, 4, site);
  sim::hardware->mma(site, {sim::accumulators<A, B>(d), a, b, sim::kElement<A>, sim::kElement<B>});
}

inline void wgmma_fence(TW_SITE) { sim::hardware->wgmma_fence(site); }
inline void wgmma_commit(TW_SITE) { sim::hardware->wgmma_commit(site); }
template <int Pending>
void wgmma_wait(TW_SITE) {
  sim::hardware->wgmma_wait(site, Pending);
}
template <int N, class T, bool TransposeA, bool TransposeB, class TB = T, class D>
void wgmma(D* d, u64 a, u64 b, bool accumulate, TW_SITE) {
  sim::hardware->wgmma(site, sim::make_wgmma<N, T, TB, TransposeA, TransposeB>(d, nullptr, a, b, accumulate));
}
template <int N, class T, bool TransposeB, class TB = T, class D>
void wgmma_from_registers(D* d, const u32* a, u64 b, bool accumulate, TW_SITE) {
  sim::hardware->wgmma(site, sim::make_wgmma<N, T, TB, false, TransposeB>(d, a, 0, b, accumulate));
}

}  // namespace tw
