// machine.h: the simulated GPU, for the length of one launch.
//
// machine.cpp starts and ends blocks. threads.cpp, memory.cpp, barriers.cpp, copies.cpp, written_maps.cpp,
// matrices.cpp, tensor_cores.cpp and inline_ptx.cpp implement the primitives. Those run on the calling
// thread's fiber, and a fault abandons all fibers, so a primitive must own nothing on the heap while it
// waits.
#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "launch/launch_plan.h"
#include "ptx/program.h"
#include "sim/cluster.h"
#include "sim/global_memory.h"
#include "sim/kernel/hardware.h"
#include "sim/operands.h"
#include "sim/scheduler.h"

namespace tilewright::sim {

using tw::sim::Site;

class PtxKernel;

/// A launch, as the hardware sees it.
struct Job {
  const tw::sim::Entry* entry = nullptr;
  std::vector<const void*> arguments;
  std::vector<TensorMapFields> tensor_maps;
  Grid grid{};
  int threads = 0;
  int shared_bytes = 0;
  int registers = 0;  ///< That each thread starts with.
  int64_t resident_clusters = 0;
  bool may_refuse = false;  ///< To cancel a cluster, while some have not started.
  std::function<void()> poll;
  Waivers waivers;
  const PtxKernel* ptx = nullptr;  ///< If set, the threads run it instead of the entry's `call`.
  uint64_t globals = 0;            ///< The address of its global variables.
};

/// Room for a module's global variables, as aligned as any may ask.
struct alignas(1024) Page {
  std::array<std::byte, 1024> bytes;
};

/// What a kernel gets as its `index`th tensor map.
tw::TensorMap tensor_map_handle(int index);

class Machine final : public tw::sim::Hardware {
 public:
  Machine(Job job, GlobalMemory global, uint64_t seed);

  /// Runs the whole grid.
  void run();

  int32_t thread_index() override;
  int32_t block_index(int axis) override;
  int32_t block_count(int axis) override;
  uint32_t shared_base() override;
  void sync_warp(Site site) override;
  uint32_t shuffle(Site site, uint32_t word, int lane) override;
  bool elect_one(Site site) override;
  void sync_threads(Site site, uint32_t id, uint32_t threads) override;
  void arrive_threads(Site site, uint32_t id, uint32_t threads) override;
  void sync_cluster(Site site) override;
  void shrink_registers(Site site, int registers) override;
  void grow_registers(Site site, int registers) override;
  void next_trip() override;
  uint32_t draw_ticket(Site site, uint32_t counter, uint32_t last) override;
  void* module_memory(tw::u64 bytes) override;
  void fail_assert(Site site, const char* message) override;
  void fail_division(Site site, const char* what) override;
  void run_asm(Site site, const char* code, tw::u64* registers, int count) override;

  void load_global(Site site, void* values, const void* address, int bytes, bool is_volatile) override;
  void store_global(Site site, void* address, const void* values, int bytes) override;
  tw::u64 atomic(Site site, void* address, int bytes, tw::sim::Update update, tw::u64 value,
                 tw::u64 expected) override;
  void load_shared(Site site, void* values, uint32_t address, int bytes) override;
  void store_shared(Site site, uint32_t address, const void* values, int bytes) override;
  void atomic_add_shared(Site site, uint32_t address, int32_t value) override;

  void barrier_init(Site site, uint32_t address, uint32_t arrivals) override;
  void fence_barrier_init() override;
  void barrier_arrive(Site site, uint32_t address, uint32_t expected_bytes) override;
  void barrier_arrive_in_block(Site site, uint32_t address, uint32_t rank) override;
  void send_word(Site site, uint32_t address, uint32_t word, uint32_t barrier, uint32_t rank) override;
  void barrier_wait(Site site, uint32_t address, uint32_t parity) override;
  void fence_for_async() override;
  void try_cancel(Site site, uint32_t answer, uint32_t barrier_address) override;

  void copy_async(Site site, uint32_t to, const void* from, int bytes, int live) override;
  void commit_copies() override;
  void wait_for_copy_groups(int pending) override;
  void barrier_arrive_after_copies(Site site, uint32_t address) override;
  void replace_in_map(Site site, uint32_t map, tw::sim::MapField field, uint32_t axis,
                      tw::u64 value) override;
  void release_tensor_maps() override;
  void acquire_tensor_map(Site site, const tw::TensorMap& handle) override;
  void bulk_load(Site site, uint32_t to, const tw::TensorMap& handle, const int32_t* at, int rank,
                 uint32_t barrier_address, const uint16_t* blocks) override;
  void bulk_store(Site site, const tw::TensorMap& handle, const int32_t* at, int rank,
                  uint32_t from) override;
  void bulk_commit() override;
  void bulk_wait(int pending, bool written) override;

  void store_matrices(Site site, uint32_t row_address, const uint32_t* words, bool transposed) override;
  void load_matrices(Site site, uint32_t* words, uint32_t row_address, int count, bool transposed) override;
  void mma(Site site, const tw::sim::Mma& product) override;
  void wgmma_fence(Site site) override;
  void wgmma(Site site, const tw::sim::Wgmma& product) override;
  void wgmma_commit(Site site) override;
  void wgmma_wait(Site site, int pending) override;
  void used_in_flight(Site site) override;

  void tensor_allocate(Site site, uint32_t result, uint32_t columns) override;
  void tensor_stop_allocating(Site site) override;
  void tensor_free(Site site, uint32_t address, uint32_t columns) override;
  void tensor_fence_before() override;
  void tensor_fence_after() override;
  void tensor_move(Site site, const tw::sim::TensorMove& move) override;
  void tensor_wait(Site site, bool for_stores) override;
  void tensor_mma(Site site, const tw::sim::TensorProduct& product) override;
  void tensor_commit(Site site, uint32_t address, const uint16_t* blocks) override;

