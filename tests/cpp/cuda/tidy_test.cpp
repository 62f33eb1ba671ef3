#include "cuda/tidy.h"

#include <gtest/gtest.h>

namespace tilewright {
namespace {

/// What becomes of statements in a function's body.
std::string tidied(const std::string& statements) {
  const std::string body = unroll_single_trips("{ " + statements + "\n}");
  return body.substr(2, body.size() - 4);
}

TEST(Tidy, ALoopOfOneTripIsItsBody) {
  EXPECT_EQ(tidied("TW_EACH(box, 1) load(tile + 8192 * box, at[box]);"), "load(tile, at[0]);");
  EXPECT_EQ(tidied("TW_EACH(k, 4) TW_EACH(m, 1) f(k + (m << 6));"), "TW_EACH(k, 4) f(k);");
  EXPECT_EQ(tidied("TW_EACH_STEP(i, 2, 2) { f(i); g(x.i); } h(i);"), "{ f(0); g(x.i); } h(i);");
  EXPECT_EQ(tidied("TW_EACH(i, 1) if (x) f(i); else g(i);"), "if (x) f(0); else g(0);");
}

TEST(Tidy, LeavesWhatWouldChangeItsMeaning) {
  for (const char* text : {"TW_EACH(i, 1) TW_EACH(i, 4) f(i);", "TW_EACH(i, 1) while (x) f(i);",
                           "TW_EACH(i, 1) { if (x) break; }", "f(a + 0 * b, a ^ 0 + b, 1.0 + 0.5, f(0));",
                           "f((a, b)); asm(\"x + 0;\" : \"r\"(0), \"r\"(y));  // a + 0;"})
    EXPECT_EQ(tidied(text), text);
}

TEST(Tidy, NamesKeepANumberOnlyWhereTheyClash) {
  Names names;
  const std::string acc = names.fresh("acc", 0), again = names.fresh("acc", 0), min = names.fresh("min", 0);
  const std::string keyword = names.fresh("new", 0), macro = names.fresh("NAN", 0),
                    ring = names.fresh("ring", 0);
  EXPECT_EQ(names.shorten(acc + " = min(" + again + ", " + min + ", " + keyword + ", " + macro + ", " + ring +
                          "_put);"),
            "acc = min(acc_1, min_1, new_1, NAN_1, ring_put);");
}

TEST(Tidy, RolesShareNamesWithEachOtherButNotWithTheKernel) {
  Names names;
  const std::string first = names.fresh("n", 1), second = names.fresh("n", 2), outer = names.fresh("n", 0);
  EXPECT_EQ(names.shorten(first + " " + second + " " + outer), "n n n_1");
}

}  // namespace
}  // namespace tilewright
