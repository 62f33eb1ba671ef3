// Indices, shuffles, named barriers and register counts. Each thread writes eight words.
using namespace tw;

TW_KERNEL(384, 1) void threads(u32* out) {
  const i32 thread = thread_index(), warp = warp_index();
  const i32 block = block_index(0) + block_count(0) * (block_index(1) + block_count(1) * block_index(2));
  const u32 sum = shared_base(), words = sum + 16;
  u32 result[8] = {};
  store_shared<1>(sum, result, thread == 0);
  store_shared<1>(words + 4 * thread, &thread, true);
  sync_threads<0, 384>();
  if (warp < 4) {
    shrink_registers<40>();
  } else {
    grow_registers<232>();
    atomic_add_shared(sum, thread);
    sync_threads<1, 256>();
    load_shared<1>(&result[0], sum, true);
  }
  load_shared<1>(&result[1], words + 4 * (383 - thread), true);
  result[2] = shuffle_xor(thread, 5);
  result[3] = shuffle_from(thread, 7 * thread % 32);
  result[4] = elect_one();
  result[5] = warp;
  result[6] = block;
  result[7] = shared_base() % 1024;
  TW_EACH_STEP(i, 8, 4) store_global<4>(out + 8 * (384 * block + thread) + i, result + i, true);
}
