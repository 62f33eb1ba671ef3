// execute.h: runs tile IR on the CPU, a whole tile at a time.
#pragma once

#include "ir/ir.h"
#include "support/launch.h"

namespace tilewright {

namespace cpu {
struct Program;
}

/// A kernel that is ready to run many times. It keeps no reference to the kernel.
class Executor {
 public:
  /// Scheduled code is Unsupported, and so are PTX instructions and libdevice functions that we do not know.
  explicit Executor(const Kernel& kernel);

  /// As `execute`. Several threads may call it at once.
  void run(const Launch& launch) const;
  size_t parameter_count() const;

 private:
  std::shared_ptr<const cpu::Program> program_;
};

/// Runs every program of the grid, starting them in order of their ids. An access outside the
/// arguments' storage, or a failed assert, is a KernelFault. Scheduled code is Unsupported.
void execute(const Kernel& kernel, const Launch& launch);

}  // namespace tilewright
