// Groups of cp.asyncs, and named barriers on which some warps only arrive.

#include "harness.h"

namespace tilewright::sim {
namespace {

class Groups : public testing::Test {
 protected:
  enum Mistake { None, ShortWait, NoCommit, EarlyArrival, ArrivesTwice, NoSuchBarrier, IdsDiffer };

  /// One warp copies a tile in and hands it to the other, which loads it as matrices.
  static TestKernel& kernel() {
    static TestKernel kernel(
        R"(enum { None, ShortWait, NoCommit, EarlyArrival, ArrivesTwice, NoSuchBarrier, IdsDiffer };
      TW_KERNEL(64, 0) void kernel(u32* data, i32 mistake) {
        const u32 lane = thread_index() % 32, row = shared_base() + 16 * lane;
        const u32 id = mistake == NoSuchBarrier ? 16 : mistake == IdsDiffer ? lane % 2 : 3;
        if (thread_index() < 32) {
          copy_async<16>(row, data + 4 * lane, true);
          if (mistake != NoCommit) commit_copies(), commit_copies();
          if (mistake == EarlyArrival) arrive_threads_at(id, 64);
          mistake == ShortWait ? wait_for_copy_groups<2>() : wait_for_copy_groups<1>();
          if (mistake == ArrivesTwice) arrive_threads<4, 64>(), arrive_threads<4, 64>();
          if (mistake != EarlyArrival) arrive_threads_at(id, 64);
          return;
        }
        u32 words[4];
        sync_threads_at(id, 64);
        load_matrices<4>(words, row);
        store_global<4>(data + 128 + 4 * lane, words, true);
      })",
        64, 512);
    return kernel;
  }

  testing::AssertionResult faults(Mistake mistake, std::initializer_list<std::string> parts) {
    return kernel().faults({pointer(data_), number(mistake)}, parts);
  }

  std::vector<uint32_t> data_ = std::vector<uint32_t>(256);
};

TEST_F(Groups, AnArrivalPassesOnTheGroupsThatWereWaitedFor) {
  data_[32] = 7;
  kernel().run({pointer(data_), number(None)});
  EXPECT_EQ(data_[129], 7);
}

TEST_F(Groups, AndNoOthers) {
  for (const Mistake mistake : {ShortWait, NoCommit, EarlyArrival})
    EXPECT_TRUE(faults(mistake, {"test.py:16: load_matrices", "races with the copy_async"}));
}

TEST_F(Groups, MisusedBarriers) {
  EXPECT_TRUE(faults(ArrivesTwice, {"test.py:10: arrive_threads", "comes to barrier 4 again"}));
  EXPECT_TRUE(faults(NoSuchBarrier, {"names barrier 16"}));
  EXPECT_TRUE(faults(IdsDiffer, {"has another id or count than lane"}));
}

}  // namespace
}  // namespace tilewright::sim
