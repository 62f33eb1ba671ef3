// combiner.h: what reductions and scans share.
//
// The bits of the axis say how elements meet: register bits within a thread, lane bits by shuffles, and warp
// bits through shared memory. A partial result keeps the element numbers of the tile, less the merged bits.
#pragma once

#include "cuda/emitter.h"

namespace tilewright {

/// An array for each operand of the op.
using Arrays = std::vector<std::string>;
/// An expression for each operand.
using Spelling = std::function<std::string(size_t)>;

Spelling elements_at(const Arrays& arrays, const std::string& index);

/// The layout that remains when the element bits in `merged` are gone.
LinearLayout without_bits(const LinearLayout& layout, uint32_t merged);

/// For each register of `layout`, the one of `other` that agrees in all the bits that both have.
BitMap matching_registers(const LinearLayout& layout, const LinearLayout& other);

/// One op's operands, which are always handled side by side.
class Combiner {
 public:
  /// Defines the op's region as a lambda that combines into its first arguments.
  Combiner(Emitter& e, const Op& op);

  /// The element bits of the op's axis.
  uint32_t axis_bits() const;
  Spelling operands(const std::string& index) const;
  Arrays declare(int count) const;
  /// Declares arrays with element i of each set to `value`.
  Arrays define(int count, const Spelling& value) const;

  /// These two give a statement.
  std::string assign(const Spelling& to, const Spelling& from) const;
  std::string combine(const Spelling& to, const Spelling& left, const Spelling& right) const;

  /// Takes the arrays to another layout, through the scratch area from `offset` on. It must be free.
  Arrays convert(const Arrays& arrays, const LinearLayout& from, const LinearLayout& to, int offset) const;

 private:
  std::vector<std::string> each(const Spelling& spell) const;

  Emitter& e_;
  const Op& op_;
  std::string name_;
};

}  // namespace tilewright
