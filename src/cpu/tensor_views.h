// tensor_views.h: finds an access that stays within a tensor's storage, but is no element of the tensor.
#pragma once

#include "cpu/execute.h"
#include "cpu/program.h"

namespace tilewright::cpu {

/// Throws a KernelFault for such an access. Memory is left as it was.
void check_views(const Program& program, const Launch& launch, const TensorViews& views);

}  // namespace tilewright::cpu
