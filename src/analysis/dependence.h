// dependence.h: which values may differ when some scalars, such as program ids, do.
//
// A result also depends on what decides its branch or its loop's length. A carried value does not: in the
// iterations that two programs both run, it is equal if its sources are.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// A snapshot. Values that are made later depend on nothing.
class Dependence {
 public:
  /// Bit i of a set stands for `sources[i]`, which may be null. There are at most 32.
  using Set = uint32_t;

  /// For some values, the sources that they are taken not to depend on.
  using Agreed = std::unordered_map<const Value*, Set>;

  Dependence(const Block& block, const Values& sources, Agreed agreed = {});

  Set of(const Value* value) const;
  Set of_operands(const Op& op) const;
  /// What decides whether and how often the regions of this branch or loop run.
  Set of_decision(const Op& op) const;
  /// The same for all those around `op`.
  Set of_control(const Op& op) const;

 private:
  void visit(const Block& block);
  void add(const Value& value, Set set);

  std::unordered_map<const Value*, Set> sets_;
  Agreed agreed_;
  bool changed_ = true;
};

}  // namespace tilewright
