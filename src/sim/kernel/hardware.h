// hardware.h: the interface between a kernel that was compiled for the host and the simulator.
//
// Like all of this folder it is compiled with every kernel, so it includes no standard header.
#pragma once

#include "device/types.h"
#include "sim/kernel/tensor_hardware.h"

namespace tw::sim {

/// Where the kernel called a primitive.
struct Site {
  const char* file;
  int line;

  static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }
};

/// The NaN that an accumulator holds from a wgmma until its wait. Arithmetic passes its payload on.
inline constexpr u32 kInFlight = 0x7FD5A3C1;

/// What a tensor core multiplies.
enum class Element : u8 { F16, BF16, TF32, I8, F8E4M3, F8E5M2, F4E2M1 };

struct Mma {
  f32* d;  ///< For I8, these hold the bits of integers.
  const u32* a_words;
  const u32* b_words;
  Element a_type;
  Element b_type;
};

struct Wgmma {
  f32* d;
  const u32* a_words;  ///< Null if `a` describes the operand.
  u64 a;
  u64 b;
  int n;
  Element a_type;
  Element b_type;
  bool transpose_a;
  bool transpose_b;
  bool accumulate;
};

enum class MapField : u8 { Address, Extent, Stride };

/// Gives what an atomic leaves in memory.
using Update = u64 (*)(u64 old, u64 value, u64 expected);

/// What the running thread asks of the GPU. src/device says what each call means.
class Hardware {
 public:
  virtual ~Hardware() = default;

  virtual i32 thread_index() = 0;
  virtual i32 block_index(int axis) = 0;
  virtual i32 block_count(int axis) = 0;
  virtual u32 shared_base() = 0;
  virtual void sync_warp(Site site) = 0;
  virtual u32 shuffle(Site site, u32 word, int lane) = 0;
  virtual bool elect_one(Site site) = 0;
  virtual void sync_threads(Site site, u32 id, u32 threads) = 0;
  virtual void arrive_threads(Site site, u32 id, u32 threads) = 0;
  virtual void sync_cluster(Site site) = 0;
  virtual void shrink_registers(Site site, int registers) = 0;
  virtual void grow_registers(Site site, int registers) = 0;
  /// A loop begins a trip. No other thread runs meanwhile.
  virtual void next_trip() = 0;
  virtual u32 draw_ticket(Site site, u32 counter, u32 last) = 0;
  /// A kernel has one such variable at most.
  virtual void* module_memory(u64 bytes) = 0;
  virtual void fail_assert(Site site, const char* message) = 0;
  virtual void fail_division(Site site, const char* what) = 0;
  /// `code` calls the registers %0, %1 and so on.
  virtual void run_asm(Site site, const char* code, u64* registers, int count) = 0;

  virtual void load_global(Site site, void* values, const void* address, int bytes, bool is_volatile) = 0;
  virtual void store_global(Site site, void* address, const void* values, int bytes) = 0;
  virtual u64 atomic(Site site, void* address, int bytes, Update update, u64 value, u64 expected) = 0;
  virtual void load_shared(Site site, void* values, u32 address, int bytes) = 0;
  virtual void store_shared(Site site, u32 address, const void* values, int bytes) = 0;
  virtual void atomic_add_shared(Site site, u32 address, i32 value) = 0;

  virtual void barrier_init(Site site, u32 barrier, u32 arrivals) = 0;
  virtual void fence_barrier_init() = 0;
  virtual void barrier_arrive(Site site, u32 barrier, u32 expected_bytes) = 0;
  virtual void barrier_arrive_in_block(Site site, u32 barrier, u32 rank) = 0;
  virtual void send_word(Site site, u32 address, u32 word, u32 barrier, u32 rank) = 0;
  virtual void barrier_wait(Site site, u32 barrier, u32 parity) = 0;
  virtual void fence_for_async() = 0;
  /// The answer is the block's index, and then 1. A refusal is two zeros.
  virtual void try_cancel(Site site, u32 answer, u32 barrier) = 0;

  virtual void copy_async(Site site, u32 to, const void* from, int bytes, int live) = 0;
  virtual void commit_copies() = 0;
  virtual void wait_for_copy_groups(int pending) = 0;
  virtual void barrier_arrive_after_copies(Site site, u32 barrier) = 0;
  virtual void replace_in_map(Site site, u32 map, MapField field, u32 axis, u64 value) = 0;
  virtual void release_tensor_maps() = 0;
  virtual void acquire_tensor_map(Site site, const TensorMap& map) = 0;
  virtual void bulk_load(Site site, u32 to, const TensorMap& map, const i32* at, int rank, u32 barrier,
                         const u16* blocks) = 0;
  virtual void bulk_store(Site site, const TensorMap& map, const i32* at, int rank, u32 from) = 0;
  virtual void bulk_commit() = 0;
  virtual void bulk_wait(int pending, bool written) = 0;

  virtual void store_matrices(Site site, u32 row_address, const u32* words, bool transposed) = 0;
  virtual void load_matrices(Site site, u32* words, u32 row_address, int count, bool transposed) = 0;
  virtual void mma(Site site, const Mma& product) = 0;
  virtual void wgmma_fence(Site site) = 0;
  virtual void wgmma(Site site, const Wgmma& product) = 0;
  virtual void wgmma_commit(Site site) = 0;
  virtual void wgmma_wait(Site site, int pending) = 0;
  /// The thread is converting or storing a value whose bits are kInFlight.
  virtual void used_in_flight(Site site) = 0;

  virtual void tensor_allocate(Site site, u32 result, u32 columns) = 0;
  virtual void tensor_stop_allocating(Site site) = 0;
  virtual void tensor_free(Site site, u32 address, u32 columns) = 0;
  virtual void tensor_fence_before() = 0;
  virtual void tensor_fence_after() = 0;
  virtual void tensor_move(Site site, const TensorMove& move) = 0;
  virtual void tensor_wait(Site site, bool for_stores) = 0;
  virtual void tensor_mma(Site site, const TensorProduct& product) = 0;
  virtual void tensor_commit(Site site, u32 barrier, const u16* blocks) = 0;
};

/// What a kernel's library exports, as `tw_sim_entry`.
struct Entry {
  void (*call)(Hardware* hardware, const void* const* arguments);
  int parameters;
  const int* parameter_bytes;
  int max_threads;  ///< These three are what TW_KERNEL and TW_CLUSTER declare.
  int blocks_per_sm;
  int cluster;
};

}  // namespace tw::sim
