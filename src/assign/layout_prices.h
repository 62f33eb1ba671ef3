// layout_prices.h: what a kernel's layouts cost, in the time that a warp takes to issue one instruction.
//
// It counts what layouts change: vectors, the lines and sectors that each access touches, conversions,
// shuffles, and arithmetic that threads repeat because they hold copies. It only ranks the layouts of one
// kernel.
#pragma once

#include "analysis/steps.h"
#include "assign/choose_layouts.h"

namespace tilewright {

struct LayoutPrice {
  double total = 0;
  /// By shape, without its axes of extent 1: the part of the total that other layouts might save.
  std::map<Shape, double> waste;
};

Shape squeezed(Shape shape);

class LayoutPricer {
 public:
  LayoutPricer(const Kernel& kernel, const Alignment& alignment)
      : steps(kernel, alignment), alignment_(alignment) {}

  /// For a load, a store or an atomic on a tensor.
  double of_access(const Op& access, const LinearLayout& layout) const;
  static double of_conversion(const Type& type, const LinearLayout& from, const LinearLayout& to);
  /// `ops` are all of the kernel's.
  LayoutPrice of_kernel(const std::vector<Op*>& ops, const LayoutChoices& choices) const;

  const Steps steps;

 private:
  class Tally;

  /// How many of a thread's elements it must compute. The others repeat one of those, or add a constant to
  /// it.
  double distinct_registers(const Value& value, const LinearLayout& layout) const;

  const Alignment& alignment_;
};

}  // namespace tilewright
