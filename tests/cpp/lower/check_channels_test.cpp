// Seeds faults into a correct schedule, and sees the checker name each.
#include "lower/check_channels.h"

#include <gtest/gtest.h>

#include "ir/text.h"

namespace tilewright {
namespace {

// A product whose dots stay in flight, so that each slot is released one iteration late.
const char* const kSchedule = R"(
kernel @product(%p: ptr<f16>, %n: i32, %c: i1) {
  %ring = make_channel {depth = 2, readers = 8} : channel<shared<64x64xf16, 1>>
  %zero = constant {value = 0} : i32
  %one = constant {value = 1} : i32
  %none = constant {value = 0.0} : f32
  role {first_warp = 0, warps = 4} () {
    for %zero, %n, %one {site = 1} (%i: i32) {
      %empty = acquire %ring : shared<64x64xf16, 1>
      put %ring
      yield
    }
    yield
  }
  role {first_warp = 4, warps = 8} () {
    %start = splat %none : 64x64xf32
    %sums = for %zero, %n, %one, %start {site = 1} : 64x64xf32 (%j: i32, %acc: 64x64xf32) {
      %full = get %ring : shared<64x64xf16, 1>
      take_turn
      %next = dot %full, %full, %acc {async = 1} : 64x64xf32
      pass_turn
      dot_wait {pending = 1}
      if %c {site = 1, test = "later"} () {
        release %ring
        yield
      } () {
        yield
      }
      yield %next
    }
    %done = dot_wait %sums {pending = 0} : 64x64xf32
    if %c {site = 1, test = "runs"} () {
      release %ring
      yield
    } () {
      yield
    }
    yield
  }
  yield
})";

// The same without roles: the threads fill a ring two iterations ahead.
const char* const kLocalRing = R"(
kernel @product(%n: i32) {
  %zero = constant {value = 0} : i32
  %one = constant {value = 1} : i32
  %none = constant {value = 0.0} : f32
  %start = splat %none : 64x64xf32
  %ring = make_channel {depth = 4, lead = 2, local = 1} : channel<shared<64x64xf16, 1>>
  %lead = lead %ring : i32
  for %zero, %lead, %one (%stage: i32) {
    %first = acquire %ring : shared<64x64xf16, 1>
    put %ring
    yield
  }
  %sums = for %zero, %n, %one, %start : 64x64xf32 (%j: i32, %acc: 64x64xf32) {
    %full = get %ring : shared<64x64xf16, 1>
    %empty = acquire %ring : shared<64x64xf16, 1>
    put %ring
    %next = dot %full, %full, %acc {async = 1} : 64x64xf32
    dot_wait {pending = 1}
    yield %next
  }
  %done = dot_wait %sums {pending = 0} : 64x64xf32
  release %ring
  yield
})";

std::string fault_with(const std::string& old_text, const std::string& new_text,
                       std::string text = kSchedule) {
  const size_t at = text.find(old_text);
  EXPECT_NE(at, std::string::npos);
  return check_channels(parse_kernel(text.replace(at, old_text.size(), new_text), "schedule")).value_or("");
}

#define EXPECT_FAULT(fault, words) EXPECT_PRED_FORMAT2(testing::IsSubstring, words, fault)

TEST(CheckChannels, AcceptsACorrectSchedule) { EXPECT_EQ(fault_with("depth = 2", "depth = 2"), ""); }

TEST(CheckChannels, ARingTooShortForALateRelease) {
  EXPECT_FAULT(fault_with("depth = 2", "depth = 1"), "would wait for ever");
}

TEST(CheckChannels, AMissingPut) { EXPECT_FAULT(fault_with("put %ring", ""), "never puts or releases"); }

TEST(CheckChannels, AMissingLastRelease) {
  EXPECT_FAULT(fault_with("\"runs\"} () {\n      release %ring", "\"runs\"} () {"), "never puts or releases");
}

TEST(CheckChannels, AReleaseAfterALoopOfNoTrips) {
  EXPECT_FAULT(fault_with(", test = \"runs\"", ""), "a slot that its role does not hold");
}

TEST(CheckChannels, AReleaseUnderADotInFlight) {
  EXPECT_FAULT(fault_with("pending = 1", "pending = 2"), "a dot in flight still reads");
}

TEST(CheckChannels, ATileReadAfterItsRelease) {
  EXPECT_FAULT(fault_with("take_turn", "release %ring\n take_turn"), "whose slot it has given away");
}

TEST(CheckChannels, AProducerThatSkipsAnIteration) {
  EXPECT_FAULT(fault_with("{site = 1} (%i", "{site = 1, peeled = 1} (%i"), "'get' would wait for ever");
}

TEST(CheckChannels, RolesThatFollowDifferentLoops) {
  EXPECT_NE(fault_with("{site = 1} (%i", "{site = 2} (%i"), "");
}

TEST(CheckChannels, ATileThatNobodyReads) {
  const char* const extra = "%extra = acquire %ring : shared<64x64xf16, 1>\n put %ring\n for %zero";
  EXPECT_FAULT(fault_with("for %zero", extra), "filled more often than it is read");
}

TEST(CheckChannels, ALocalRing) {
  EXPECT_EQ(fault_with("lead = 2", "lead = 2", kLocalRing), "");
  EXPECT_FAULT(fault_with("lead = 2", "lead = 3", kLocalRing), "overwrites a slot that may still be read");
  EXPECT_FAULT(fault_with("put %ring", "", kLocalRing), "does not wait for the copies");
  EXPECT_FAULT(fault_with("pending = 0", "pending = 1", kLocalRing), "a dot in flight still reads");
}

TEST(CheckChannels, ATurnThatIsNeverPassed) {
  EXPECT_FAULT(fault_with("pass_turn", ""), "'take_turn' would wait for ever");
}

}  // namespace
}  // namespace tilewright
