// host_checks.h: runs a launch on the CPU executor with the checks that the environment asks for.
#pragma once

#include "bindings/signature.h"
#include "cpu/execute.h"

namespace tilewright::python {

/// Of those pointers that are tensors.
TensorViews views_of(const Pointers& pointers);

/// Other Python threads run meanwhile. `is_dry` is that of Checks.
void run_with_checks(const Executor& executor, const Launch& launch, const Pointers& pointers, bool is_dry);

}  // namespace tilewright::python
