// Threads, warps, named barriers, and blocks that wait for each other.

#include <numeric>
#include <set>

#include "harness.h"

namespace tilewright::sim {
namespace {

TEST(Threads, ReduceAcrossWarpsInEveryBlock) {
  TestKernel kernel(R"(
    TW_KERNEL(128, 1) void kernel(i64* out) {
      i64 sum = i64(thread_index()) << 32;
      for (int lanes = 1; lanes < 32; lanes *= 2) sum += exchange(sum, lanes);
      store_shared<1>(shared_base() + 8 * warp_index(), &sum, elect_one());
      sync_threads<0, 128>();
      i64 parts[4];
      TW_EACH_STEP(i, 4, 2) load_shared<2>(parts + i, shared_base() + 8 * i, true);
      const i32 block = block_index(0) + block_count(0) * (block_index(1) + block_count(1) * block_index(2));
      sum = parts[0] + parts[1] + parts[2] + parts[3] + block;
      store_global<1>(out + block, &sum, thread_index() == 77);
    })",
                    128, 32);
  kernel.grid = {2, 3, 4};
  std::vector<int64_t> out(24), expected(24);
  kernel.run({pointer(out)});
  std::iota(expected.begin(), expected.end(), int64_t{127 * 64} << 32);
  EXPECT_EQ(out, expected);
}

TEST(Threads, HoldLargeArrays) {
  TestKernel kernel(R"(
    TW_KERNEL(32, 1) void kernel(i32* out) {
      i32 values[100000] = {};
      load_global<1>(values + 99999, out, true);
      sync_warp();
      values[99999] += 1;
      store_global<1>(out, values + 99999, thread_index() == 0);
    })",
                    32);
  std::vector<int> out{41};
  kernel.run({pointer(out)});
  EXPECT_EQ(out[0], 42);
}

TEST(Threads, TheSeedAloneDecidesTheirOrder) {
  TestKernel kernel(R"(
    TW_KERNEL(64, 1) void kernel(i32* counter, i32* out) {
      const i32 ticket = atomic_rmw<Atomic::Add, Order::Relaxed, Scope::Gpu>(counter, 1, true);
      store_global<1>(out + thread_index(), &ticket, true);
    })",
                    64);
  const auto tickets = [&](uint64_t seed) {
    std::vector<int> counter(1), out(64);
    kernel.run({pointer(counter), pointer(out)}, seed);
    EXPECT_EQ(std::set(out.begin(), out.end()).size(), 64U);
    return out;
  };
  EXPECT_EQ(tickets(1), tickets(1));
  EXPECT_NE(tickets(1), tickets(2));
}

TEST(Threads, BarriersThatCannotCompleteAreReported) {
  TestKernel kernel(R"(TW_KERNEL(128, 1) void kernel(i32 which) {
      if (which == 0 && thread_index() < 96) sync_threads<1, 128>();
      if (which == 1 && thread_index() != 5) sync_warp();
      if (which == 2) thread_index() < 32 ? sync_threads<1, 96>() : sync_threads<1, 128>();
      if (which == 3) thread_index() % 2 ? sync_warp() : sync_threads<1, 128>();
      if (which == 4 && thread_index() < 96) wgmma_fence();
      if (which == 5 && thread_index() == 9) fail_assert("x > 0", "user.py", 12);
    })",
                    128);
  EXPECT_TRUE(kernel.faults({number(0)}, {"test.py:2: deadlock", "threads 0-95: sync_threads",
                                          "barrier 1 has 96 of 128 threads", "threads 96-127: exited"}));
  EXPECT_TRUE(kernel.faults({number(1)}, {"deadlock", "only 31 of the warp's 32 lanes", "thread 5: exited"}));
  EXPECT_TRUE(kernel.faults({number(2)}, {"test.py:4: sync_threads", "counts 96", "counts 128"}));
  EXPECT_TRUE(kernel.faults({number(3)}, {"test.py:5", "all lanes of a warp must make the same call"}));
  EXPECT_TRUE(kernel.faults({number(4)}, {"test.py:6: wgmma_fence", "all four warps"}));
  EXPECT_TRUE(
      kernel.faults({number(5)}, {"user.py:12: assertion by thread 9 of block (0, 0, 0) failed: x > 0"}));
}

/// Each block waits until `*turn` names it, counting up or down, and then passes the turn on.
TestKernel& relay() {
  static TestKernel kernel(R"(TW_KERNEL(32, 1) void kernel(u32* turn, i32 step) {
      if (thread_index() != 0) return;
      for (u32 seen = ~0U; seen != u32(block_index(0));) load_global<1, Hint::Volatile>(&seen, turn, true);
      atomic_cas<Order::AcqRel, Scope::Gpu, u32>(turn, block_index(0), block_index(0) + step, true);
    })",
                           32);
  kernel.grid = {5, 1, 1};
  kernel.sms = 2;
  kernel.seeds = 1;
  kernel.poll = nullptr;
  return kernel;
}

TEST(Blocks, MayWaitForEarlierBlocks) {
  std::vector<int> turn{0};
  relay().run({pointer(turn), number(1)});
  EXPECT_EQ(turn[0], 5);
}

TEST(Blocks, MayWaitForLaterBlocksOnlyIfTheyAreResident) {
  TestKernel& kernel = relay();
  std::vector<int> turn{4};
  EXPECT_TRUE(kernel.faults({pointer(turn), number(-1)},
                            {"test.py:3: deadlock, spinning", "3 more blocks wait for room"}));
  kernel.sms = 5;
  kernel.run({pointer(turn), number(-1)});
  EXPECT_EQ(turn[0], -1);
}

TEST(Blocks, PollingCanEndAnEndlessKernel) {
  TestKernel kernel(R"(
    TW_KERNEL(32, 1) void kernel(i32* flag) {
      for (i32 seen = 0; seen == 0;) load_global<1>(&seen, flag, true);
    })",
                    32);
  struct Interrupt {};
  kernel.poll = [] { throw Interrupt{}; };
  std::vector<int> flag{0};
  EXPECT_THROW(kernel.run({pointer(flag)}), Interrupt);
}

}  // namespace
}  // namespace tilewright::sim
