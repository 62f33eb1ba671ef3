// Helpers built on the primitives of tensor memory. The GPU and the simulator run this same text.

namespace tw {

// An operand of tensor_mma in swizzled shared memory: wgmma's descriptor, with a version in bit 46.
TW_DEVICE u64 tensor_descriptor(u32 address, u32 swizzle_bytes, u32 panel_bytes) {
  return matrix_descriptor(address, swizzle_bytes, panel_bytes) | u64(1) << 46;
}

template <class T>
constexpr u32 kTypeCode = same_type<T, f32>                            ? 2
                          : same_type<T, bf16> || same_type<T, f8e5m2> ? 1
                                                                       : 0;

// Describes a product with f32 accumulators. A transposed operand is dense along M or N.
template <int M, int N, class A, class B, bool TransposeA, bool TransposeB>
constexpr u32 product_descriptor = 1 << 4 | kTypeCode<A> << 7 | kTypeCode<B> << 10 | TransposeA << 15 |
                                   TransposeB << 16 | N / 8 << 17 | M / 16 << 24;

// Describes a product of 128 rows with scales. An operand of u8 is packed e2m1, and a scale of u8 is e8m0.
template <class T>
constexpr u32 kScaledTypeCode = same_type<T, f8e4m3> ? 0 : 1;
template <int N, class A, class B, class Scale>
constexpr u32 scaled_descriptor = kScaledTypeCode<A> << 7 | kScaledTypeCode<B> << 10 | N / 8 << 17 |
                                  same_type<Scale, u8> << 23 | 128 / 16 << 24;
// Adds where in their columns the scales of both operands begin.
TW_DEVICE u32 with_first_scale(u32 form, u32 byte) { return form | byte << 4 | byte << 29; }

// How all threads learn that the dots which one of them has issued are done. Each dot is committed to the
// next of a ring of mbarriers.
template <int Slots>
struct Commits {
  u32 barriers;
  u32 issued = 0;
  u32 finished = 0;

  TW_DEVICE void initialize() const {
    TW_EACH(i, Slots) barrier_init(barriers + 8 * i, 1);
    fence_barrier_init();
  }
  TW_DEVICE void commit() const { tensor_commit(barriers + 8 * (issued % Slots)); }

  // Waits for all but the last `Pending` dots.
  template <int Pending>
  TW_DEVICE void wait() {
    TW_ROLLED for (; issued - finished > Pending; ++finished)
        barrier_wait(barriers + 8 * (finished % Slots), finished / Slots % 2);
    tensor_fence_after();
  }
};

}  // namespace tw