  // ---- What only PTX asks for ----

  using Change = std::function<uint64_t(uint64_t old)>;

  uint64_t special_register(ptx::Special special, int axis) const;
  /// The next sync_cluster orders what the thread has done so far.
  void release_to_cluster();
  /// Atomics, which give the old value.
  uint64_t update_global(Site site, void* address, int bytes, const Change& change);
  uint64_t update_shared(Site site, uint32_t address, int bytes, const Change& change);
  /// A string in global memory, checked to its end.
  const char* checked_text(const char* text) const;
  const tw::TensorMap& tensor_map_at(uint64_t global_address) const;
  void barrier_invalidate(Site site, uint32_t address);
  /// The addresses of these two may be in any block of the cluster.
  void barrier_arrive_anywhere(Site site, uint32_t address, uint32_t expected_bytes);
  void store_async(Site site, uint32_t address, uint32_t word, uint32_t barrier_address);
  void store_some_matrices(Site site, uint32_t row_address, const uint32_t* words, int count,
                           bool transposed);
  void tensor_copy(Site site, uint32_t to, tw::u64 descriptor);

 private:
  /// Room for one cluster. Its stacks and shared memory are costly to make, so the next cluster reuses them.
  struct Seat {
    std::vector<Fiber> fibers;
    std::vector<SharedMemory> memories;
    std::unique_ptr<Cluster> cluster;
  };

  // ---- machine.cpp ----

  void start_cluster(Seat& seat, int64_t index);
  void start_block(Seat& seat, int64_t index, int rank);
  /// Fills the seats of finished clusters, and says whether any cluster is left.
  bool refill_seats();
  void take_turn(Thread& thread);
  void poll_if_due();
  void run_thread() noexcept;
  void exit_thread(Thread& thread);
  [[noreturn]] void report_deadlock(const char* kind) const;

  /// Begins a primitive. Now and then it lets the other threads run first.
  Thread& enter(Primitive primitive, Site site) {
    Thread& thread = *running_;
    thread.call.file = site.file;
    thread.call.line = site.line;
    thread.call.primitive = primitive;
    if (--calls_left_ < 0) yield();
    return thread;
  }
  /// Returns once something has woken the running thread.
  void sleep() { running_->fiber->suspend(); }
  void yield();
  /// Calls `complete` at some later moment, on behalf of the running thread's current call.
  void complete_later(std::function<void()> complete);

  // ---- threads.cpp ----

  /// Collects a warp's lanes, each with its `operands`. Returns true at once in the last to arrive, which
  /// does the work of all and then calls `release`. In the others it returns false, after that.
  bool gather(const void* operands = nullptr);
  void release(Warp& warp);
  /// Checks the running warp's call against the other warps of its warpgroup.
  void match_warpgroup(const std::array<uint64_t, 3>& operands = {});
  void join_named_barrier(uint32_t id, uint32_t threads, bool waits);
  void finish_sync_cluster(Cluster& cluster);

  // ---- barriers.cpp ----

  /// The barrier in `block` at what is `address` in the running thread's own block.
  Barrier& find_barrier(Block& block, uint32_t address);
  /// Block `rank` of the running thread's cluster, which must not have exited.
  Block& find_block(uint32_t rank);
  void arrive_in(Block& block, uint32_t address, uint32_t expected_bytes);
  void arrive(Barrier& barrier);
  void complete_phase_if_due(Barrier& barrier);

  // ---- copies.cpp ----

  void write_back(BulkStore& store);

  // ---- written_maps.cpp ----

  /// For a copy that the running thread starts.
  TensorMapFields use_tensor_map(const tw::TensorMap& handle, int rank);
  void note_store_to_maps(const void* address);
  /// After a bulk_wait.
  void finish_reading_maps();

  // ---- tensor_cores.cpp ----

  Thread& enter_tensor_call(Primitive primitive, Site site);

  // ---- inline_ptx.cpp ----

  class PtxHost;

  Job job_;
  GlobalMemory global_;
  Scheduler scheduler_;
  std::vector<Seat> seats_;
  int64_t started_clusters_ = 0;
  bool has_free_seat_ = true;
  uint32_t next_ticket_ = 0;  ///< The launch's counter of programs.
  std::vector<Page> module_memory_;
  /// The maps in global memory that a copy may still be reading, and the latest such copy.
  std::map<uint64_t, Call> maps_in_use_;

  std::map<const char*, ptx::Program> ptx_programs_;  ///< By the address of their text.

  Thread* running_ = nullptr;
  int calls_left_ = 0;  ///< Before the running thread must yield.
  uint32_t trips_ = 0;
  bool is_paused_ = false;  ///< The running thread has stopped only for a poll, and keeps its turn.
  std::chrono::steady_clock::time_point last_poll_ = std::chrono::steady_clock::now();
  std::exception_ptr fault_;

  /// The operands of the current product. On the lanes' stacks, they would push each other out of the cache.
  std::array<float, size_t{kLargestDepth} * kWarpRows> a_values_{};
  std::array<float, size_t{kLargestDepth} * kLargestN> b_values_{};

  /// The atomics and volatile loads since anything else touched global memory, or one of them changed it.
  int64_t idle_polls_ = 0;
  int64_t idle_turns_ = 0;  ///< The times that a thread has run, since the first of those.
};

}  // namespace tilewright::sim
