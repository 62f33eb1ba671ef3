// A whole warp-specialized matrix product, first as it should be and then with one mistake at a time.

#include "harness.h"
#include "support/minifloat.h"

namespace tilewright::sim {
namespace {

#define MISTAKES                                                                                          \
  None, NoFullWait, NoEmptyWait, EarlyRelease, NoFinalWait, NoStoreWait, NoStoreFence, NoCopyFence,       \
      NoLastStoreWait, NoDrain, TooManyArrivals, TooFewArrivals, TooManyBytes, TooFewBytes, WrongSwizzle, \
      WrongPanelStride, NoWgmmaFence, NoInitFence, TooManyRegisters
#define TEXT_OF(...) #__VA_ARGS__
#define EXPANDED_TEXT_OF(...) TEXT_OF(__VA_ARGS__)
enum Mistake { MISTAKES };

constexpr const char* kMatmul = "enum Mistake {" EXPANDED_TEXT_OF(MISTAKES) "};" R"(
constexpr int STAGES = 3, A_BYTES = 128 * 128, STAGE_BYTES = A_BYTES + BN * 128;
constexpr int SLOTS_AT = STAGES * STAGE_BYTES, BARRIERS_AT = SLOTS_AT + 8 * 2048;

TW_KERNEL(384, 1) void TW_CLUSTER(CLUSTER) kernel(bf16* a, i32 M, i32 N, i32 K, i32 mistake, bf16*, bf16*, TW_GRID_CONSTANT TensorMap map_a,
    TW_GRID_CONSTANT TensorMap map_b, TW_GRID_CONSTANT TensorMap map_c, i32 tiles, i32, i32, u32) {
  const u32 smem = shared_base(), full = smem + BARRIERS_AT, empty = full + 8 * STAGES;
  const i32 warp = warp_index(), lane = thread_index() % 32, rank = block_index(0) % CLUSTER;
  const i32 tile_rows = tiles / ((N + BN - 1) / BN);
  if (warp == 0 && elect_one()) {
    TW_EACH(i, STAGES) {
      barrier_init(full + 8 * i, COPY_A ? 129 : 1);
      barrier_init(empty + 8 * i, 8 * CLUSTER + (mistake == TooManyArrivals) - 4 * (mistake == TooFewArrivals));
    }
    if (mistake != NoInitFence) fence_barrier_init();
  }
  sync_threads<0, 384>();
  if (CLUSTER > 1) sync_cluster();

  Cursor<STAGES> at;
  if (warp < 4) {
    shrink_registers<40>();
    const bool elected = warp == 0 && elect_one();
    if (!COPY_A && !elected) return;
    for (i32 tile = block_index(0); tile < tiles; tile += block_count(0)) {
      const i32 m = tile % tile_rows * 128, n = tile / tile_rows * BN;
      for (i32 k = 0; k < K; k += 64, at.advance()) {
        const u32 stage = smem + at.slot * STAGE_BYTES, landed = full + 8 * at.slot;
        if (mistake != NoEmptyWait) barrier_wait(empty + 8 * at.slot, at.lap ^ 1);
        if (elected) {
          barrier_arrive_expecting(landed, STAGE_BYTES - COPY_A * A_BYTES + 8192 * ((mistake == TooManyBytes) - (mistake == TooFewBytes)));
          if (!COPY_A) bulk_load<2>(stage, map_a, {k, m}, landed);
          for (i32 panel = rank; panel < BN / 64; panel += CLUSTER)
            bulk_load_multicast<2>(stage + A_BYTES + panel * 8192, map_b, {n + 64 * panel, k}, landed, (1 << CLUSTER) - 1);
        }
        if (!COPY_A) continue;
        for (i32 row = thread_index() / 8, chunk = lane % 8; row < 128; row += 16)
          copy_async<16>(stage + row * 128 + (chunk ^ row % 8) * 16, a + (m + row) * K + k + 8 * chunk, m + row < M && k + 8 * chunk < K);
        barrier_arrive_after_copies(landed);
      }
    }
    if (mistake != NoDrain) TW_EACH(i, STAGES) barrier_wait(empty + 8 * at.slot, at.lap ^ 1), at.advance();
    return;
  }

  if (mistake == TooManyRegisters) grow_registers<240>(); else grow_registers<232>();
  const auto release = [&](u32 slot) { if (lane < CLUSTER) barrier_arrive_in_block(empty + 8 * slot, lane); };
  for (i32 tile = block_index(0); tile < tiles; tile += block_count(0)) {
    f32 acc[BN / 2];
    u32 previous = 0;
    for (i32 k = 0; k < K; k += 64, previous = at.slot, at.advance()) {
      const u32 stage = smem + at.slot * STAGE_BYTES;
      if (mistake != NoFullWait || k == 0) barrier_wait(full + 8 * at.slot, at.lap);
      if (COPY_A && mistake != NoCopyFence) fence_shared_for_async();
      const u64 da = matrix_descriptor(stage + (warp / 4 - 1) * 8192, mistake == WrongSwizzle ? 64 : 128, 0);
      const u64 db = matrix_descriptor(stage + A_BYTES, 128, mistake == WrongPanelStride ? 200000 : 8192);
      if (mistake != NoWgmmaFence) wgmma_fence();
      TW_EACH(i, 4) wgmma<BN, bf16, false, true>(acc, da + 2 * i, db + 128 * i, k + i > 0);
      wgmma_commit();
      if (k > 0 && mistake == EarlyRelease) release(previous);
      wgmma_wait<1>();
      if (k > 0 && mistake != EarlyRelease) release(previous);
    }
    if (mistake != NoFinalWait) wgmma_wait<0>(), release(previous);

    const u32 slot = smem + SLOTS_AT + (warp - 4) * 2048;
    TW_EACH(piece, BN / 64) {
      if (elect_one() && mistake != NoStoreWait) bulk_wait_read<0>();
      sync_warp();
      TW_EACH(j, 4) {
        bf16 pair[2];
        u32 words[4];
        TW_EACH(i, 4) narrow_pair(pair, acc[32 * piece + 8 * j + 2 * i], acc[32 * piece + 8 * j + 2 * i + 1]), words[i] = pack(pair);
        store_matrices(slot + lane % 16 * 128 + ((2 * j + lane / 16) ^ lane % 8) * 16, words);
      }
      if (mistake != NoStoreFence) fence_shared_for_async();
      sync_warp();
      if (elect_one()) bulk_store<2>(map_c, {tile / tile_rows * BN + 64 * piece, tile % tile_rows * 128 + (warp - 4) * 16}, slot), bulk_commit();
    }
  }
  if (elect_one() && mistake != NoLastStoreWait) bulk_wait_read<0>();
})";

class Matmul {
 public:
  Matmul(int tile_columns, int cluster, bool copy_a)
      : kernel_(cat("constexpr int BN = ", tile_columns, ", CLUSTER = ", cluster, ", COPY_A = ", copy_a, "; ",
                    kMatmul),
                384, 3 * (128 + tile_columns) * 128 + 8 * 2048 + 48),
        tile_columns_(tile_columns) {
    kernel_.plan.cluster = cluster;
    kernel_.plan.persistent = true;
    kernel_.seeds = 4;
  }

