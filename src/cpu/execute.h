// execute.h: runs tile IR on the CPU, a whole tile at a time.
#pragma once

#include "ir/ir.h"
#include "support/launch.h"

namespace tilewright {

namespace cpu {
struct Program;
}

/// The elements of a tensor, from its address on.
struct TensorView {
  struct Axis {
    int64_t size = 0;
    int64_t stride = 0;  ///< In bytes.
  };

  std::vector<Axis> axes;
  int64_t element_bytes = 1;
};

using TensorViews = std::map<int, TensorView>;  ///< By parameter.

struct Checks {
  bool races = false;  ///< Between programs: see races.h.
  TensorViews views;   ///< An access through one of these parameters must be to an element of its tensor.
  /// Only check: print nothing and leave memory as it was, because the simulator runs the launch itself.
  bool is_dry = false;
};

/// A kernel that is ready to run many times. It keeps no reference to the kernel.
class Executor {
 public:
  /// Scheduled code is Unsupported, and so are PTX instructions and libdevice functions that we do not know.
  explicit Executor(const Kernel& kernel);

  /// As `execute`. Several threads may call it at once.
  void run(const Launch& launch) const;
  /// A failed check is a KernelFault. Gives a warning of a race that a kernel may have on purpose.
  std::optional<std::string> run(const Launch& launch, const Checks& checks) const;
  size_t parameter_count() const;

 private:
  int64_t count_programs(const Launch& launch) const;

  std::shared_ptr<const cpu::Program> program_;
};

/// Runs every program of the grid, starting them in order of their ids. An access outside the
/// arguments' storage, or a failed assert, is a KernelFault. Scheduled code is Unsupported.
void execute(const Kernel& kernel, const Launch& launch);

}  // namespace tilewright
