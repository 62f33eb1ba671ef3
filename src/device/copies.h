// Device primitives: mbarriers, and the asynchronous copies that signal them.

namespace tw {

// ---- mbarriers: 8 bytes of shared memory each ----

TW_DEVICE void barrier_init(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}
// Between barrier_init and the sync_threads or sync_cluster that publishes it.
TW_DEVICE void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

TW_DEVICE void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}
// Arrives on the barrier at the same address in block `rank` of the cluster.
TW_DEVICE void barrier_arrive_in_block(u32 barrier, u32 rank) {
  asm volatile(
      "{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }" ::
          "r"(barrier),
      "r"(rank)
      : "memory");
}
// Arrives, and makes the phase wait for `bytes` of bulk loads too.
TW_DEVICE void barrier_arrive_expecting(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}
// Stores a word in block `rank` of the cluster and then arrives there, both at this block's addresses.
TW_DEVICE void send_word(u32 address, u32 word, u32 barrier, u32 rank) {
  asm volatile(
      "{ .reg .b32 a, b; mapa.shared::cluster.u32 a, %0, %3; mapa.shared::cluster.u32 b, %2, %3;"
      " mbarrier.arrive.expect_tx.shared::cluster.b64 _, [b], 4;"
      " st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [a], %1, [b]; }" ::"r"(address),
      "r"(word), "r"(barrier), "r"(rank)
      : "memory");
}
// Arrives once this thread's earlier copy_async calls have landed. It counts as one of the arrivals.
TW_DEVICE void barrier_arrive_after_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}
// Waits until the phase of this parity is complete. On a fresh barrier, parity 1 is.
TW_DEVICE void barrier_wait(u32 barrier, u32 parity) {
  u32 done;
  do {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(done)
        : "r"(barrier), "r"(parity)
        : "memory");
  } while (!done);
}

// ---- Cluster launch control, from sm_100 on ----

// Asks the GPU not to start one of the launch's clusters. The 16 bytes of its answer count on `barrier`.
// After a refusal, the block must not ask again.
TW_DEVICE void try_cancel(u32 answer, u32 barrier) {
  asm volatile(
      "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];" ::"r"(
          answer),
      "r"(barrier)
      : "memory");
}
// That cluster's first block along x, or `otherwise` after a refusal.
TW_DEVICE u32 cancelled_block(u32 answer, u32 otherwise) {
  asm volatile(
      "{ .reg .pred p; .reg .b64 low, high; .reg .b128 both; ld.shared.v2.b64 {low, high}, [%1];"
      " mov.b128 both, {low, high}; clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, both;"
      " @p clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %0, both; }"
      : "+r"(otherwise)
      : "r"(answer)
      : "memory");
  return otherwise;
}

// ---- Proxies. TMA and wgmma see a thread's ordinary writes only through one of these fences. ----

TW_DEVICE void fence_shared_for_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
TW_DEVICE void fence_all_for_async() { asm volatile("fence.proxy.async;" ::: "memory"); }

// ---- cp.async ----

// Fills 4, 8 or 16 aligned bytes: it reads the first `live` of them, and writes zeros for the rest.
template <int Bytes>
TW_DEVICE void copy_prefix_async(u32 to, const void* from, u32 live) {
  if constexpr (Bytes == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(live) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(Bytes), "r"(live)
                 : "memory");
}
template <int Bytes>
TW_DEVICE void copy_async(u32 to, const void* from, bool live) {
  copy_prefix_async<Bytes>(to, from, live ? Bytes : 0);
}
// Waits for all of this thread's copy_async calls.
TW_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
// Makes a group, perhaps empty, of the thread's copy_async calls since the last.
TW_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
// Waits for all but the last `Pending` of this thread's groups.
template <int Pending>
TW_DEVICE void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// ---- TMA. Coordinates are in elements, innermost first. Maps have 2 to 5 axes. ----