  void expect_product(int m, int n, int k, uint64_t seed) {
    kernel_.run(prepare(m, n, k, None), seed);
    // The operands repeat, so the product has few distinct elements.
    std::array<std::array<uint16_t, kBPeriod>, kAPeriod> corner{};
    for (int row = 0; row < kAPeriod; ++row) {
      for (int column = 0; column < kBPeriod; ++column) {
        int sum = 0;
        for (int i = 0; i < k; ++i) sum += a_value(row * k + i) * b_value(i * n + column);
        corner[row][column] = kBF16.encode(sum);
      }
    }
    std::vector<uint16_t> expected(c_.size());
    for (int i = 0; i < m * n; ++i) expected[i] = corner[i / n % kAPeriod][i % n % kBPeriod];
    EXPECT_EQ(c_, expected);
  }

  testing::AssertionResult faults(Mistake mistake, std::initializer_list<std::string> parts) {
    return kernel_.faults(prepare(256, 128, 320, mistake), parts);
  }

 private:
  static constexpr int kAPeriod = 7;
  static constexpr int kBPeriod = 11;
  static int a_value(int index) { return index % kAPeriod - 3; }
  static int b_value(int index) { return index % kBPeriod - 5; }

  std::vector<Argument> prepare(int m, int n, int k, Mistake mistake) {
    a_.clear();
    b_.clear();
    for (int i = 0; i < m * k; ++i) a_.push_back(kBF16.encode(a_value(i)));
    for (int i = 0; i < k * n; ++i) b_.push_back(kBF16.encode(b_value(i)));
    c_.assign(static_cast<size_t>(m) * n, 0xFFFF);
    kernel_.maps = {matrix_map(a_, m, k, 128, 64, 128), matrix_map(b_, k, n, 64, 64, 128),
                    matrix_map(c_, m, n, 16, 64, 128)};
    kernel_.grid[0] = int64_t{(m + 255) / 256} * 2 * ((n + tile_columns_ - 1) / tile_columns_);
    // The last two only make their storages known.
    return {pointer(a_), number(m), number(n), number(k), number(mistake), pointer(b_), pointer(c_)};
  }

