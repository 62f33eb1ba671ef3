// Each block of a pair loads one row for both, three times through one slot, and writes out what it received.
using namespace tw;

TW_KERNEL(64, 1) void TW_CLUSTER(2) multicast(i32*, i32* out, TW_GRID_CONSTANT TensorMap map) {
  const u32 tile = shared_base(), full = tile + 256, empty = full + 8;
  const i32 thread = thread_index(), block = block_index(0), rank = block % 2;
  if (thread == 0) {
    barrier_init(full, 1);
    barrier_init(empty, 4);
    fence_barrier_init();
  }
  sync_threads<0, 64>();
  sync_cluster();
  for (i32 lap = 0; lap < 3; ++lap) {
    if (thread == 0) {
      const i32 at[2] = {0, 3 * block + lap};
      barrier_arrive_expecting(full, 256);
      bulk_load_multicast(tile + 128 * rank, map, at, full, 3);
    }
    barrier_wait(full, lap % 2);
    i32 word = 0;
    load_shared<1>(&word, tile + 4 * thread, true);
    store_global<1>(out + 64 * (3 * block + lap) + thread, &word, true);
    sync_warp();
    if (thread % 32 < 2) barrier_arrive_in_block(empty, thread % 32);
    barrier_wait(empty, lap % 2);
  }
}
