// emit_tensor_maps.h: the tensor maps that the host passes, and those that the producer writes.
#pragma once

#include "analysis/assumptions.h"
#include "cuda/emitter.h"

namespace tilewright {

/// Adds a recipe to `launch` for each op that uses TMA, and gives the names of their parameters.
std::vector<std::string> name_tensor_maps(Emitter& e, const Kernel& kernel, Assumptions& host,
                                          LaunchPlan& launch);
void prefetch_tensor_maps(Emitter& e, const Kernel& kernel);

// Around the code of a role, which may have built views.
void lease_tensor_maps(Emitter& e, const Op& role);
void return_tensor_maps(Emitter& e, const Op& role);
void emit_built_view(Emitter& e, const Op& view);

}  // namespace tilewright
