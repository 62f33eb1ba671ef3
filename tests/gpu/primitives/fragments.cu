// Stores four 8x8 matrices with their 32 rows in reverse, and writes out shared memory.
using namespace tw;

TW_KERNEL(32, 1) void fragments(u32* in, u32* out, i32 transposed) {
  const i32 lane = thread_index();
  u32 words[4] = {};
  load_global<4>(words, in + 4 * lane, true);
  if (transposed)
    store_matrices<true>(shared_base() + 16 * (31 - lane), words);
  else
    store_matrices(shared_base() + 16 * (31 - lane), words);
  sync_warp();
  load_shared<4>(words, shared_base() + 16 * lane, true);
  store_global<4>(out + 4 * lane, words, true);
}
