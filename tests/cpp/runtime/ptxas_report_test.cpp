#include "runtime/ptxas_report.h"

#include <gtest/gtest.h>

namespace tilewright {
namespace {

TEST(PtxasReport, ReadsRegistersAndSpills) {
  const PtxasReport report = parse_ptxas_log(R"(ptxas info    : 0 bytes gmem
ptxas info    : Compiling entry function 'warning_count' for 'sm_90a'
ptxas info    : Function properties for warning_count
ptxas         .     264 bytes stack frame, 520 bytes spill stores, 524 bytes spill loads
ptxas info    : Used 168 registers, used 3 barriers, 264 bytes cumulative stack size
ptxas info    : Function properties for helper
    8 bytes stack frame, 4 bytes spill stores, 4 bytes spill loads
)");
  EXPECT_EQ(report.registers, 168);
  EXPECT_EQ(report.stack_bytes, 272);
  EXPECT_EQ(report.spill_store_bytes, 524);
  EXPECT_EQ(report.spill_load_bytes, 528);
  EXPECT_TRUE(report.remarks.empty());
}

TEST(PtxasReport, KeepsAdviceAndWarnings) {
  const PtxasReport report = parse_ptxas_log(
      "ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized\n"
      "ptxas warning : Value of minnctapersm is out of range\n"
      "k.cu(3): warning #177-D: variable was declared but never referenced\n");
  EXPECT_EQ(report.remarks,
            (std::vector<std::string>{
                "(C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized",
                "Value of minnctapersm is out of range"}));
  EXPECT_EQ(report.registers, 0);
}

}  // namespace
}  // namespace tilewright
