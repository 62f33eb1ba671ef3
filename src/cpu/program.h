// program.h: a kernel as a list of steps.
#pragma once

#include "cpu/step.h"

namespace tilewright::cpu {

/// Every buffer starts at a multiple of this.
constexpr size_t kAlignment = 64;

struct Program {
  Kernel kernel;  ///< Lowered. The steps refer to its ops.
  std::vector<Step> steps;
  size_t memory_bytes = 0;  ///< What a worker needs for all buffers.
  int64_t elements = 0;     ///< Of all results together, as a rough measure of the work in one program.
};

Program make_program(const Kernel& kernel);

}  // namespace tilewright::cpu
