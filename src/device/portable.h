// Helpers built on the device primitives. The GPU and the simulator run this same text.

#define TW_EACH(i, count) TW_EACH_STEP(i, count, 1)
#define TW_INLINED __attribute__((always_inline))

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

// A channel's slots in shared memory. Each has a barrier that tells when it is full, and one when it is
// empty.
template <int Depth, int SlotBytes>
struct Ring {
  u32 slots;
  u32 barriers;

  TW_DEVICE u32 slot(const Cursor<Depth>& at) const { return slots + SlotBytes * at.slot; }
  TW_DEVICE u32 full(const Cursor<Depth>& at) const { return barriers + 8 * at.slot; }
  TW_DEVICE u32 empty(const Cursor<Depth>& at) const { return barriers + 8 * Depth + 8 * at.slot; }
  TW_DEVICE void initialize(u32 writers, u32 readers) const {
    TW_EACH(i, Depth)
      barrier_init(barriers + 8 * i, writers), barrier_init(barriers + 8 * (Depth + i), readers);
  }
};

// Hands each later program of a persistent block from the thread that draws it to all of the block's roles.
// In a cluster, the first block draws for all. A block draws until the programs run out, so a launch draws
// once for each of them, which brings its counter back to zero.
// If the launch has a block for each program, a block that `TakesOver` cancels one that has not started.
template <int Slots, int Cluster, bool TakesOver = false>
struct ProgramQueue {
  u32 base;
  Cursor<Slots> at;
  u32 questions = 0;

  TW_DEVICE u32 full(u32 slot) const { return base + 8 * slot; }
  TW_DEVICE u32 empty(u32 slot) const { return base + 8 * (Slots + slot); }
  TW_DEVICE u32 word(u32 slot) const { return base + 16 * Slots + 4 * slot; }
  TW_DEVICE u32 answer() const { return base + 24 * Slots; }
  TW_DEVICE u32 answered() const { return answer() + 16; }

  // `takers` counts each warp, or thread alone, that takes programs in one block.
  TW_DEVICE void initialize(u32 takers) const {
    TW_EACH(i, Slots) barrier_init(full(i), 1), barrier_init(empty(i), takers * Cluster);
    if constexpr (TakesOver) barrier_init(answered(), 1);
  }

  TW_DEVICE void draw(u32 counter, u32 programs) {
    if (block_index(0) % Cluster != 0) return;
    barrier_wait(empty(at.slot), at.lap ^ 1);
    u32 next = block_count(0);
    if (next < programs) {
      next += Cluster * draw_ticket(counter, programs / Cluster - 1);
    } else if constexpr (TakesOver) {
      barrier_arrive_expecting(answered(), 16);
      fence_shared_for_async();
      try_cancel(answer(), answered());
      barrier_wait(answered(), questions++ % 2);
      next = cancelled_block(answer(), next);
    }
    if constexpr (Cluster == 1) {
      store_shared<1>(word(at.slot), &next);
      barrier_arrive(full(at.slot));
    } else {
      TW_EACH(rank, Cluster) send_word(word(at.slot), next + rank, full(at.slot), rank);
    }
  }

  TW_DEVICE u32 peek() const {
    u32 next = 0;
    barrier_wait(full(at.slot), at.lap);
    load_shared<1>(&next, word(at.slot));
    return next;
  }
  TW_DEVICE void pop(bool arrives) {
    if constexpr (Cluster == 1) {
      if (arrives) barrier_arrive(empty(at.slot));
    } else {
      if (arrives) barrier_arrive_in_block(empty(at.slot), 0);
    }
    at.advance();
  }
  TW_DEVICE u32 take_alone() {
    const u32 next = peek();
    pop(true);
    return next;
  }
  // The shuffle shows ptxas that all lanes have the same program.
  TW_DEVICE u32 take(u32 lane) {
    const u32 next = shuffle_from(peek(), 0);
    sync_warp();
    pop(lane == 0);
    return next;
  }