TW_DEVICE void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// These three change a tensor map of two axes that lies in shared memory, on 128 bytes.
TW_DEVICE void replace_map_address(u32 map, const void* address) {
  asm volatile("tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%0], %1;" ::"r"(map),
               "l"(address)
               : "memory");
}
template <int Axis>
TW_DEVICE void replace_map_extent(u32 map, u32 extent) {
  asm volatile("tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%0], %1, %2;" ::"r"(map), "n"(Axis),
               "r"(extent)
               : "memory");
}
TW_DEVICE void replace_map_stride(u32 map, u64 bytes) {
  asm volatile("tensormap.replace.tile.global_stride.shared::cta.b1024.b64 [%0], 0, %1;" ::"r"(map),
               "l"(bytes)
               : "memory");
}
// TMA sees a map that a thread has stored to global memory only after both of these.
TW_DEVICE void release_tensor_maps() {
  asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
}
TW_DEVICE void acquire_tensor_map(const TensorMap& map) {
  asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(&map) : "memory");
}

// The operands %0 to %4 are the coordinates, of which an instruction names the first `Rank`.
#define TW_BY_RANK(head, before, after, ...)                                               \
  const i32 c[5] = {at[0], at[1], at[2 % Rank], at[3 % Rank], at[4 % Rank]};               \
  if constexpr (Rank == 2) TW_AT(head ".2d" before "{%0, %1}" after, __VA_ARGS__);         \
  if constexpr (Rank == 3) TW_AT(head ".3d" before "{%0, %1, %2}" after, __VA_ARGS__);     \
  if constexpr (Rank == 4) TW_AT(head ".4d" before "{%0, %1, %2, %3}" after, __VA_ARGS__); \
  if constexpr (Rank == 5) TW_AT(head ".5d" before "{%0, %1, %2, %3, %4}" after, __VA_ARGS__)
#define TW_AT(code, ...) \
  asm volatile(code::"r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), __VA_ARGS__ : "memory")
// For sm_120, ptxas turns a load that could reach another block into a call, and then ignores setmaxnreg.
#if __CUDA_ARCH__ >= 1200
#define TW_TO_SHARED ".shared::cta.global.mbarrier::complete_tx::bytes"
#else
#define TW_TO_SHARED ".shared::cluster.global.mbarrier::complete_tx::bytes"
#endif

// Loads one box, with zeros outside the tensor, and counts all its bytes on `barrier`.
template <int Rank>
TW_DEVICE void bulk_load(u32 to, const TensorMap& map, const i32 (&at)[Rank], u32 barrier) {
  TW_BY_RANK("cp.async.bulk.tensor", TW_TO_SHARED " [%5], [%6, ", "], [%7];", "r"(to), "l"(&map),
             "r"(barrier));
}
// The same, to these addresses in each block of the cluster whose bit is set in `blocks`.
template <int Rank>
TW_DEVICE void bulk_load_multicast(u32 to, const TensorMap& map, const i32 (&at)[Rank], u32 barrier,
                                   u16 blocks) {
  TW_BY_RANK("cp.async.bulk.tensor", TW_TO_SHARED ".multicast::cluster [%5], [%6, ", "], [%7], %8;", "r"(to),
             "l"(&map), "r"(barrier), "h"(blocks));
}
// Stores one box, clipped to the tensor, as part of this thread's next group.
template <int Rank>
TW_DEVICE void bulk_store(const TensorMap& map, const i32 (&at)[Rank], u32 from) {
  TW_BY_RANK("cp.async.bulk.tensor", ".global.shared::cta.bulk_group [%5, ", "], [%6];", "l"(&map),
             "r"(from));
}
TW_DEVICE void bulk_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
// Waits until all but the last `Pending` of this thread's groups have read their shared memory and maps.
template <int Pending>
TW_DEVICE void bulk_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}
// Waits until all of this thread's groups have written global memory.
TW_DEVICE void bulk_wait_written() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

}  // namespace tw
