// A thread's own accesses to global and shared memory.

#include "harness.h"

namespace tilewright::sim {
namespace {

TEST(GlobalMemory, AccessesStayInsideTheArguments) {
  TestKernel kernel(R"(TW_KERNEL(32, 1) void kernel(i32* data, i32 from, i32 to, bool live) {
      i32 values[4] = {7, 7, 7, 7};
      load_global<4>(values, data + from, live && thread_index() == 3);
      store_global<4>(data + to, values, thread_index() == 3);
    })",
                    32);
  std::vector<int> data(10);
  const auto arguments = [&](int from, int to, bool live) {
    return std::vector{pointer(data), number(from), number(to), number(live ? 1 : 0)};
  };
  EXPECT_TRUE(kernel.faults(arguments(8, 0, true),
                            {"test.py:3: load_global by thread 3 of block (0, 0, 0) is out of bounds",
                             "16 bytes at offset 32 of the storage of argument 0, which has 40"}));
  EXPECT_TRUE(kernel.faults(arguments(0, -4, true), {"test.py:4: store_global", "at offset -16"}));
  EXPECT_TRUE(kernel.faults(arguments(2, 0, true), {"misaligned", "no multiple of 16"}));
  kernel.run(arguments(1001, 4, false));
  EXPECT_EQ(data, (std::vector{0, 0, 0, 0, 7, 7, 7, 7, 0, 0}));
}

TEST(GlobalMemory, LoadedPointersOnlyNeedToBeMapped) {
  TestKernel kernel(R"(TW_KERNEL(32, 1) void kernel(i32** table) {
      i32* target = nullptr;
      const i32 value = 5;
      load_global<1>(&target, table, true);
      store_global<1>(target, &value, thread_index() == 0);
    })",
                    32);
  int target = 0;
  std::vector<const void*> table{&target};
  EXPECT_TRUE(kernel.faults({pointer(table)}, {"out of bounds"}));
  kernel.plan.loads_pointers = true;
  kernel.run({pointer(table)});
  EXPECT_EQ(target, 5);

  static constexpr int kReadOnly = 0;
  for (const void* stray : {static_cast<const void*>(&kReadOnly), static_cast<const void*>(nullptr)}) {
    table[0] = stray;
    EXPECT_TRUE(kernel.faults({pointer(table)}, {"test.py:5: store_global", "out of bounds"}));
  }
}

/// Thread t writes the byte at t * stride, reads that of thread t ^ partner, and writes its own again.
TestKernel& swap_bytes() {
  static TestKernel kernel(
      R"(TW_KERNEL(64, 1) void kernel(u8* out, i32 stride, i32 partner, i32 first, i32 second) {
      const auto sync = [](i32 kind) { if (kind == 1) sync_warp(); if (kind == 2) sync_threads<0, 64>(); };
      u8 value = thread_index();
      store_shared<1>(shared_base() + thread_index() * stride, &value, true);
      sync(first);
      load_shared<1>(&value, shared_base() + (thread_index() ^ partner) * stride, true);
      sync(second);
      store_shared<1>(shared_base() + thread_index() * stride, &value, true);
      store_global<1>(out + thread_index(), &value, true);
    })",
      64, 128);
  return kernel;
}

enum Sync { kNothing, kWarp, kBlock };

class SharedMemory : public testing::Test {
 protected:
  std::vector<Argument> arguments(int stride, int partner, Sync first, Sync second) {
    return {pointer(out_), number(stride), number(partner), number(first), number(second)};
  }

  std::vector<uint8_t> out_ = std::vector<uint8_t>(64);
};

TEST_F(SharedMemory, NeighbouringBytesDoNotRace) {
  swap_bytes().run(arguments(1, 0, kNothing, kNothing));
  EXPECT_EQ(out_[9], 9);
}

TEST_F(SharedMemory, BarriersOrderAccesses) {
  swap_bytes().run(arguments(1, 1, kWarp, kWarp));
  EXPECT_EQ(out_[9], 8);
  swap_bytes().run(arguments(1, 32, kBlock, kBlock));
  EXPECT_EQ(out_[9], 41);
}

TEST_F(SharedMemory, ReadBeforeTheBarrier) {
  // Depending on the order, the byte is either unwritten or written with no barrier since.
  EXPECT_TRUE(
      swap_bytes().faults(arguments(1, 1, kNothing, kBlock), {"test.py:6: load_shared", "shared memory"}));
  EXPECT_TRUE(
      swap_bytes().faults(arguments(1, 32, kWarp, kBlock), {"test.py:6: load_shared", "shared memory"}));
}

TEST_F(SharedMemory, WriteOverWhatAnotherThreadReads) {
  EXPECT_TRUE(swap_bytes().faults(arguments(1, 32, kBlock, kWarp),
                                  {"races with", "test.py:6", "test.py:8", "needs a barrier"}));
}

TEST_F(SharedMemory, TwoWritersOfOneByte) {
  EXPECT_TRUE(swap_bytes().faults(arguments(0, 0, kBlock, kBlock),
                                  {"test.py:4: store_shared", "races with the store_shared"}));
}

TEST_F(SharedMemory, ReadOfWhatNothingWrote) {
  EXPECT_TRUE(
      swap_bytes().faults(arguments(1, 64, kBlock, kBlock), {"load_shared", "which nothing has written"}));
}

TEST_F(SharedMemory, OutOfBounds) {
  EXPECT_TRUE(swap_bytes().faults(arguments(3, 0, kBlock, kBlock),
                                  {"test.py:4: store_shared", "out of bounds", "which has 128"}));
}

TEST_F(SharedMemory, AtomicsRaceOnlyWithOtherAccesses) {
  TestKernel kernel(R"(TW_KERNEL(256, 1) void kernel(i32* out, bool wait) {
      i32 sum = 0;
      store_shared<1>(shared_base(), &sum, thread_index() == 0);
      sync_threads<0, 256>();
      TW_EACH(i, 4) atomic_add_shared(shared_base(), thread_index());
      if (wait) sync_threads<0, 256>();
      load_shared<1>(&sum, shared_base(), true);
      store_global<1>(out, &sum, thread_index() == 0);
    })",
                    256, 4);
  std::vector<int> out(1);
  for (uint64_t seed = 0; seed < 8; ++seed) {
    kernel.run({pointer(out), number(1)}, seed);
    EXPECT_EQ(out[0], 4 * 255 * 128);
  }
  EXPECT_TRUE(kernel.faults({pointer(out), number(0)}, {"races with", "atomic_add_shared", "load_shared"}));
}

}  // namespace
}  // namespace tilewright::sim
