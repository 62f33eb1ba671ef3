// gemm.cu: C[M,N] = A[M,K] @ B[K,N] in bf16, by hand. N and K are positive multiples of 8.
//
// One block an SM loops over 128x256 tiles. Its warpgroup 0 fills a ring of stages by TMA, and
// warpgroups 1 and 2 multiply 64 rows each. Blocks pair up on adjacent tile rows, and each loads
// half of B for both. A finished tile waits in registers, and is stored under the next one.
// It follows hopper.cuh.

constexpr int BM = 128, BN = 256, BK = 64, STAGES = 4, CLUSTER = 2;
constexpr int GROUP_M = 16;      // tile order: down this many tile rows, then across
constexpr int STORE_SLOTS = 2;   // 16x64 staging buffers a warp
constexpr int PIECES = BN / 64;  // 16x64 output pieces a warp

constexpr int A_BYTES = BM * ROW_BYTES, B_BYTES = BN * ROW_BYTES, STAGE_BYTES = A_BYTES + B_BYTES;
constexpr int PANEL_BYTES = BK * ROW_BYTES;  // a tile of B is BN/64 panels of [64 k][64 n]
constexpr int SLOT_BYTES = 16 * ROW_BYTES;
constexpr int SLOTS_AT = STAGES * STAGE_BYTES;
constexpr int BARRIERS_AT = SLOTS_AT + 8 * STORE_SLOTS * SLOT_BYTES;
extern "C" __device__ const u32 shared_bytes = BARRIERS_AT + 16 * STAGES;  // for the host

DEVICE void barrier_arrive_in_block(u32 bar, u32 rank) {
  asm volatile(
      "{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1;"
      "  mbarrier.arrive.shared::cluster.b64 _, [a]; }" ::"r"(bar),
      "r"(rank)
      : "memory");
}
// It lands at the same offset, and signals the same barrier, in each block of the cluster.
DEVICE void tma_multicast(u32 to, const TensorMap& map, int column, int row, u32 bar) {
  asm volatile(TMA_LOAD ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to), "l"(&map),
               "r"(column), "r"(row), "r"(bar), "h"((unsigned short)((1 << CLUSTER) - 1))
               : "memory");
}
DEVICE void tma_prefetch(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}
DEVICE u32 pack_bf16(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Bits 0-13: address / 16. Bits 16-29: bytes between 64-wide panels / 16 (MN-major only).
// Bits 32-45: bytes between groups of 8 rows / 16. Bits 62-63: 1 = 128B swizzle.
DEVICE u64 matrix_descriptor(u32 address, u32 panel_bytes) {
  return (address & 0x3FFFF) >> 4 | u64(panel_bytes >> 4) << 16 | u64(8 * ROW_BYTES >> 4) << 32 | 1ull << 62;
}

// d[64 x 256] = a[64 x 16] @ b[16 x 256] + (accumulate ? d : 0)
DEVICE void wgmma(float (&d)[BN / 2], u64 a, u64 b, bool accumulate) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %130, 0; " WGMMA(256) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8)
                   TEN(9) TEN(10)
                       TEN(11) "%120,%121,%122,%123,%124,%125,%126,%127}, %128, %129, p, 1, 1, 0, 1; }"
               : D32(0), D32(32), D32(64), D32(96)
               : "l"(a), "l"(b), "r"(u32(accumulate)));
}

struct Problem {
  int m, n, k;
};
struct Tile {
  int m, n;
};  // first row and column

// Rounded up to whole clusters: a block past the last row loads zeros and its stores are clipped.
DEVICE u32 tile_rows(const Problem& p) { return (p.m + BM * CLUSTER - 1u) / (BM * CLUSTER) * CLUSTER; }
DEVICE u32 tile_cols(const Problem& p) { return (p.n + BN - 1u) / BN; }
DEVICE Tile tile_at(const Problem& p, u32 id) {
  const u32 per_group = GROUP_M * tile_cols(p), first = id / per_group * GROUP_M;
  const u32 rows = min(tile_rows(p) - first, u32(GROUP_M)), within = id % per_group;
  return {int(first + within % rows) * BM, int(within / rows) * BN};
}

// One role's position in the ring. full: the stage has landed. empty: every reader has left it.
struct Ring {
  u32 smem, stage = 0, lap = 0;  // only lap's parity is kept
  DEVICE u32 a() const { return smem + stage * STAGE_BYTES; }
  DEVICE u32 b() const { return a() + A_BYTES; }
  DEVICE u32 full() const { return smem + BARRIERS_AT + 8 * stage; }
  DEVICE u32 empty() const { return full() + 8 * STAGES; }
  DEVICE void advance() {
    if (++stage == STAGES) stage = 0, lap ^= 1;
  }
};

DEVICE void produce(const Problem& p, const TensorMap& map_a, const TensorMap& map_b, u32 smem) {
  constexpr int SHARE = BN / CLUSTER;
  Ring ring{smem};
  for (u32 id = blockIdx.x; id < tile_rows(p) * tile_cols(p); id += gridDim.x) {
    const Tile tile = tile_at(p, id);
    NO_UNROLL for (int k = 0; k < p.k; k += BK, ring.advance()) {
      barrier_wait(ring.empty(), ring.lap ^ 1);
      barrier_arrive_expecting(ring.full(), STAGE_BYTES);  // the peer's half included
      tma_load(ring.a(), map_a, k, tile.m, ring.full());
      UNROLL for (int i = 0; i < SHARE; i += 64) {
        const int offset = blockIdx.x % CLUSTER * SHARE + i;
        tma_multicast(ring.b() + offset * ROW_BYTES, map_b, tile.n + offset, k, ring.full());
      }
    }
  }
  // Stay until the ring drains: the peer still arrives on these barriers.
  for (int i = 0; i < STAGES; ++i, ring.advance()) barrier_wait(ring.empty(), ring.lap ^ 1);
}

