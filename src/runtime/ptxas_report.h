// ptxas_report.h: what `ptxas -v` says about a kernel.
#pragma once

#include <string>
#include <vector>

namespace tilewright {

struct PtxasReport {
  int registers = 0;  ///< For each thread, at entry. 0 if the log does not say.
  int stack_bytes = 0;
  int spill_store_bytes = 0;
  int spill_load_bytes = 0;
  /// Its warnings and advice, such as that it serialized wgmma instructions.
  std::vector<std::string> remarks;
};

/// Reads the log of a program with one entry point. Spills in the functions that it calls are added in.
PtxasReport parse_ptxas_log(const std::string& log);

}  // namespace tilewright
