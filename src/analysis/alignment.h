// alignment.h: runs of consecutive or equal elements in a tile, and what divides them.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// What is known along one axis. Each number is a power of two, and a run starts at a multiple of its
/// length. In 8 9 10 11 20 21 22 23, `consecutive` is 4 and `divisor` is 4.
struct AxisFacts {
  int64_t consecutive = 1;  ///< In runs this long, each element is the previous plus one (modulo overflow).
  int64_t divisor = 1;      ///< Divides the first element of each such run; for a pointer, its byte address.
  int64_t equal = 1;        ///< Runs this long hold one value.
  int64_t falling = 1;      ///< In runs this long, no true element of a mask follows a false one.
  bool dense = false;       ///< A guess, for coalescing only: most neighbours are consecutive.

  bool operator==(const AxisFacts&) const = default;
};

constexpr int64_t kLineBytes = 128;

class Alignment {
 public:
  explicit Alignment(const Kernel& kernel);

  /// A scalar has one axis.
  const AxisFacts& of(const Value& value, int axis) const { return facts_.at(&value)[axis]; }
  /// The axis along which a tensor of pointers is most nearly consecutive; the last if none is.
  int dense_axis(const Value& pointers) const;
  /// How many elements along `axis` one aligned access of at most 16 bytes may move. If `ragged`, the mask
  /// may end within it.
  int vector_width(const Value& pointers, const Value& mask, int axis, bool ragged = true) const;
  /// How many elements along `axis` are neighbours, up to the size of a cache line.
  int line_width(const Value& pointers, int axis) const;

 private:
  using Facts = std::vector<AxisFacts>;

  void visit(const Block& block);
  void visit_control_flow(const Op& op);
  void trust_hint(const Op& op);
  bool merge_sources(const Value& value);
  Facts transfer(const Op& op, const Value& result) const;
  AxisFacts elementwise(const Op& op, int axis) const;

  std::unordered_map<const Value*, Facts> facts_;
};

}  // namespace tilewright
