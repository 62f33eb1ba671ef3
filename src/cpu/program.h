// program.h: a kernel as a list of steps.
#pragma once

#include "cpu/observer.h"

namespace tilewright::cpu {

/// Every buffer starts at a multiple of this.
constexpr size_t kAlignment = 64;

struct Program {
  Kernel kernel;  ///< Lowered. The steps refer to its ops.
  std::vector<Step> steps;
  size_t memory_bytes = 0;  ///< What a worker needs for all buffers.
  int64_t elements = 0;     ///< Of all results together, as a rough measure of the work in one program.
  std::unordered_map<const Op*, Provenance> accesses;  ///< To global memory, but for those of asm.
};

Program make_program(const Kernel& kernel);

void run_program(const Program& program, const Launch& launch, const Observation& observation = {});

}  // namespace tilewright::cpu
