// Device primitives: Blackwell's tensor cores, and the tensor memory that holds their accumulators.
//
// It has 128 lanes of 512 columns of 32 bits, and an address is `lane << 16 | column`. Warp w of the block
// reaches only the 32 lanes from 32 * (w % 4).

namespace tw {

// A whole warp calls these two. The first writes the address to shared memory, and is the block's only one.
// With two `Blocks`, the same warp of the other block in the pair makes the same call.
template <int Columns, int Blocks = 1>
TW_DEVICE void tensor_allocate(u32 result) {
  asm volatile(
      "tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;"
      " tcgen05.relinquish_alloc_permit.cta_group::%2.sync.aligned;" ::"r"(result),
      "n"(Columns), "n"(Blocks)
      : "memory");
}
template <int Columns, int Blocks = 1>
TW_DEVICE void tensor_free(u32 address) {
  asm volatile("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" ::"r"(address), "n"(Columns),
               "n"(Blocks)
               : "memory");
}

// These two go around any barrier that hands tensor memory to another thread.
TW_DEVICE void tensor_fence_before() { asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory"); }
TW_DEVICE void tensor_fence_after() { asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory"); }

// ---- A warp moves 16 lanes. Each of its threads has `Count` registers of them, in the array `d`. ----

#define TW_TENSOR_LOAD(count, repeats)                                                                  \
  if constexpr (Count == (count))                                                                       \
  asm volatile("tcgen05.ld.sync.aligned.16x256b.x" #repeats ".b32 {" TW_LIST##count "}, [%" #count "];" \
               : TW_BIND##count("=f", 0)                                                                \
               : "r"(address)                                                                           \
               : "memory")
#define TW_TENSOR_STORE(kind, count, shape)                                                 \
  if constexpr (Count == (count))                                                           \
  asm volatile("tcgen05.st.sync.aligned." shape ".b32 [%" #count "], {" TW_LIST##count "};" \
               :                                                                            \
               : TW_BIND##count(kind, 0), "r"(address)                                      \
               : "memory")

// Accumulators, in the order of wgmma's. Count is 8, 16 or 32, for twice as many columns.
template <int Count>
TW_DEVICE void tensor_load(f32* d, u32 address) {
  TW_TENSOR_LOAD(8, 2);
  TW_TENSOR_LOAD(16, 4);
  TW_TENSOR_LOAD(32, 8);
}
template <int Count>
TW_DEVICE void tensor_store(u32 address, const f32* d) {
  TW_TENSOR_STORE("f", 8, "16x256b.x2");
  TW_TENSOR_STORE("f", 16, "16x256b.x4");
  TW_TENSOR_STORE("f", 32, "16x256b.x8");
}
// The first operand of products, in the order of mma's. Count is 4, 8 or 16, for twice as many columns.
template <int Count>
TW_DEVICE void tensor_store_operand(u32 address, const u32* d) {
  TW_TENSOR_STORE("r", 4, "16x128b.x2");
  TW_TENSOR_STORE("r", 8, "16x128b.x4");
  TW_TENSOR_STORE("r", 16, "16x128b.x8");
}
// One word for each of the warp's 32 lanes.
TW_DEVICE void tensor_store_column(u32 address, u32 word) {
  asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};" ::"r"(address), "r"(word) : "memory");
}
TW_DEVICE void tensor_wait_for_loads() { asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory"); }
TW_DEVICE void tensor_wait_for_stores() { asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory"); }

// ---- Products, which one thread starts. K is 32 bytes deep, and `form` is a product_descriptor. ----

// clang-format off
template <int Bytes> constexpr char kTensorKind[] = "f16";
template <> constexpr char kTensorKind<1>[] = "f8f6f4";
template <> constexpr char kTensorKind<4>[] = "tf32";
template <int Scales> constexpr char kScaledKind[] = "mxf8f6f4.block_scale.scale_vec::1X";
template <> constexpr char kScaledKind<2>[] = "mxf4.block_scale.scale_vec::2X";
template <> constexpr char kScaledKind<4>[] = "mxf4nvf4.block_scale.scale_vec::4X";
// clang-format on

#define TW_TENSOR_MMA(blocks, a_text, a_operand)                                               \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; tcgen05.mma.cta_group::" #blocks         \
               ".kind::%5 [%0], " a_text ", %2, %3, p; }" ::"r"(d),                            \
               a_operand, "l"(b), "r"(form), "r"(u32(accumulate)), "C"(kTensorKind<sizeof(T)>) \
               : "memory")

// d = a @ b + (accumulate ? d : 0), where a and b are tensor_descriptors.
template <class T>
TW_DEVICE void tensor_mma(u32 d, u64 a, u64 b, u32 form, bool accumulate) {
  TW_TENSOR_MMA(1, "%1", "l"(a));
}
// The same for both blocks of a pair. Each has its own rows of a and d, and half of the columns of b.
template <class T>
TW_DEVICE void tensor_mma_in_pair(u32 d, u64 a, u64 b, u32 form, bool accumulate) {
  TW_TENSOR_MMA(2, "%1", "l"(a));
}
// As tensor_mma, with a in tensor memory.
template <class T>
TW_DEVICE void tensor_mma_from_tensor_memory(u32 d, u32 a, u64 b, u32 form, bool accumulate) {
  TW_TENSOR_MMA(1, "[%1]", "r"(a));
}
// As tensor_mma, with that many scales in tensor memory for each row of a and each column of b.
template <int Scales>
TW_DEVICE void tensor_mma_scaled(u32 d, u64 a, u64 b, u32 form, u32 a_scales, u32 b_scales, bool accumulate) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %6, 0; tcgen05.mma.cta_group::1.kind::%7 [%0], %1, %2, %3, [%4], [%5], "
      "p; }" ::"r"(d),
      "l"(a), "l"(b), "r"(form), "r"(a_scales), "r"(b_scales), "r"(u32(accumulate)), "C"(kScaledKind<Scales>)
      : "memory");
}
// Arrives on the mbarrier once all of this thread's earlier products have finished.
TW_DEVICE void tensor_commit(u32 barrier) {
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(barrier)
               : "memory");
}
// The same, in both blocks of a pair.
TW_DEVICE void tensor_commit_to_pair(u32 barrier) {
  asm volatile(
      "tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;" ::
          "r"(barrier),
      "h"(u16(3))
      : "memory");
}

}  // namespace tw
