// What conversions cost. tests/language/test_exchanges.py checks that they move the right elements.
#include "layout/conversion.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace tilewright {
namespace {

LinearLayout shuffled_layout(int register_bits, std::mt19937& random) {
  std::vector<uint32_t> bits = identity_map(register_bits + 7).images;
  std::ranges::shuffle(bits, random);
  return {{{bits.begin() + 7, bits.end()}},
          {{bits.begin(), bits.begin() + 5}},
          {{bits.begin() + 5, bits.begin() + 7}}};
}

/// One cycle for each instruction, and one for each row of banks that it fills.
int cost_without_conflicts(const SharedAccess& access, int bytes) {
  return (1 + std::max(1, access.elements * bytes / 4)) * (1 << access.order.bits()) / access.elements;
}

TEST(Conversion, CostsNoMoreThanScalarsWithoutBankConflicts) {
  for (int seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    const int register_bits = 1 + seed % 5;
    const int bytes = 4 << seed % 2;
    const LinearLayout from = shuffled_layout(register_bits, random);
    const Conversion plan = plan_conversion(from, shuffled_layout(register_bits, random), bytes);
    EXPECT_LE(plan.store.cost + plan.load.cost, 2 * (1 + bytes / 4) * from.register_count())
        << "seed " << seed;
  }
}

TEST(Conversion, AccumulatorsLeaveAsMatricesWhereTheGpuStoresThem) {
  const LinearLayout accumulators{{{1, 512, 8, 16, 32}}, {{2, 4, 64, 128, 256}}, {{1024, 2048}}};
  const LinearLayout rows{{{1, 2, 4, 1024, 2048}}, {{8, 16, 32, 64, 128}}, {{256, 512}}};
  const Conversion plan = plan_conversion(accumulators, rows, 2, 90);
  EXPECT_EQ(plan.store.kind, SharedAccess::Kind::Matrices);
  for (const SharedAccess& access : {plan.store, plan.load}) {
    EXPECT_EQ(access.elements, 8);
    EXPECT_EQ(access.cost, cost_without_conflicts(access, 2));
  }
  EXPECT_EQ(plan_conversion(accumulators, rows, 2, 80).store.kind, SharedAccess::Kind::Vector);
}

TEST(Conversion, ShufflesOnlyWithinAWarp) {
  const LinearLayout from{{{1}}, {{2, 4, 8, 16, 32}}, {{64}}};
  EXPECT_TRUE(plan_shuffles(from, {{{32}}, {{1, 2, 4, 8, 16}}, {{64}}}, 4).has_value());
  EXPECT_FALSE(plan_shuffles(from, {{{64}}, {{2, 4, 8, 16, 32}}, {{1}}}, 4).has_value());
}

}  // namespace
}  // namespace tilewright
