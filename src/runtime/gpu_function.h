// gpu_function.h: launches a loaded kernel as its plan says.
#pragma once

#include <span>

#include "runtime/driver.h"
#include "runtime/launch_plan.h"

namespace tilewright {

struct LaunchAttributes {
  bool cooperative = false;  ///< The driver refuses a grid that cannot be resident all at once.
  bool dependent = false;    ///< It may start before the previous kernel in the stream has ended.
};

class GpuFunction {
 public:
  /// `function` is loaded on GPU `ordinal`, with its shared-memory limit raised to what `plan` needs.
  GpuFunction(const Driver& driver, CUfunction function, int ordinal, const LaunchPlan& plan,
              LaunchAttributes attributes);

  /// Needs a current context. It neither allocates on the GPU nor waits, so a graph can capture it.
  void launch(const Launch& launch, std::span<const TensorMapFields> tensor_maps, CUstream stream) const;

 private:
  using AttributeList = std::array<CUlaunchAttribute, 3>;

  CUlaunchConfig configure(AttributeList& list, LaunchAttributes attributes) const;
  int count_resident_clusters(int ordinal) const;

  const Driver* driver_;
  CUfunction function_;
  unsigned threads_;
  unsigned shared_bytes_;
  unsigned cluster_;
  LaunchAttributes attributes_;
  int resident_clusters_ = 0;  ///< 0 unless the kernel is persistent.
};

}  // namespace tilewright
