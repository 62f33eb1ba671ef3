// index_forms.h: tensors of integers, pointers and masks as polynomials.
//
// In `a + ((pid * 128 + arange(128)) % M)[:, None] * stride + (k + arange(64))[None, :]`, the element at
// (lane0, lane1) is `a` plus
//
//     128 * pid * stride + lane0 * stride + k + lane1
//
// on two conditions. The sum was computed in int32 and then widened, so it must fit an int32: that is a
// Fit. And `% M` must leave its operand alone, which it does for 0 <= 128 * pid + lane0 < M: that is a
// Wrap. Addition and multiplication commute with overflow, so only widening and comparing need a Fit.
// Whoever uses a form must prove or guard its conditions.
//
// The unknowns are lanes, the trip counters of loops, and scalars that are not sums or products.
#pragma once

#include "analysis/assumptions.h"
#include "analysis/polynomial.h"

namespace tilewright {

struct Unknown {
  enum class Kind : uint8_t { Lane, Trip, Scalar, Vector };

  Kind kind = Kind::Scalar;
  int axis = 0;  ///< Lane: the position along this axis of the tile. Vector: its element at that position.
  Value* value =
      nullptr;  ///< Trip: the index of a loop, whose finished iterations it counts. Scalar: itself.

  auto operator<=>(const Unknown&) const = default;
};

/// low <= value <= high.
struct Fit {
  Polynomial value;
  int64_t low = 0;
  int64_t high = 0;
};

/// The form holds only for the lanes of `axis` where 0 <= start + lane < limit.
struct Wrap {
  int axis = 0;
  Polynomial start;
  Polynomial limit;
};

struct Form {
  Polynomial value;  ///< Equal to the element, modulo the width of its type.
  std::vector<Fit> fits;
  std::vector<Wrap> wraps;
};

struct PointerForm {
  Value* base = nullptr;  ///< A scalar pointer.
  Form offset;            ///< In elements.
};

/// A mask is true where all its conditions are.
struct MaskForm {
  std::vector<Form> negative;  ///< Conditions `value < 0`.
  bool complete = true;        ///< False if it has further conditions of other kinds.
};

class IndexForms {
 public:
  IndexForms() = default;
  /// A vector for which `may_be_unknown` holds is an unknown itself, if it has no form without a Wrap.
  explicit IndexForms(std::function<bool(const Value&)> may_be_unknown)
      : may_be_unknown_(std::move(may_be_unknown)) {}

  std::optional<PointerForm> pointers(Value* tile);
  MaskForm mask(Value* tile);
  std::optional<Form> integers(Value* tile);
  /// Bounds `polynomial` over a launch and the lanes of a tile of that shape, if the host can.
  std::optional<ExprId> range_of(const Polynomial& polynomial, const Shape& shape, Assumptions& host) const;

  const Unknown& unknown(int id) const { return unknowns_[id]; }
  Polynomial lane(int axis) { return name({Unknown::Kind::Lane, axis}); }
  Polynomial trip(Value* loop_index) { return name({Unknown::Kind::Trip, 0, loop_index}); }
  bool is_lane(int id) const { return unknowns_[id].kind == Unknown::Kind::Lane; }
  /// Whether the unknown may take more than one value in a launch, as far as the host can tell.
  bool varies(int id) const { return varies_[id]; }
  /// If `index` is one lane plus terms without lanes, that lane's axis.
  std::optional<int> lone_axis(const Polynomial& index);

 private:
  /// For each axis of a value, the axis of the analysed tile that it runs along, or -1 if its extent is 1.
  using Axes = std::vector<int>;

  Polynomial name(const Unknown& unknown);
  static std::optional<ExprId> range_of(const Unknown& unknown, const Shape& shape, Assumptions& host);
  std::optional<Form> integers(Value* value, const Axes& axes);
  std::optional<Form> expand(Value* value, const Axes& axes);
  std::optional<Form> exact(Value* value, const Axes& axes, bool as_unsigned = false);
  std::optional<Form> carried(Value* argument);
  std::optional<Form> wrapped(Value* index, const std::optional<Form>& limit, const Axes& axes);
  std::optional<Form> negative_if(const Op& comparison, const Axes& axes);
  std::optional<PointerForm> pointers(Value* value, const Axes& axes);
  void add_conditions(Value* value, const Axes& axes, MaskForm& mask, int& budget);

  std::function<bool(const Value&)> may_be_unknown_;
  std::vector<Unknown> unknowns_;
  std::map<Unknown, int> ids_;
  std::vector<bool> varies_;
  LaunchConstants constants_;
  std::map<std::pair<const Value*, Axes>, std::optional<Form>> known_;
  std::map<std::pair<const Value*, Axes>, std::optional<PointerForm>> known_pointers_;
};

/// For a splat, broadcast, transpose, or reshape that only adds or drops axes of extent 1: the result's axis
/// for each axis of the operand, or -1 where the operand's extent is 1. Nothing for any other op.
std::optional<std::vector<int>> result_axes(const Op& op);

}  // namespace tilewright
