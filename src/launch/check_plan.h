// check_plan.h: applies a launch plan to one launch. `values` are its expressions, evaluated.
#pragma once

#include <optional>

#include "launch/interval.h"

namespace tilewright {

/// Checks once every index in the plan, so that launches need not. A bad one is an InternalError.
void verify(const LaunchPlan& plan);

bool holds(const Guard& guard, std::span<const Interval> values, const Launch& launch);

/// The guards whose assumptions are to be denied: the first failed one that selects, or else all that fail.
std::vector<const Guard*> failed_guards(const LaunchPlan& plan, std::span<const Interval> values,
                                        const Launch& launch);

/// The arguments whose storage the guards read, in order.
std::vector<size_t> arguments_needing_storage(const LaunchPlan& plan);

/// The part of a plan that depends on pointers, which are all that differs between most launches.
struct PointerDependents {
  std::vector<size_t> scalars;  ///< The other arguments.
  std::vector<ExprId> exprs;
  std::vector<size_t> guards;
};

PointerDependents pointer_dependents_of(const LaunchPlan& plan);

/// The grid and arguments that the kernel itself gets, if they are not the user's.
/// Call this and the next only where the plan's guards hold.
std::optional<Launch> retiled_launch(const LaunchPlan& plan, std::span<const Interval> values,
                                     const Launch& launch);

std::vector<TensorMapFields> evaluate_tensor_maps(const LaunchPlan& plan, std::span<const Interval> values);

}  // namespace tilewright
