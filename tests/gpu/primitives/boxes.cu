// Loads a box, copies shared memory as it lies to `image`, and stores the box through another map.
using namespace tw;

template <int Rank>
TW_DEVICE void move(const TensorMap& from, const TensorMap& to, const i32* coordinates, u32 tile, i32 bytes) {
  const u32 full = shared_base();
  i32 load_at[Rank] = {}, store_at[Rank] = {};
  TW_EACH(i, Rank) load_global<1>(load_at + i, coordinates + i, true);
  TW_EACH(i, Rank) load_global<1>(store_at + i, coordinates + Rank + i, true);
  prefetch_tensor_map(from);
  barrier_init(full, 1);
  fence_barrier_init();
  fence_all_for_async();
  barrier_arrive_expecting(full, bytes);
  bulk_load(tile, from, load_at, full);
  barrier_wait(full, 0);
  bulk_store(to, store_at, tile);
  bulk_commit();
  bulk_wait_written();
}

TW_KERNEL(32, 1)
void boxes(u8*, u8*, u32* image, i32* coordinates, i32 rank, i32 offset, i32 bytes,
           TW_GRID_CONSTANT TensorMap from, TW_GRID_CONSTANT TensorMap to) {
  const u32 tile = shared_base() + offset;
  if (elect_one()) {
    if (rank == 2) move<2>(from, to, coordinates, tile, bytes);
    if (rank == 3) move<3>(from, to, coordinates, tile, bytes);
    if (rank == 4) move<4>(from, to, coordinates, tile, bytes);
    if (rank == 5) move<5>(from, to, coordinates, tile, bytes);
  }
  sync_warp();
  for (i32 i = thread_index(); i < bytes / 4; i += 32) {
    u32 word = 0;
    load_shared<1>(&word, tile + 4 * i, true);
    store_global<1>(image + i, &word, true);
  }
}
