// Helpers built on the device primitives. The GPU and the simulator run this same text.

#define TW_EACH(i, count) TW_EACH_STEP(i, count, 1)

namespace tw {

// A role's place in a channel's ring: a slot, and the parity of the lap.
template <int Depth>
struct Cursor {
  u32 slot = 0;
  u32 lap = 0;
  TW_DEVICE void advance() {
    if (++slot == Depth) slot = 0, lap ^= 1;
  }
};

// The same value in every lane, in a form that lets ptxas see so.
TW_DEVICE i32 warp_index() { return shuffle_from(thread_index() / 32, 0); }

// A wgmma operand in swizzled shared memory. Adding n to it moves it by 16 * n bytes.
TW_DEVICE u64 matrix_descriptor(u32 address, u32 swizzle_bytes, u32 panel_bytes) {
  const u64 mode = swizzle_bytes == 128 ? 1 : swizzle_bytes == 64 ? 2 : 3;
  return (address & 0x3FFFF) >> 4 | u64(panel_bytes >> 4) << 16 | u64(8 * swizzle_bytes >> 4) << 32 | mode << 62;
}

// Two 16-bit elements as one register.
template <class T>
TW_DEVICE u32 pack(const T* pair) {
  return pair[0].bits | u32(pair[1].bits) << 16;
}

// The value that lane `this ^ lanes` holds.
template <class T>
TW_DEVICE T exchange(T value, int lanes) {
  struct { u32 words[(sizeof(T) + 3) / 4]; } padded{};
  memcpy(&padded, &value, sizeof value);
  TW_EACH(i, int(sizeof padded / 4)) padded.words[i] = shuffle_xor(padded.words[i], lanes);
  memcpy(&value, &padded, sizeof value);
  return value;
}

template <class T>
TW_DEVICE T lesser(T a, T b) { return b < a ? b : a; }
template <class T>
TW_DEVICE T greater(T a, T b) { return a < b ? b : a; }

}  // namespace tw
