// Two warps take turns to update the same words. Each waits on its own barrier, and arrives on the other's.
using namespace tw;

TW_KERNEL(64, 0) void turns(u32* out) {
  const u32 warp = warp_index(), lane = thread_index() % 32, word = shared_base() + 4 * lane;
  if (warp == 1) {
    store_shared<1>(word, &lane, true);
    arrive_threads<1, 64>();
  }
  u32 value = 0;
  TW_ROLLED for (int turn = 0; turn < 3; ++turn) {
    sync_threads_at(1 + warp, 64);
    value = 10 * read_shared<u32>(word) + 1 + warp;
    store_shared<1>(word, &value, true);
    if (warp == 0 || turn < 2) arrive_threads_at(2 - warp, 64);
  }
  store_global<1>(out + thread_index(), &value, true);
}
