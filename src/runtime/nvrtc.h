// nvrtc.h: compiles CUDA C++ to a cubin. It needs no GPU and no driver.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/ptxas_report.h"

namespace tilewright {

struct AssemblyOptions {
  int sm = 90;
  bool line_info = true;
  int entry_registers = 0;  ///< If not 0, the kernel would hang with fewer registers a thread.
  int max_registers = 0;    ///< If not 0, the user's limit.
  std::vector<std::string> ptxas_options;
};

struct Assembly {
  std::string ptx;
  std::string cubin;
  PtxasReport report;
};

class Nvrtc {
 public:
  /// Opens the first of `candidates`, paths or library names, that loads. If none does, that is a
  /// UserError that names the fix.
  explicit Nvrtc(const std::vector<std::string>& candidates);

  const std::string& path() const { return path_; }
  std::pair<int, int> version() const;

  /// Source that does not compile is an InternalError, since we wrote it.
  Assembly assemble(const std::string& cuda, const std::string& file, const AssemblyOptions& options) const;

 private:
  struct Functions;
  std::shared_ptr<const Functions> api_;
  std::string path_;
};

}  // namespace tilewright
