// interval.h: evaluates a launch plan's expressions for one launch.
#pragma once

#include <span>

#include "launch/launch_plan.h"

namespace tilewright {

/// The integers [low, high], or any integer at all.
struct Interval {
  int64_t low = 0;
  int64_t high = 0;
  bool bounded = true;

  static Interval unbounded() { return {0, 0, false}; }
  bool is_single() const { return bounded && low == high; }
  bool operator==(const Interval&) const = default;
};

/// One interval for each expression. It holds every value that the expression can take, and is a
/// single value wherever the operands of an arithmetic expression are.
std::vector<Interval> evaluate(std::span<const HostExpr> exprs, const Launch& launch);

/// Brings `values` up to date, if only the expressions in `changed`, which is in order, can differ.
void evaluate_again(std::span<const HostExpr> exprs, std::span<const ExprId> changed, const Launch& launch,
                    std::vector<Interval>& values);

}  // namespace tilewright
