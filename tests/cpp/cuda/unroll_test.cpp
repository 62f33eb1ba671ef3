#include "cuda/unroll.h"

#include <gtest/gtest.h>

namespace tilewright {
namespace {

TEST(Unroll, WritesOutAShortLoopAndFoldsItsSubscripts) {
  EXPECT_EQ(unroll_register_loops("TW_EACH(i, 2) y[i] = x[(i << 1) + 1]; f();"),
            "{ y[0] = x[1]; y[1] = x[3];} f();");
}

TEST(Unroll, LeavesLongLoopsAndThoseThatBreak) {
  for (const char* text : {"TW_EACH(i, 64) y[i] = f(i); g();", "TW_EACH(i, 2) { if (x[i]) break; } g();"})
    EXPECT_EQ(unroll_register_loops(text), text);
}

TEST(Unroll, DropsOnlyIndicesThatNothingReads) {
  const std::string text =
      unroll_register_loops("{ u32 at[3]; TW_EACH(i, 3) at[i] = n + i; f(at[0], at[2]); }");
  EXPECT_NE(text.find("at[2] = n + 2;"), std::string::npos);
  EXPECT_EQ(text.find("at[1] ="), std::string::npos);
}

}  // namespace
}  // namespace tilewright
