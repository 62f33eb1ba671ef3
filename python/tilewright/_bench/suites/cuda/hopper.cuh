// hopper.cuh: the PTX that both hand-written kernels use. For NVRTC and sm_90a, with no headers.
// They use nothing of src/device, so that they stay a rival of the compiler and not a part of it.

#define DEVICE __device__ __forceinline__
#define PTX(text) asm volatile(text ::: "memory")
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

using u32 = unsigned;
using u64 = unsigned long long;
struct alignas(64) TensorMap { u64 opaque[16]; };

// Every shared-memory tile is a stack of 128-byte rows (64 bf16), 1024-byte aligned, in which
// 16-byte chunk c of row r sits at chunk c ^ (r % 8): TMA's and wgmma's "128B swizzle".
constexpr int ROW_BYTES = 128;

DEVICE bool elect_one() {  // the same lane on every call
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}
DEVICE int warp_uniform(int value) { return __shfl_sync(~0u, value, 0); }

DEVICE void barrier_init(u32 bar, u32 count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(bar), "r"(count) : "memory");
}
DEVICE void barrier_arrive_expecting(u32 bar, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(bar), "r"(bytes) : "memory");
}
// Waits for the phase of this parity to complete. On a fresh barrier, parity 1 passes at once.
DEVICE void barrier_wait(u32 bar, u32 parity) {
  u32 done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                 "  selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(bar), "r"(parity) : "memory");
  } while (!done);
}

// Coordinates are in elements, contiguous dimension first.
#define TMA_LOAD "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
DEVICE void tma_load(u32 to, const TensorMap& map, int column, int row, u32 bar) {
  asm volatile(TMA_LOAD " [%0], [%1, {%2, %3}], [%4];"
               ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(bar) : "memory");
}
DEVICE void tma_store(const TensorMap& map, int column, int row, u32 from) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
               ::"l"(&map), "r"(column), "r"(row), "r"(from) : "memory");
}
DEVICE void tma_store_commit() { PTX("cp.async.bulk.commit_group;"); }
template <int PENDING>
DEVICE void tma_store_wait() {  // until all but PENDING of this thread's groups have read their source
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}
// Orders this thread's ordinary shared-memory reads and writes before later TMA accesses.
DEVICE void proxy_fence() { PTX("fence.proxy.async.shared::cta;"); }

DEVICE void store_matrix_x4(u32 to, const u32* r) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               ::"r"(to), "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]) : "memory");
}

DEVICE void wgmma_fence() { PTX("wgmma.fence.sync.aligned;"); }
DEVICE void wgmma_commit() { PTX("wgmma.commit_group.sync.aligned;"); }
template <int PENDING>
DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Pieces of wgmma's operand lists, for an accumulator named d.
#define TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define D4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define D16(i) D4(i), D4(i + 4), D4(i + 8), D4(i + 12)
#define D32(i) D16(i), D16(i + 16)
#define WGMMA(n) "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {" TEN() TEN(1) TEN(2)
