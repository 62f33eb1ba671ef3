// Building a kernel, and passing it a launch.

#include <bit>
#include <cstdlib>

#include "harness.h"

namespace tilewright::sim {
namespace {

std::string build_error(const std::string& text) {
  try {
    build_library(device_prelude() + text, "kernel");
  } catch (const UserError& error) {
    return error.what();
  }
  return "no error";
}

TEST(Build, NamesTheFixForAMissingCompiler) {
  const char* variable = std::getenv("CXX");
  const std::string before = variable != nullptr ? variable : "";
  setenv("CXX", "no-such-compiler", 1);
  const std::string error = build_error("");
  setenv("CXX", before.c_str(), 1);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "cannot run 'no-such-compiler'", error);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "set CXX", error);
}

TEST(Build, PassesOnTheCompilersMessage) {
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "user.py:7",
                      build_error("#line 7 \"user.py\"\nTW_KERNEL(32, 1) void kernel() { nonsense(); }"));
}

TEST(Module, RefusesWhatIsNoLibrary) { EXPECT_THROW(Module("text"), UserError); }

TEST(Module, PassesScalarsOfEveryWidth) {
  TestKernel kernel(R"(
    TW_KERNEL(32, 1) void kernel(f64* out, bool flag, i8 small, bf16 half, f32 single, i64 large, f64 twice) {
      const f64 values[] = {f64(flag), f64(small), widen(half), single, f64(large), twice};
      TW_EACH(i, 6) store_global<1>(out + i, values + i, thread_index() == 0);
    })",
                    32);
  std::vector<double> out(6);
  kernel.run({pointer(out), number(1), number(-3), number(0x3FC0), number(std::bit_cast<uint32_t>(2.5F)),
              number(int64_t{1} << 40), number(std::bit_cast<int64_t>(0.1))});
  EXPECT_EQ(out, (std::vector<double>{1, -3, 1.5, 2.5, 0x1p40, 0.1}));
}

class Persistent : public testing::Test {
 protected:
  Persistent() {
    kernel().plan = {"kernel", {}, 32, 0, 2, true};
    kernel().grid = {5, 6, 7};
    kernel().sms = 3;
  }

  static TestKernel& kernel() {
    static TestKernel kernel(R"(
      TW_KERNEL(32, 2) void TW_CLUSTER(2) kernel(i32* out, i32 x, i32 y, i32 z, u32) {
        const i32 values[] = {block_count(0), x, y, z};
        store_global<4>(out, values, block_index(0) == 0 && thread_index() == 0);
      })",
                             32);
    return kernel;
  }

  int blocks() {
    out_[0] = 0;
    kernel().run({pointer(out_)});
    return out_[0];
  }

  std::vector<int> out_ = std::vector<int>(4);
};

TEST_F(Persistent, FillsTheSmsAndPassesTheUsersGrid) {
  blocks();
  EXPECT_EQ(out_, (std::vector{6, 5, 6, 7}));
}

TEST_F(Persistent, LaunchesWholeClustersThatFit) {
  kernel().plan.shared_bytes = 200000;
  EXPECT_EQ(blocks(), 2);
}

TEST_F(Persistent, LaunchesNoMoreClustersThanTheProgramsNeed) {
  kernel().grid = {3, 1, 1};
  EXPECT_EQ(blocks(), 4);
  kernel().grid = {3, 0, 1};
  EXPECT_EQ(blocks(), 0);
}

TEST_F(Persistent, RefusesAPlanThatDoesNotMatchTheKernel) {
  LaunchPlan& plan = kernel().plan;
  const LaunchPlan good = plan;
  plan.threads = 64;
  EXPECT_TRUE(kernel().faults({pointer(out_)}, {"declares at most 32 threads"}));
  (plan = good).cluster = 1;
  EXPECT_TRUE(kernel().faults({pointer(out_)}, {"declares clusters of 2"}));
  (plan = good).persistent = false;
  EXPECT_TRUE(kernel().faults({pointer(out_)}, {"not whole clusters"}));
  plan = good;
  EXPECT_TRUE(kernel().faults({pointer(out_), number(0)}, {"has 5 parameters, but the plan passes 6"}));
  plan.shared_bytes = 228 * 1024;
  EXPECT_THROW(blocks(), OutOfResources);
}

}  // namespace
}  // namespace tilewright::sim