  TestKernel kernel_;
  int tile_columns_;
  std::vector<uint16_t> a_, b_, c_;
};

Matmul& with_tma() {
  static Matmul matmul(128, 1, false);
  return matmul;
}
Matmul& with_cp_async() {
  static Matmul matmul(128, 1, true);
  return matmul;
}
Matmul& with_multicast() {
  static Matmul matmul(256, 2, false);
  return matmul;
}

TEST(Matmul, IsRightOnEverySeed) {
  for (Matmul* matmul : {&with_tma(), &with_cp_async(), &with_multicast()}) {
    for (uint64_t seed = 0; seed < 2; ++seed) {
      matmul->expect_product(256, 512, 320, seed);
      matmul->expect_product(201, 272, 208, seed);
    }
  }
}

TEST(Matmul, IsRightOverHundredsOfTiles) { with_tma().expect_product(256, 141 * 128, 128, 0); }

TEST(Matmul, MissingWaitForALoad) {
  EXPECT_TRUE(with_tma().faults(NoFullWait, {"test.py:58: wgmma by thread", "wait"}));
}

TEST(Matmul, MissingWaitForAFreeSlot) {
  EXPECT_TRUE(with_tma().faults(NoEmptyWait, {"test.py:3", "by thread 0"}));
}

TEST(Matmul, EarlyRelease) {
  EXPECT_TRUE(with_tma().faults(
      EarlyRelease, {"bulk_load by thread 0", "races with the wgmma", "test.py:58", "wgmma_wait"}));
  EXPECT_TRUE(with_cp_async().faults(EarlyRelease, {"races with the wgmma"}));
  EXPECT_TRUE(with_multicast().faults(EarlyRelease, {"races with the wgmma"}));
}

TEST(Matmul, MissingWgmmaWait) {
  EXPECT_TRUE(with_tma().faults(NoFinalWait, {"reads an accumulator before its wgmma_wait"}));
}

TEST(Matmul, MissingWgmmaFence) { EXPECT_TRUE(with_tma().faults(NoWgmmaFence, {"needs a wgmma_fence"})); }

TEST(Matmul, MissingWaitForAStore) {
  EXPECT_TRUE(
      with_tma().faults(NoStoreWait, {"store_matrices by", "races with the bulk_store", "bulk_wait_read"}));
  EXPECT_TRUE(with_tma().faults(NoLastStoreWait, {"bulk_store by", "when the thread exits"}));
}

TEST(Matmul, MissingProxyFence) {
  EXPECT_TRUE(
      with_tma().faults(NoStoreFence, {"bulk_store by", "lacks a proxy fence after the store_matrices"}));
  EXPECT_TRUE(with_cp_async().faults(NoCopyFence, {"wgmma by", "lacks a proxy fence after the copy_async"}));
}

TEST(Matmul, WrongArrivalCount) {
  EXPECT_TRUE(with_tma().faults(TooManyArrivals,
                                {"deadlock", "thread 0: barrier_wait at test.py:29", "has 8 of 9 arrivals",
                                 "threads 1-127: exited", "threads 128-383: barrier_wait at test.py:53"}));
  EXPECT_TRUE(with_tma().faults(TooFewArrivals, {"test.py:"}));
}

TEST(Matmul, WrongByteCount) {
  EXPECT_TRUE(with_tma().faults(TooManyBytes, {"deadlock", "expects 8192 more bytes"}));
  EXPECT_TRUE(with_tma().faults(TooFewBytes, {"test.py:"}));
}

TEST(Matmul, WrongDescriptor) {
  EXPECT_TRUE(with_tma().faults(WrongSwizzle, {"wrong descriptor", "a swizzle of 64 bytes", "used 128"}));
  EXPECT_TRUE(with_tma().faults(WrongPanelStride, {"wgmma by", "out of bounds"}));
}

TEST(Matmul, BlockExitsBeforeItsPeerHasArrived) {
  EXPECT_TRUE(with_multicast().faults(NoDrain, {"barrier_arrive_in_block by", "after it has exited"}));
}

TEST(Matmul, BarriersAreNotPublishedToTheCluster) {
  EXPECT_TRUE(with_multicast().faults(
      NoInitFence, {"races with the barrier_init", "fence_barrier_init and sync_cluster"}));
}

TEST(Matmul, TooFewRegistersGivenUp) {
  EXPECT_TRUE(with_tma().faults(TooManyRegisters, {"deadlock", "not given up enough registers"}));
}

}  // namespace
}  // namespace tilewright::sim
