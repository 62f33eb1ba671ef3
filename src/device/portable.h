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
  return (address & 0x3FFFF) >> 4 | u64(panel_bytes >> 4) << 16 | u64(8 * swizzle_bytes >> 4) << 32 |
         mode << 62;
}

// Two 16-bit elements as one register.
template <class T>
TW_DEVICE u32 pack(const T* pair) {
  u32 word;
  memcpy(&word, pair, sizeof word);
  return word;
}

template <class T>
TW_DEVICE T read_shared(u32 address) {
  T value{};
  load_shared<1>(&value, address, true);
  return value;
}

// The value that lane `this ^ lanes` holds.
template <class T>
TW_DEVICE T exchange(T value, int lanes) {
  struct {
    u32 words[(sizeof(T) + 3) / 4];
  } padded{};
  memcpy(&padded, &value, sizeof value);
  TW_EACH(i, int(sizeof padded / 4)) padded.words[i] = shuffle_xor(padded.words[i], lanes);
  memcpy(&value, &padded, sizeof value);
  return value;
}

// Truncates, and sets the last bit if that lost anything, so that narrowing the result rounds only once.
TW_DEVICE f32 round_to_odd(f64 x) {
  const f32 truncated = f64_toward_zero(x);
  return bit_cast<f32>(bit_cast<u32>(truncated) | u32(truncated != x));
}

template <class T>
TW_DEVICE T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
TW_DEVICE T greater(T a, T b) {
  return a < b ? b : a;
}

}  // namespace tw
