// Loads 8x8 matrices with their 32 rows in reverse, and writes out each lane's words.
using namespace tw;

template <bool Transposed>
TW_DEVICE void load(u32* words, u32 address, i32 count) {
  if (count == 1) load_matrices<1, Transposed>(words, address);
  if (count == 2) load_matrices<2, Transposed>(words, address);
  if (count == 4) load_matrices<4, Transposed>(words, address);
}

TW_KERNEL(32, 0) void loaded_fragments(u32* in, u32* out, i32 count, i32 transposed) {
  const i32 lane = thread_index();
  u32 row[4] = {}, words[4] = {};
  load_global<4>(row, in + 4 * lane, true);
  store_shared<4>(shared_base() + 16 * (31 - lane), row, true);
  sync_warp();
  const u32 address = shared_base() + 16 * (31 - lane);
  transposed ? load<true>(words, address, count) : load<false>(words, address, count);
  store_global<4>(out + 4 * lane, words, true);
}
