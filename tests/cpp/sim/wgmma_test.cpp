// The rules for wgmma's registers and operands. tests/gpu/test_primitives.py checks each form's product.

#include "harness.h"

namespace tilewright::sim {
namespace {

class Wgmma : public testing::Test {
 protected:
  enum Mistake { None, EarlyWrite, EarlyCopy, NoSecondFence, WarpsDiffer, NoSwizzle, UnwrittenTile, NoWait };

  /// Adds a product of ones to 1, doubles that, and adds the product again.
  static TestKernel& kernel() {
    static TestKernel kernel(
        R"(enum { None, EarlyWrite, EarlyCopy, NoSecondFence, WarpsDiffer, NoSwizzle, UnwrittenTile, NoWait };
      TW_KERNEL(128, 1) void kernel(f32* out, i32 mistake) {
        const u32 ones[4] = {0x3C003C00, 0x3C003C00, 0x3C003C00, 0x3C003C00};
        store_shared<4>(shared_base() + 16 * thread_index(), ones, true);
        fence_shared_for_async();
        sync_threads<0, 128>();
        u64 b = matrix_descriptor(shared_base() + (mistake == UnwrittenTile ? 2048 : 0), 32, 0);
        if (mistake == WarpsDiffer) b += 16 * warp_index();
        if (mistake == NoSwizzle) b &= ~0ULL >> 2;
        f32 d[8] = {1, 1, 1, 1, 1, 1, 1, 1}, copy[8];
        wgmma_fence(), wgmma_from_registers<16, f16, false>(d, ones, b, true), wgmma_commit();
        if (mistake == EarlyWrite) d[3] = 0;
        if (mistake == EarlyCopy) memcpy(copy, d, sizeof d), wgmma_from_registers<16, f16, false>(copy, ones, b, true);
        if (mistake == NoWait) return;
        wgmma_wait<0>();
        TW_EACH(i, 8) d[i] *= 2;
        if (mistake != NoSecondFence) wgmma_fence();
        wgmma_from_registers<16, f16, false>(d, ones, b, true), wgmma_commit(), wgmma_wait<0>();
        TW_EACH(i, 8) store_global<1>(out + 8 * thread_index() + i, d + i, true);
      })",
        128, 4096);
    return kernel;
  }

  testing::AssertionResult faults(Mistake mistake, std::initializer_list<std::string> parts) {
    return kernel().faults({pointer(out_), number(mistake)}, parts);
  }

  std::vector<float> out_ = std::vector<float>(1024);
};

TEST_F(Wgmma, AddsToWhatOrdinaryCodeWrote) {
  kernel().run({pointer(out_), number(None)});
  EXPECT_EQ(out_, std::vector<float>(1024, (1 + 16) * 2 + 16));
}

TEST_F(Wgmma, OwnsItsRegistersUntilTheWait) {
  EXPECT_TRUE(faults(EarlyWrite,
                     {"test.py:15: wgmma_wait", "other code has written the accumulators", "test.py:11"}));
  EXPECT_TRUE(faults(EarlyCopy, {"test.py:13: wgmma", "a copy of accumulators"}));
  EXPECT_TRUE(faults(NoWait, {"test.py:11: wgmma", "still in flight when the thread exits"}));
}

TEST_F(Wgmma, NeedsAFenceAfterOrdinaryWrites) {
  EXPECT_TRUE(faults(NoSecondFence, {"test.py:18: wgmma", "needs a wgmma_fence"}));
}

TEST_F(Wgmma, WrongDescriptors) {
  EXPECT_TRUE(
      faults(WarpsDiffer, {"all warps of a warpgroup must make the same calls, with the same operands"}));
  EXPECT_TRUE(faults(NoSwizzle, {"wrong descriptor", "names no swizzle"}));
  EXPECT_TRUE(faults(UnwrittenTile, {"reads offset 2048", "the descriptor is wrong"}));
}

}  // namespace
}  // namespace tilewright::sim
