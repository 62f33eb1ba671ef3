// ptx_kernel.h: a whole kernel in PTX, as threads of the simulated GPU run it.
//
// The interpreter of src/ptx computes in registers and branches. Every other instruction is decoded once,
// into a step that calls the same Machine as a kernel in C++ does.
#pragma once

#include <string>
#include <vector>

#include "ptx/parse_kernel.h"
#include "sim/ptx_steps.h"

namespace tilewright::sim {

class PtxKernel {
 public:
  /// An instruction that has no model is Unsupported, by name.
  explicit PtxKernel(const std::string& text);
  PtxKernel(const PtxKernel&) = delete;
  PtxKernel& operator=(const PtxKernel&) = delete;

  const ptx::Kernel& code() const { return code_; }
  /// It has no `call`.
  const tw::sim::Entry& entry() const { return entry_; }

  /// Runs the machine's current thread to its end.
  void run(Machine& machine, const Job& job, Thread& thread) const;

 private:
  class Host;

  ptx::Kernel code_;
  std::vector<int> parameter_bytes_;
  tw::sim::Entry entry_{};
  std::vector<Step> steps_;  ///< These two are by instruction.
  std::vector<Site> sites_;
};

}  // namespace tilewright::sim
