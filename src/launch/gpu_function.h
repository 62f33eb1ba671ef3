// gpu_function.h: launches a loaded kernel as its plan says.
#pragma once

#include <span>

#include "launch/driver.h"
#include "launch/launch_plan.h"
#include "launch/program_counters.h"

namespace tilewright {

struct LaunchAttributes {
  bool cooperative = false;  ///< The driver refuses a grid that cannot be resident all at once.
  bool dependent = false;    ///< It may start before the previous kernel in the stream has ended.
};

/// One launch as the driver takes it. It points into the Launch that it was made from.
struct GpuLaunch {
  Grid programs{};
  std::vector<CUtensorMap> tensor_maps;
  std::vector<void*> parameters;
};

class GpuFunction {
 public:
  /// `function` is loaded on GPU `ordinal`, with its shared-memory limit raised to what `plan` needs.
  GpuFunction(const Driver& driver, CUfunction function, int ordinal, const LaunchPlan& plan,
              LaunchAttributes attributes);

  /// Both need the function's context to be current. Neither allocates on the GPU or waits, so a graph can
  /// capture them. The driver copies the parameters, so what was prepared can be started on many streams.
  void prepare(const Launch& launch, std::span<const TensorMapFields> tensor_maps, GpuLaunch& prepared) const;
  /// A persistent grid leaves `reserved_sms` to other work. Gives false if it found no free counter, and so
  /// ran as one block a program.
  bool start(const GpuLaunch& prepared, CUstream stream, int reserved_sms = 0) const;

  bool is_persistent() const { return counters_ != nullptr; }

 private:
  using AttributeList = std::array<CUlaunchAttribute, 3>;

  CUlaunchConfig configure(AttributeList& list, LaunchAttributes attributes) const;
  int count_resident_clusters() const;
  int64_t persistent_blocks(int64_t programs, int reserved_sms) const;
  void launch(const Grid& blocks, void* const* parameters, CUstream stream) const;

  const Driver* driver_;
  CUfunction function_;
  unsigned threads_;
  unsigned shared_bytes_;
  unsigned cluster_;
  bool even_rounds_;
  bool takes_over_;
  bool is_blackwell_ = false;
  LaunchAttributes attributes_;
  ProgramCounters* counters_ = nullptr;  ///< These three are only for a persistent kernel.
  int sms_ = 0;
  int resident_clusters_ = 0;
};

}  // namespace tilewright
