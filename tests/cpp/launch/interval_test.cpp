#include "launch/interval.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <set>

namespace tilewright {
namespace {

using Kind = HostExpr::Kind;

constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
constexpr int64_t kGreatest = std::numeric_limits<int64_t>::max();

Interval apply(Kind kind, Interval a, Interval b = {}, int64_t number = 0) {
  const std::vector<HostExpr> exprs{{Kind::Constant, a.low}, {Kind::Constant, a.high}, {Kind::Union, 0, 0, 1},
                                    {Kind::Constant, b.low}, {Kind::Constant, b.high}, {Kind::Union, 0, 3, 4},
                                    {kind, number, 2, 5}};
  return evaluate(exprs, Launch{}).back();
}

std::vector<Interval> small_intervals() {
  std::vector<Interval> all;
  for (int64_t low = -9; low <= 9; ++low)
    for (int64_t high = low; high <= 9; ++high) all.push_back({low, high});
  return all;
}

/// The least interval that holds every result, found by trying them all.
Interval by_brute_force(Kind kind, Interval a, Interval b) {
  std::set<int64_t> results;
  for (int64_t x = a.low; x <= a.high; ++x) {
    for (int64_t y = b.low; y <= b.high; ++y) {
      if ((kind == Kind::Div || kind == Kind::Rem) && y == 0) return Interval::unbounded();
      switch (kind) {
        case Kind::Add: results.insert(x + y); break;
        case Kind::Sub: results.insert(x - y); break;
        case Kind::Mul: results.insert(x * y); break;
        case Kind::Div: results.insert(x / y); break;
        case Kind::Rem: results.insert(x % y); break;
        case Kind::Min: results.insert(std::min(x, y)); break;
        case Kind::Max: results.insert(std::max(x, y)); break;
        default: results.insert({x, y});
      }
    }
  }
  return {*results.begin(), *results.rbegin()};
}

TEST(Interval, AllButRemainderAreAsTightAsCanBe) {
  const std::vector<Interval> all = small_intervals();
  for (Kind kind : {Kind::Add, Kind::Sub, Kind::Mul, Kind::Div, Kind::Min, Kind::Max, Kind::Union})
    for (Interval a : all)
      for (Interval b : all)
        ASSERT_EQ(apply(kind, a, b), by_brute_force(kind, a, b)) << static_cast<int>(kind);
}

TEST(Interval, RemainderHoldsEveryResult) {
  const std::vector<Interval> all = small_intervals();
  for (Interval a : all) {
    for (Interval b : all) {
      const Interval got = apply(Kind::Rem, a, b);
      const Interval exact = by_brute_force(Kind::Rem, a, b);
      ASSERT_EQ(got.bounded, exact.bounded);
      ASSERT_TRUE(got.low <= exact.low && exact.high <= got.high);
    }
  }
}

TEST(Interval, RemainderIsTightForOneDivisorAndOneSign) {
  for (Interval a : small_intervals()) {
    if (a.low < 0 && a.high > 0) continue;
    for (int64_t divisor : {-7, -2, -1, 1, 3, 4, 20})
      ASSERT_EQ(apply(Kind::Rem, a, {divisor, divisor}), by_brute_force(Kind::Rem, a, {divisor, divisor}));
  }
}

TEST(Interval, LeavingInt64IsUnbounded) {
  EXPECT_FALSE(apply(Kind::Add, {0, kGreatest}, {1, 1}).bounded);
  EXPECT_FALSE(apply(Kind::Sub, {kLeast, 0}, {1, 1}).bounded);
  EXPECT_FALSE(apply(Kind::Mul, {0, int64_t{1} << 32}, {0, int64_t{1} << 31}).bounded);
  EXPECT_FALSE(apply(Kind::Div, {kLeast, kLeast}, {-1, -1}).bounded);
  EXPECT_EQ(apply(Kind::Rem, {kLeast, kLeast}, {-1, -1}), (Interval{0, 0}));
  EXPECT_EQ(apply(Kind::Rem, {kLeast, kGreatest}, {kLeast, -1}), (Interval{kLeast + 1, kGreatest}));
}

TEST(Interval, UnboundedSpreadsUntilItIsWrapped) {
  const std::vector<HostExpr> exprs{{Kind::Constant, 0}, {Kind::Div, 0, 0, 0}, {Kind::Mul, 0, 1, 0},
                                    {Kind::Upper, 0, 2}, {Kind::Wrap, 8, 3},   {Kind::Wrap, 64, 3}};
  const std::vector<Interval> values = evaluate(exprs, Launch{});
  EXPECT_FALSE(values[3].bounded);
  EXPECT_EQ(values[4], (Interval{-128, 127}));
  EXPECT_EQ(values[5], (Interval{kLeast, kGreatest}));
}

TEST(Interval, WrapKeepsWhatFits) {
  EXPECT_EQ(apply(Kind::Wrap, {-128, 5}, {}, 8), (Interval{-128, 5}));
  EXPECT_EQ(apply(Kind::Wrap, {0, 128}, {}, 8), (Interval{-128, 127}));
}

TEST(Interval, AnEmptySpanIsItsStart) {
  EXPECT_EQ(apply(Kind::Span, {2, 4}, {6, 9}), (Interval{2, 9}));
  EXPECT_EQ(apply(Kind::Span, {2, 4}, {-1, 1}), (Interval{2, 2}));
  EXPECT_EQ(apply(Kind::Upper, {2, 4}), (Interval{4, 4}));
}

TEST(Interval, ReadsArgumentsAndTheGrid) {
  const Launch launch{{5, 6, 7}, {{static_cast<uint64_t>(-3)}}};
  const std::vector<HostExpr> exprs{{Kind::Argument, 0}, {Kind::GridSize, 2}};
  EXPECT_EQ(evaluate(exprs, launch), (std::vector<Interval>{{-3, -3}, {7, 7}}));
}

}  // namespace
}  // namespace tilewright
