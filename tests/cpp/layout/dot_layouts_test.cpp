// Layouts against brute-force tables.
#include "layout/dot_layouts.h"

#include <gtest/gtest.h>

#include <set>

#include "layout/hardware_layouts.h"

namespace tilewright {
namespace {

uint32_t element_at(const LinearLayout& layout, int thread, int index) {
  return layout.threads()(thread) ^ layout.registers(index);
}

int64_t distinct_elements(const LinearLayout& layout) {
  std::set<uint32_t> seen;
  for (int thread = 0; thread < 1 << layout.threads().bits(); ++thread)
    for (int index = 0; index < layout.register_count(); ++index)
      seen.insert(element_at(layout, thread, index));
  return static_cast<int64_t>(seen.size());
}

TEST(DotLayouts, AccumulatorsAreWhereTheHardwarePutsThem) {
  const LinearLayout layout = accumulator_layout(128, 64, 8);
  for (int thread = 0; thread < 256; ++thread) {
    for (int i = 0; i < 32; ++i) {
      const int row = 16 * (thread / 32) + thread % 32 / 4 + 8 * (i / 2 % 2);
      const int column = 8 * (i / 4) + 2 * (thread % 4) + i % 2;
      ASSERT_EQ(element_at(layout, thread, i), static_cast<uint32_t>(64 * row + column));
    }
  }
}

TEST(DotLayouts, SumsFeedTheNextDotWithoutMoving) {
  EXPECT_EQ(wgmma_layouts({1, 128, 64, 128, 2}, 8).a, accumulator_layout(128, 128, 8));
  const LinearLayout sums = mma_layouts({1, 64, 32, 16, 2}, 4, true).sums;
  EXPECT_TRUE(register_map(mma_layouts({1, 64, 128, 32, 2}, 4, true).a, identity_map(11), sums));
}

TEST(DotLayouts, EveryElementHasAHome) {
  for (const DotShape& shape :
       {DotShape{1, 4, 2, 32, 1}, {2, 16, 64, 16, 2}, {1, 128, 32, 8, 4}, {8, 32, 8, 64, 2}}) {
    for (const int warps : {1, 4, 16}) {
      for (const DotLayouts& layouts :
           {mma_layouts(shape, warps, false), mma_layouts(shape, warps, true), fma_layouts(shape, warps)}) {
        EXPECT_EQ(distinct_elements(layouts.a), shape.batch * shape.rows * shape.depth);
        EXPECT_EQ(distinct_elements(layouts.b), shape.batch * shape.depth * shape.columns);
        EXPECT_EQ(distinct_elements(layouts.sums), shape.batch * shape.rows * shape.columns);
      }
    }
  }
}

TEST(SharedLayout, ChunksAreSwizzledAsTmaDoes) {
  const SharedLayout layout({16, 128}, 1, 2);
  for (uint32_t row = 0; row < 16; ++row)
    for (uint32_t column = 0; column < 128; ++column)
      ASSERT_EQ(layout.offsets(128 * row + column),
                column / 64 * 2048 + 128 * row + 16 * (column % 64 / 8 ^ row % 8) + 2 * (column % 8));
}

TEST(SharedLayout, AnyTileFillsItsBytesOnce) {
  for (const Extents& shape : {Extents{256}, {4, 2}, {2, 8, 32}}) {
    for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
      const SharedLayout layout(shape, axis, 4);
      std::set<uint32_t> offsets;
      for (int element = 0; element < layout.bytes() / 4; ++element) offsets.insert(layout.offsets(element));
      EXPECT_EQ(4 * offsets.size(), static_cast<size_t>(layout.bytes()));
      EXPECT_EQ(*offsets.rbegin(), static_cast<uint32_t>(layout.bytes() - 4));
    }
  }
}

}  // namespace
}  // namespace tilewright
