// cp.async, TMA and mbarriers. tests/gpu/test_primitives.py checks the bytes that each shape of box moves.

#include <numeric>

#include "harness.h"

namespace tilewright::sim {
namespace {

TEST(CopyAsync, IsOnlyVisibleAfterItsWait) {
  TestKernel kernel(R"(TW_KERNEL(32, 1) void kernel(i32* data, bool wait) {
      const i32 lane = thread_index();
      copy_async<4>(shared_base() + 4 * lane, data + (31 - lane), lane != 0);
      if (wait) wait_for_copies();
      sync_warp();
      i32 value = -1;
      load_shared<1>(&value, shared_base() + 4 * lane, true);
      store_global<1>(data + lane, &value, true);
    })",
                    32, 128);
  std::vector<int> data(32), expected(32);
  std::iota(data.begin(), data.end(), 0);
  std::iota(expected.rbegin(), expected.rend() - 1, 0);
  kernel.run({pointer(data), number(1)});
  EXPECT_EQ(data, expected);
  EXPECT_TRUE(kernel.faults({pointer(data), number(0)},
                            {"test.py:7: load_shared", "races with the copy_async", "wait_for_copies"}));
}

TEST(Proxies, TheFenceMayBeInTheWriterOrTheReader) {
  TestKernel kernel(R"(TW_KERNEL(64, 1) void kernel(i32*, i32 fence, TW_GRID_CONSTANT TensorMap map) {
      const u32 tile = shared_base(), full = tile + 128;
      const i32 value = thread_index();
      if (value == 0) barrier_init(full, 32);
      sync_threads<0, 64>();
      if (fence == 0) fence_shared_for_async();
      if (value < 32) {
        store_shared<1>(tile + 4 * value, &value, true);
        if (fence == 1) fence_shared_for_async();
        barrier_arrive(full);
        if (fence == 2) fence_shared_for_async();
      } else if (value == 32) {
        barrier_wait(full, 0);
        if (fence == 3) fence_all_for_async();
        bulk_store<2>(map, {0, 0}, tile), bulk_commit(), bulk_wait_written();
      }
    })",
                    64, 136);
  std::vector<int> out(32);
  kernel.maps = {matrix_map(out, 1, 32, 1, 32, 0)};
  for (const int between : {1, 3}) {
    out[31] = 0;
    kernel.run({pointer(out), number(between)});
    EXPECT_EQ(out[31], 31);
  }
  for (const int elsewhere : {0, 2})
    EXPECT_TRUE(kernel.faults({pointer(out), number(elsewhere)},
                              {"test.py:15: bulk_store", "lacks a proxy fence", "test.py:8"}));
}

class Tma : public testing::Test {
 protected:
  Tma() { kernel().maps = {matrix_map(data_, 4, 16, 2, 8, 0)}; }

  /// Loads the box at `column`, and stores it to the same columns two rows down.
  static TestKernel& kernel() {
    static TestKernel kernel(
        R"(TW_KERNEL(32, 1) void kernel(i32*, i32 column, i32 offset, i32 skip, TW_GRID_CONSTANT TensorMap map) {
        const u32 tile = shared_base() + offset, full = shared_base() + 256;
        if (!elect_one()) return;
        if (skip != 1) barrier_init(full, 1);
        barrier_arrive_expecting(full, 64);
        bulk_load<2>(tile, map, {column, 0}, full);
        if (skip == 2) return;
        barrier_wait(full, skip == 3);
        bulk_store<2>(map, {column, 2}, tile);
        if (skip != 4) bulk_commit();
        bulk_wait_read<0>();
      })",
        32, 264);
    return kernel;
  }

  enum Skip { kNothing, kInit, kWait, kPhase, kCommit };
  std::vector<Argument> arguments(int column, int offset = 0, Skip skip = kNothing) {
    return {pointer(data_), number(column), number(offset), number(skip)};
  }

  std::vector<int> data_ = std::vector<int>(64);
};

TEST_F(Tma, StoresAreWrittenByTheEndOfTheLaunch) {
  data_[31] = 9;
  kernel().run(arguments(12));
  EXPECT_EQ(data_[63], 9);
}