// A warp's share of a finished tile. Warp w of a warpgroup owns rows 16w..16w+15; accumulator i
// of a lane is row lane/4 + 8*(i/2%2), column 8*(i/4) + 2*(lane%4) + i%2.
struct Output {
  u32 slots;              // this warp's staging buffers
  Tile at{-1, 0};         // this warp's first row and column; m < 0 before the first tile
  u32 pairs[PIECES][16];  // accumulators 2j and 2j+1 as bf16

  // Each warp stages and stores its own rows, so no barrier spans warps.
  DEVICE void store(int piece, const TensorMap& map_c) const {
    const int lane = threadIdx.x % 32;
    const u32 slot = slots + piece % STORE_SLOTS * SLOT_BYTES;
    if (elect_one()) tma_store_wait<STORE_SLOTS - 1>();
    __syncwarp();
    UNROLL for (int j = 0; j < 4; ++j)  // 16x16 at a time; a lane addresses row lane%16, chunk lane/16
        store_matrix_x4(slot + lane % 16 * ROW_BYTES + ((2 * j + lane / 16) ^ lane % 8) * 16,
                        &pairs[piece][4 * j]);
    proxy_fence();
    __syncwarp();
    if (elect_one()) tma_store(map_c, at.n + piece * 64, at.m, slot), tma_store_commit();
  }
};

DEVICE void multiply_stage(float (&acc)[BN / 2], u32 a_tile, u32 b_tile, bool accumulate) {
  // 16 values of k further on is 32 bytes along a row of A, and 16 rows down in B.
  constexpr int A_STEP = 32, B_STEP = 16 * ROW_BYTES;
  const u64 a = matrix_descriptor(a_tile, 0), b = matrix_descriptor(b_tile, PANEL_BYTES);
  wgmma_fence();
  UNROLL for (int i = 0; i < BK / 16; ++i)
      wgmma(acc, a + i * A_STEP / 16, b + i * B_STEP / 16, accumulate || i > 0);
  wgmma_commit();
}

DEVICE void release_stage(u32 empty) {  // one arrival a warp in each block that writes this stage
  const u32 lane = threadIdx.x % 32;
  if (lane < CLUSTER) barrier_arrive_in_block(empty, lane);
}

DEVICE void consume(const Problem& p, const TensorMap& map_c, u32 smem, int warp) {  // warp: 0..7
  const int first_row = warp / 4 * (BM / 2), steps = (p.k + BK - 1) / BK;
  Ring ring{smem};
  Output out{smem + SLOTS_AT + warp * STORE_SLOTS * SLOT_BYTES};
  float acc[BN / 2];
  for (u32 id = blockIdx.x; id < tile_rows(p) * tile_cols(p); id += gridDim.x) {
    const Tile tile = tile_at(p, id);
    u32 previous_empty = 0;
    NO_UNROLL for (int step = 0; step < steps; ++step, ring.advance()) {
      barrier_wait(ring.full(), ring.lap);
      multiply_stage(acc, ring.a() + first_row * ROW_BYTES, ring.b(), step > 0);
      wgmma_wait<1>();
      if (step > 0) release_stage(previous_empty);
      previous_empty = ring.empty();
      if (step < PIECES && out.at.m >= 0) {  // one piece of the last tile a step
        UNROLL for (int piece = 0; piece < PIECES; ++piece) if (step == min(piece, steps - 1))
            out.store(piece, map_c);
      }
    }
    wgmma_wait<0>();
    release_stage(previous_empty);

    out.at = {tile.m + first_row + warp % 4 * 16, tile.n};
    UNROLL for (int i = 0; i < BN / 2; i += 2) {
      asm volatile("" : "+f"(acc[i]), "+f"(acc[i + 1]));  // pins these reads below the wait
      out.pairs[i / 32][i % 32 / 2] = pack_bf16(acc[i], acc[i + 1]);
    }
  }
  if (out.at.m >= 0) {
    UNROLL for (int piece = 0; piece < PIECES; ++piece) out.store(piece, map_c);
  }
  if (elect_one()) tma_store_wait<0>();  // shared memory must outlive the stores
}

// Boxes, as {contiguous, rows}: A {64, BM}, B {64, 64}, C {64, 16}.
extern "C" __global__ void __launch_bounds__(384, 1) __cluster_dims__(CLUSTER, 1, 1)
    gemm(const __grid_constant__ TensorMap map_a, const __grid_constant__ TensorMap map_b,
         const __grid_constant__ TensorMap map_c, const Problem p) {
  extern __shared__ __align__(1024) char shared[];
  const u32 smem = __cvta_generic_to_shared(shared);
  const int warp = warp_uniform(threadIdx.x / 32);
  if (warp == 0 && elect_one()) {
    tma_prefetch(map_a), tma_prefetch(map_b), tma_prefetch(map_c);
    Ring ring{smem};
    for (int i = 0; i < STAGES; ++i, ring.advance()) {
      barrier_init(ring.full(), 1);
      barrier_init(ring.empty(), 8 * CLUSTER);
    }
    PTX("fence.mbarrier_init.release.cluster;");
  }
  __syncthreads();
  PTX("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;");

  if (warp < 4) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp == 0 && elect_one()) produce(p, map_a, map_b, smem);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    consume(p, map_c, smem, warp - 4);
  }
}
