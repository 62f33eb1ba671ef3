// d[16 x 8] += a[16 x K] @ b[K x 8], from rows of a and columns of b that cp.async and ldmatrix bring in.
// The test defines A, B and D.
using namespace tw;

TW_KERNEL(32, 0) void warp_products(u32* a, u32* b, D* d) {
  const i32 lane = thread_index();
  const u32 a_tile = shared_base(), b_tile = a_tile + 512;
  copy_async<16>(a_tile + 16 * lane, a + 4 * lane, true);
  commit_copies();
  copy_async<8>(b_tile + 8 * lane, b + 2 * lane, true);
  commit_copies();

  u32 a_words[4], b_words[2];
  D sums[4] = {};
  wait_for_copy_groups<1>();
  sync_warp();
  load_matrices<4>(a_words, a_tile + 32 * (lane % 16) + 16 * (lane / 16));
  wait_for_copy_groups<0>();
  sync_warp();
  load_matrices<2>(b_words, b_tile + 32 * (lane % 8) + 16 * (lane / 8));
  TW_EACH(i, 2) load_global<2>(sums + 2 * i, d + 64 * i + 2 * lane, true);
  mma<A, B>(sums, a_words, b_words);
  TW_EACH(i, 2) store_global<2>(d + 64 * i + 2 * lane, sums + 2 * i, true);
}
