// Takes bytes through registers and shared memory, in pieces of each size. Every third lane's load is not
// live.
using namespace tw;

enum Way { Loads, VolatileLoads, CopiesAndWait, CopiesAndBarrier };

template <int Bytes>
TW_DEVICE void move(const u8* in, u8* out, i32 way) {
  const i32 lane = thread_index();
  const u32 mine = shared_base() + Bytes * lane, full = shared_base() + 512;
  const bool live = lane % 3 != 0;
  u8 bytes[Bytes];
  TW_EACH(i, Bytes) bytes[i] = 0xAB;
  if (lane == 0) barrier_init(full, 32);
  sync_warp();

  if (way == Loads) load_global<Bytes>(bytes, in + Bytes * lane, live);
  if (way == VolatileLoads) load_global<Bytes, Hint::Volatile>(bytes, in + Bytes * lane, live);
  if (way <= VolatileLoads) store_shared<Bytes>(mine, bytes);
  if constexpr (Bytes >= 4) {
    if (way >= CopiesAndWait) copy_async<Bytes>(mine, live ? in + Bytes * lane : nullptr, live);
  }
  if (way == CopiesAndWait) wait_for_copies();
  if (way == CopiesAndBarrier) {
    barrier_arrive_after_copies(full);
    barrier_wait(full, 0);
  } else {
    sync_warp();
  }
  load_shared<Bytes>(bytes, shared_base() + Bytes * (31 - lane));
  store_global<Bytes>(out + Bytes * (31 - lane), bytes, lane != 0);
}

TW_KERNEL(32, 1) void memory(u8* in, u8* out, i32 bytes, i32 way) {
  if (bytes == 1) move<1>(in, out, way);
  if (bytes == 2) move<2>(in, out, way);
  if (bytes == 4) move<4>(in, out, way);
  if (bytes == 8) move<8>(in, out, way);
  if (bytes == 16) move<16>(in, out, way);
}