TEST_F(Tma, BoxesKeepTheHardwaresRules) {
  EXPECT_TRUE(kernel().faults(arguments(1), {"test.py:6: bulk_load", "starts its box 4 bytes into a row"}));
  EXPECT_TRUE(kernel().faults(arguments(-4), {"test.py:9: bulk_store", "negative coordinate"}));
  EXPECT_TRUE(kernel().faults(arguments(0, 64), {"misaligned", "no multiple of 128"}));
  EXPECT_TRUE(kernel().faults(arguments(0, 256), {"out of bounds", "64 bytes at offset 256"}));
}

TEST_F(Tma, EveryStepIsNeeded) {
  EXPECT_TRUE(kernel().faults(arguments(0, 0, kInit), {"test.py:5", "before any barrier_init"}));
  EXPECT_TRUE(kernel().faults(arguments(0, 0, kWait), {"test.py:6: bulk_load", "after it has exited"}));
  EXPECT_TRUE(
      kernel().faults(arguments(0, 0, kPhase), {"test.py:9: bulk_store", "races with the bulk_load"}));
  EXPECT_TRUE(kernel().faults(arguments(0, 0, kCommit), {"test.py:9: bulk_store", "needs bulk_commit"}));
}

TEST_F(Tma, AMapThatTheKernelWritesNeedsItsFencesAndWaits) {
  TestKernel writer(
      R"(TW_KERNEL(32, 1) void kernel(i32* data, i32 skip, TW_GRID_CONSTANT TensorMap map) {
        const u32 tile = shared_base(), full = tile + 256;
        if (!elect_one()) return;
        OwnMaps<1> maps{tile + 128};
        maps.ask(), maps.open(), barrier_init(full, 1);
        for (u32 round = 0; round < 2; ++round) {
          if (skip != 1) maps.open();
          maps.write(0, map, data + 4 * round, 3, 2, 20);
          if (skip != 2) release_tensor_maps();
          if (skip != 3 || round == 0) acquire_tensor_map(maps.at(0));
          barrier_arrive_expecting(full, 64), bulk_load<2>(tile, maps.at(0), {0, 0}, full);
          barrier_wait(full, round);
        }
        data[0] = read_shared<i32>(tile + 40), data[1] = read_shared<i32>(tile + 44);
        maps.give_back();
      })",
      32, 264);
  writer.maps = kernel().maps;
  data_[26] = data_[27] = 9;
  writer.run({pointer(data_), number(0)});
  EXPECT_EQ(data_[0], 9);
  EXPECT_EQ(data_[1], 0);
  EXPECT_TRUE(writer.faults({pointer(data_), number(1)}, {"store_global", "may still be reading"}));
  for (const int fence : {2, 3})
    EXPECT_TRUE(writer.faults({pointer(data_), number(fence)}, {"bulk_load", "an older tensor map"}));
}

TEST_F(Tma, OverrunPastTheStorageIsOutOfBounds) {
  data_.resize(63);
  kernel().maps[0].extents[0] = 15;
  EXPECT_TRUE(kernel().faults(arguments(8), {"bulk_store", "16 bytes at offset 240", "which has 252"}));
}

TEST_F(Tma, MapsKeepTheDriversLimits) {
  const TensorMapFields good = kernel().maps[0];
  const auto refuses = [&](auto change, const std::string& why) {
    change(kernel().maps[0] = good);
    return kernel().faults(arguments(0), {"tensor map 0 cannot be encoded", why});
  };
  EXPECT_TRUE(refuses([](auto& map) { map.address += 4; }, "address"));
  EXPECT_TRUE(refuses([](auto& map) { map.extents[1] = 0; }, "extent of axis 1"));
  EXPECT_TRUE(refuses([](auto& map) { map.strides[0] = 72; }, "stride of axis 1"));
  EXPECT_TRUE(refuses([](auto& map) { map.strides[0] = uint64_t{1} << 40; }, "stride of axis 1"));
  EXPECT_TRUE(refuses([](auto& map) { map.box[1] = 257; }, "257 elements"));
  EXPECT_TRUE(refuses([](auto& map) { map.box[0] = 6; }, "24 bytes"));
  EXPECT_TRUE(
      refuses([](auto& map) { map.box[0] = 16, map.swizzle_bytes = 32; }, "more than the swizzle's 32"));
}

}  // namespace
}  // namespace tilewright::sim
