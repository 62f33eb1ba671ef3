#include "launch/check_plan.h"

#include <gtest/gtest.h>

#include "support/error.h"

namespace tilewright {
namespace {

bool holds_for(Guard::Kind kind, Interval value, int64_t a, int64_t b = 0) {
  return holds({kind, 0, a, b}, {&value, 1}, Launch{});
}

bool are_disjoint(Storage a, Storage b) {
  return holds({Guard::Kind::Disjoint, -1, 0, 1}, {}, Launch{{1, 1, 1}, {{0, a}, {0, b}}});
}

LaunchPlan plan_with_one_map() {
  LaunchPlan plan{"k", {"ptr", "i32"}, 128};
  plan.exprs = {
      {HostExpr::Kind::Argument, 0}, {HostExpr::Kind::Argument, 1}, {HostExpr::Kind::Constant, 256}};
  plan.tensor_maps = {{0, 2, {1, 2}, {2}, {64, 8}, 128}};
  return plan;
}

TEST(Guard, WithinNeedsTheWholeInterval) {
  EXPECT_TRUE(holds_for(Guard::Kind::Within, {0, 9}, 0, 9));
  EXPECT_FALSE(holds_for(Guard::Kind::Within, {0, 10}, 0, 9));
  EXPECT_FALSE(holds_for(Guard::Kind::Within, {-1, 9}, 0, 9));
  EXPECT_FALSE(holds_for(Guard::Kind::Within, Interval::unbounded(), INT64_MIN, INT64_MAX));
}

TEST(Guard, MultipleNeedsOneValue) {
  EXPECT_TRUE(holds_for(Guard::Kind::Multiple, {-32, -32}, 16));
  EXPECT_FALSE(holds_for(Guard::Kind::Multiple, {8, 8}, 16));
  EXPECT_FALSE(holds_for(Guard::Kind::Multiple, {16, 32}, 16));
  EXPECT_FALSE(holds_for(Guard::Kind::Multiple, Interval::unbounded(), 16));
}

TEST(Guard, DisjointNeedsKnownStorage) {
  EXPECT_TRUE(are_disjoint({16, 32}, {32, 48}));
  EXPECT_TRUE(are_disjoint({32, 48}, {16, 32}));
  EXPECT_FALSE(are_disjoint({16, 33}, {32, 48}));
  EXPECT_FALSE(are_disjoint({}, {32, 48}));
}

TEST(Guard, OnlyDisjointAsksForStorage) {
  LaunchPlan plan;
  plan.guards = {
      {Guard::Kind::Within, 0, 1, 4}, {Guard::Kind::Disjoint, -1, 2, 0}, {Guard::Kind::Disjoint, -1, 2, 3}};
  EXPECT_EQ(arguments_needing_storage(plan), (std::vector<size_t>{0, 2, 3}));
}

TEST(Guard, TheFirstFailedOneThatSelectsIsDeniedAlone) {
  LaunchPlan plan;
  plan.guards = {{Guard::Kind::Within, 0, 0, 9, "small", "", true},
                 {Guard::Kind::Within, 0, 0, 99, "medium", "", true},
                 {Guard::Kind::Multiple, 0, 2, 0, "even"},
                 {Guard::Kind::Multiple, 0, 4, 0, "quads"}};
  const auto failed = [&](int64_t size) {
    const Interval value{size, size};
    std::string names;
    for (const Guard* guard : failed_guards(plan, {&value, 1}, Launch{})) names += guard->assumption + " ";
    return names;
  };
  EXPECT_EQ(failed(101), "small ");
  EXPECT_EQ(failed(3), "even quads ");
  EXPECT_EQ(failed(8), "");
}

TEST(Plan, ARetiledKernelGetsItsOwnGridAndTheAddedArguments) {
  LaunchPlan plan{"k", {"i32"}, 128};
  const Launch launch{{12, 1, 1}, {{7}}};
  EXPECT_FALSE(retiled_launch(plan, {}, launch));
  plan.exprs = {{HostExpr::Kind::GridSize, 0}, {HostExpr::Kind::Constant, 4}, {HostExpr::Kind::Div, 0, 0, 1}};
  plan.grid = {2, 1, 1};
  plan.added_arguments = {0};
  verify(plan);
  const Launch retiled = retiled_launch(plan, evaluate(plan.exprs, launch), launch).value_or(Launch{});
  EXPECT_EQ(retiled.grid, (Grid{3, 4, 4}));
  ASSERT_EQ(retiled.arguments.size(), 2U);
  EXPECT_EQ(retiled.arguments[1].bits, 12U);
}

TEST(TensorMap, TakesItsFieldsFromTheLaunch) {
  const LaunchPlan plan = plan_with_one_map();
  verify(plan);
  const auto maps = evaluate_tensor_maps(plan, evaluate(plan.exprs, Launch{{1, 1, 1}, {{4096}, {100}}}));
  ASSERT_EQ(maps.size(), 1U);
  EXPECT_EQ(maps[0].address, 4096U);
  EXPECT_EQ(maps[0].rank, 2);
  EXPECT_EQ(maps[0].extents, (std::array<uint64_t, 5>{100, 256}));
  EXPECT_EQ(maps[0].strides, (std::array<uint64_t, 4>{256}));
  EXPECT_EQ(maps[0].box, (std::array<uint32_t, 5>{64, 8}));
}

TEST(TensorMap, ARangeIsOurBug) {
  const std::vector<Interval> values{{16, 16}, {1, 2}, {256, 256}};
  EXPECT_THROW(evaluate_tensor_maps(plan_with_one_map(), values), InternalError);
}

TEST(Plan, BadIndicesAreFoundBeforeAnyLaunch) {
  const auto broken_by = [](auto change) {
    LaunchPlan plan = plan_with_one_map();
    change(plan);
    return plan;
  };
  EXPECT_THROW(verify(broken_by([](LaunchPlan& p) { p.exprs[1].number = 2; })), InternalError);
  EXPECT_THROW(verify(broken_by([](LaunchPlan& p) {
                 p.exprs[1] = {HostExpr::Kind::Add, 0, 0, 2};
               })),
               InternalError);
  EXPECT_THROW(verify(broken_by([](LaunchPlan& p) { p.tensor_maps[0].strides.clear(); })), InternalError);
  EXPECT_THROW(verify(broken_by([](LaunchPlan& p) {
                 p.guards = {{Guard::Kind::Within, 0, 0, 1, "a,b"}};
               })),
               InternalError);
}

}  // namespace
}  // namespace tilewright