  // The first block must outlive the others' last arrivals on its barriers.
  TW_DEVICE void close() {
    if (Cluster > 1 && block_index(0) % Cluster == 0)
      TW_EACH(i, Slots) barrier_wait(empty(at.slot), at.lap ^ 1), at.advance();
  }
};

// Tensor maps that one thread writes and uses. TMA reads maps only from global memory, and launches may
// overlap, so each block leases a place there. A block that finds all taken waits for another to end.
template <int Maps>
struct OwnMaps {
  static constexpr u32 kPlaces = 512;
  struct alignas(128) Pool {
    TensorMap maps[kPlaces][Maps];
    u32 taken[kPlaces];
  };

  u32 draft;  // 128 bytes of shared memory.
  u32 place =
      (block_index(0) + block_count(0) * (block_index(1) + u32(block_count(1)) * block_index(2))) % kPlaces;
  u32 is_refused = 0;

  TW_DEVICE TensorMap& at(int map) const { return module_memory<Pool>()->maps[place][map]; }
  TW_DEVICE u32* lock() const { return &module_memory<Pool>()->taken[place]; }

  // It is relaxed, so that the first loads need not wait for it. No store passes the branch on its answer.
  TW_DEVICE void ask() {
    is_refused = atomic_rmw<Atomic::Exchange, Order::Relaxed, Scope::Gpu>(lock(), 1U, true);
  }
  // Returns when the block has a place, and no load still reads its maps.
  TW_DEVICE void open() {
    while (is_refused != 0) place = (place + 1) % kPlaces, ask();
    bulk_commit(), bulk_wait_read<0>();
  }
  template <class T>
  TW_DEVICE void write(int map, const TensorMap& pattern, const T* address, u32 columns, u32 rows,
                       u64 pitch) const {
    TW_EACH_STEP(i, 16, 2) {
      const u64 words[2] = {pattern.opaque[i], pattern.opaque[i + 1]};
      store_shared<2>(draft + 8 * i, words);
    }
    prefetch_line(address, true);  // Its page is then known when the first load comes.
    replace_map_address(draft, address);
    replace_map_extent<0>(draft, columns);
    replace_map_extent<1>(draft, rows);
    replace_map_stride(draft, pitch * sizeof(T));
    TW_EACH_STEP(i, 16, 2) {
      u64 words[2] = {};
      load_shared<2>(words, draft + 8 * i);
      store_global<2>(&at(map).opaque[i], words);
    }
  }
  TW_DEVICE void publish() const {
    release_tensor_maps();
    TW_EACH(map, Maps) acquire_tensor_map(at(map));
    bulk_commit(), bulk_wait_read<0>();  // ptxas may otherwise let a load pass the fence.
    TW_EACH(map, Maps) prefetch_tensor_map(at(map));
  }
  // The fence of publish has already completed the stores.
  TW_DEVICE void give_back() {
    open();
    atomic_store<Order::Relaxed, Scope::Gpu>(lock(), 0U, true);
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

// Copies narrow elements a word at a time.
template <class T, int N>
TW_DEVICE void copy_packed(T (&to)[N], const T (&from)[N]) {
  constexpr int kStep = sizeof to < 4 ? N : 4 / sizeof(T);
  // NVRTC 13.0 mixes up the halves if one array of structs is copied straight to another.
  TW_EACH_STEP(i, N, kStep) {
    u32 word = 0;
    memcpy(&word, &from[i], kStep * sizeof(T));
    memcpy(&to[i], &word, kStep * sizeof(T));
  }
}

// load_matrices, into elements of any type.
template <int Count, bool Transposed, class T>
TW_DEVICE void read_matrices(T* elements, u32 row_address) {
  u32 words[Count];
  load_matrices<Count, Transposed>(words, row_address);
  constexpr int kInWord = 4 / sizeof(T);
  memcpy(elements, &words[0], 4);
  if constexpr (Count > 1) memcpy(elements + kInWord, &words[1], 4);
  if constexpr (Count > 2)
    memcpy(elements + 2 * kInWord, &words[2], 4), memcpy(elements + 3 * kInWord, &words[3], 4);
}

template <class T>
TW_DEVICE T read_shared(u32 address) {
  T value{};
  load_shared<1>(&value, address);
  return value;
}

template <class T>
TW_DEVICE void write_shared(u32 address, T value) {
  store_shared<1>(address, &value);
}

// store_matrices, from elements of any type.
template <int Count, bool Transposed, class T>
TW_DEVICE void write_matrices(u32 row_address, const T* values) {
  static_assert(Count == 4);
  u32 words[Count];
  memcpy(words, values, sizeof words);
  store_matrices<Transposed>(row_address, words);
}

template <class T, int N>
struct Several {
  T at[N];
};

// Applies a shuffle to each word of a value.
template <class T, class Shuffle>
TW_DEVICE T shuffle_words(T value, Shuffle shuffle) {
  static_assert(sizeof(T) <= 8);
  u32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
  words[0] = shuffle(words[0]);
  if constexpr (sizeof words > 4) words[1] = shuffle(words[1]);
  memcpy(&value, words, sizeof value);
  return value;
}
// The value that lane `this ^ lanes` holds.
template <class T>
TW_DEVICE T exchange(T value, int lanes) {
  return shuffle_words(value, [=](u32 word) { return shuffle_xor(word, lanes); });
}
// The value that lane `lane % 32` holds.
template <class T>
TW_DEVICE T fetch(T value, int lane) {
  return shuffle_words(value, [=](u32 word) { return shuffle_from(word, lane); });
}

// Swaps the bit `Word` of each word's index with the bit `Lane` of its thread's.
template <int Count, int Word, int Lane>
TW_DEVICE void trade_words(u32* words, u32 thread) {
  const bool is_upper = (thread & Lane) != 0;
  TW_EACH(i, Count) {
    if ((i & Word) != 0) continue;
    const u32 low = words[i], high = words[i | Word], theirs = shuffle_xor(is_upper ? low : high, Lane);
    words[i] = is_upper ? theirs : low;
    words[i | Word] = is_upper ? high : theirs;
  }
}

// An atomic that the GPU has no instruction for. If it is relaxed and changes no bit, it writes nothing.
template <Order O, Scope S, class T, class Update>
TW_DEVICE T atomic_update(T* address, bool live, Update update) {
  Bits<T> seen = atomic_load<Order::Relaxed, S>((Bits<T>*)address, Bits<T>(0), live);
  for (bool done = !live; !done;) {
    const Bits<T> expected = seen, next = bit_cast<Bits<T>>(update(bit_cast<T>(expected)));
    if (O == Order::Relaxed && next == expected) break;
    seen = atomic_cas<O, S>((Bits<T>*)address, expected, next, true);
    done = seen == expected;
  }
  return bit_cast<T>(seen);
}

// If most lanes have their neighbour's address, sums the `value` of all live lanes that share one. The first
// of them gets the sum, and stays live. Matching takes time for each distinct address, so it does not pay
// otherwise.
template <class T, class Add>
TW_DEVICE void combine_lanes(const void* address, T& value, bool& live, Add add) {
  constexpr u32 none = 32;
  const u32 lane = thread_index() % 32, low = u32(u64(address));
  if (reduce_lanes<Atomic::Add, u32>(low != shuffle_from(low, (lane + 31) % 32)) > 12) return;
  const u32 peers = matching_lanes(live ? u64(address) : 0);
  // Each step doubles the number of peers that a lane has summed.
  u32 next = lane + 1 + trailing_zeros(peers >> lane >> 1 | 1U << (31 - lane));
  while (reduce_lanes<Atomic::Min, u32>(next) != none) {
    const T theirs = fetch(value, next % 32);
    const u32 after = shuffle_from(next, next % 32);
    if (next != none) value = add(value, theirs), next = after;
  }
  live = live && trailing_zeros(peers) == lane;
}

// Arithmetic on two f16 or bf16 at once, rounded as on one.
template <char Sign, class T>
TW_DEVICE void compute_pair(T* pair, T x0, T x1, T y0, T y1) {
  constexpr u32 ones = same_type<T, f16> ? 0x3C003C00 : 0x3F803F80, signs = 0x80008000;
  const u32 x = x0.bits | u32(x1.bits) << 16, y = y0.bits | u32(y1.bits) << 16;
  const u32 word =
      Sign == '*' ? fma_halves<T>(x, y, signs) : fma_halves<T>(y, Sign == '+' ? ones : ones | signs, x);
  memcpy(pair, &word, sizeof word);
}

template <char Sign, class T>
TW_DEVICE T compute_one(T x, T y) {
  constexpr u16 one = same_type<T, f16> ? 0x3C00 : 0x3F80, sign = 0x8000;
  return T{Sign == '*' ? fma_half<T>(x.bits, y.bits, sign)
                       : fma_half<T>(y.bits, Sign == '+' ? one : one | sign, x.bits)};
}

// Two bytes as f16, or two signed bytes as bf16, which is exact. A byte becomes the last bits of a float
// whose last place is 1. bf16 has room for only seven, so its sign bit takes a float of its own.
template <bool Signed, class T>
TW_DEVICE void bytes_to_pair(T* pair, u8 first, u8 second) {
  const u8 both[2] = {first, second};
  u16 half;
  memcpy(&half, both, sizeof half);  // NVRTC then sees that they came in one register.
  const u32 bytes = spread_bytes(half);
  u32 word;
  if constexpr (same_type<T, f16>)
    word = fma_halves<T>(bytes ^ (Signed ? 0x64806480 : 0x64006400), 0x3C003C00,
                         Signed ? 0xE480E480 : 0xE400E400);
  else
    word = fma_halves<T>(and_xor(bytes, 0x007F007F, 0x43004300), 0x3F803F80,
                         and_xor(bytes, 0x00800080, 0xC300C300));
  memcpy(pair, &word, sizeof word);
}

// Two results of the op `unpack`. A field stays where it is in its byte, under an exponent that makes its
// last place 1. bf16 has too few bits for that, so there it is shifted down, and an eighth bit is added
// apart.
template <int Width, bool Signed, bool SameShift, class T>
TW_DEVICE void unpack_pair(T* pair, u32 x, u32 y, u32 x_shift, u32 y_shift, T x_zero, T y_zero) {
  constexpr bool is_f16 = same_type<T, f16>;
  constexpr u32 ones = is_f16 ? 0x3C003C00 : 0x3F803F80, minus_ones = ones | 0x80008000;
  constexpr u32 field = (1 << Width) - 1, sign = Signed ? 1 << (Width - 1) : 0;
  const u32 x_place = x_shift & (8 - Width), y_place = y_shift & (8 - Width);
  const u32 zeros = x_zero.bits | u32(y_zero.bits) << 16;
  if constexpr (!is_f16 && !SameShift) x >>= x_place, y >>= y_place;
  u32 bytes = pick_bytes(x, x_shift >> 3 & 3, y, y_shift >> 3 & 3);
  if constexpr (!is_f16 && SameShift) bytes >>= x_place;

  const u32 units = is_f16 ? 1 << x_place | 0x10000 << y_place : 0x10001;
  const u32 bias = (is_f16 ? 0x64006400 - (x_place << 10 | y_place << 26) : 0x43004300) | sign * units;
  u32 word;
  if constexpr (!is_f16 && Width == 8) {
    constexpr u32 taken = Signed ? 0 : 0x43004300;
    word = fma_halves<T>(and_xor(bytes, 0x007F007F, 0x43004300), ones,
                         and_xor(bytes, 0x00800080, Signed ? 0xC300C300 : 0xC380C380));
    if (zeros != taken) word = fma_halves<T>(fma_halves<T>(taken, minus_ones, zeros), minus_ones, word);
  } else if constexpr (!is_f16 && Signed) {
    word = fma_halves<T>(bias, minus_ones, and_xor(bytes, field * units, bias));
    if (zeros != 0) word = fma_halves<T>(zeros, minus_ones, word);
  } else {
    word = fma_halves<T>(fma_halves<T>(zeros, ones, bias), minus_ones, and_xor(bytes, field * units, bias));
  }
  memcpy(pair, &word, sizeof word);
}
template <int Width, bool Signed, class T>
TW_DEVICE T unpack_one(u32 x, u32 shift, T zero) {
  T pair[2];
  unpack_pair<Width, Signed, true>(pair, x, x, shift, shift, zero, zero);
  return pair[0];
}

// The bits, moved into place, are those of the value over 256.
TW_DEVICE f16 e4m3_to_f16_by_hand(f8e4m3 x) {
  const u32 magnitude = x.bits & 0x7F;
  if (magnitude == 0x7F) return f16{0x7FFF};
  return narrow<f16>(256 * widen(f16{u16((x.bits & 0x80) << 8 | magnitude << 7)}));
}
template <class T>
TW_DEVICE T f32_to_fp8_by_hand(f32 x) {
  constexpr bool is_e4m3 = same_type<T, f8e4m3>;
  constexpr u32 dropped = is_e4m3 ? 20 : 21, rebias = (is_e4m3 ? 120 : 112) << 23;
  const f32 size = min(abs(x), is_e4m3 ? 448.F : 57344.F);
  const u32 bits = bit_cast<u32>(size);
  const u32 normal = (bits - rebias + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
  // The last place of this sum is that of a subnormal.
  const u32 subnormal = bit_cast<u32>(size + (is_e4m3 ? 0x1p14F : 0x1p7F)) & 0xFF;
  return T{
      u8(x != x ? 0x7F : (bit_cast<u32>(x) >> 31 << 7) | (bits < rebias + (1 << 23) ? subnormal : normal))};
}

// Truncates, and sets the last bit if that lost anything, so that narrowing the result rounds only once.
TW_DEVICE f32 round_to_odd(f64 x) {
  const f32 truncated = f64_toward_zero(x);
  return bit_cast<f32>(bit_cast<u32>(truncated) | u32(truncated != x));
}

// The same idea for an integer of 32 or 64 bits. Where f32 would round, its low bits become one sticky bit.
template <class T>
TW_DEVICE bf16 integer_to_bf16(T x) {
  Bits<T> size = x < 0 ? -Bits<T>(x) : x;
  TW_EACH(step, sizeof(T) == 4 ? 1 : 4) {
    const int dropped = 10 * (step + 1);
    const Bits<T> low = (Bits<T>(1) << dropped) - 1;
    if (size >> (dropped + 14) != 0 && (size & low) != 0) size = (size & ~low) | (low + 1);
  }
  return narrow<bf16>(x < 0 ? -f32(size) : f32(size));
}

// Divisions that give any value where C++'s are undefined. A divisor that a tile shares stays shared.
template <class T>
TW_DEVICE T any_quotient(T a, T b) {
  const bool negates = b < 0 && b == T(-1);
  return negates ? T(-Bits<T>(a)) : quotient(a, b == 0 || negates ? T(1) : b);
}
template <class T>
TW_DEVICE T any_remainder(T a, T b) {
  return remainder(a, b == 0 || (b < 0 && b == T(-1)) ? T(1) : b);
}

// Shifts by any distance, as PTX's.
template <class T>
TW_DEVICE T shift_left(T x, Bits<T> distance) {
  return distance < 8 * sizeof(T) ? x << distance : 0;
}
template <class T>
TW_DEVICE T shift_right(T x, Bits<T> distance) {
  constexpr Bits<T> last = 8 * sizeof(T) - 1;
  if constexpr (T(-1) < 0) return x >> (distance < last ? distance : last);
  return distance <= last ? x >> distance : 0;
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
