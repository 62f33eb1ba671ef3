#include "views/views.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/dead_lanes.h"

namespace tilewright {
namespace {

/// A constant step of this many elements starts an axis of its own, to keep coordinates small.
constexpr int64_t kLongestInnerStep = 1 << 16;

/// Such a start needs its constant origin too, if it is to stay at or above zero.
bool walks_backwards(const Polynomial& start) {
  return std::ranges::any_of(start.terms(), [](const auto& term) { return term.second < 0; });
}

class ViewFinder {
 public:
  /// With a `host`, the view floats. With a `loop`, it is built before that.
  ViewFinder(const Op& access, IndexForms& forms, const Uses& uses, Assumptions* host,
             const Op* loop = nullptr)
      : access_(access),
        forms_(forms),
        uses_(uses),
        host_(host),
        loop_(loop),
        shape_(access.operands[0]->type.shape) {
    view_.floats = host != nullptr;
    view_.is_built = loop != nullptr;
  }

  bool is_masked_at_all_edges() const {
    return view_.axes.size() == 2 && std::ranges::all_of(view_.axes, [](const ViewAxis& axis) {
             return axis.masks_negative && !axis.bounds.empty();
           });
  }

  OrDeclined<View> run() {
    const bool is_load = access_.opcode == Opcode::Load;
    const auto pointers = forms_.pointers(access_.operands[0]);
    if (!pointers) return Declined{"its pointers are not a base plus a stride along each axis"};
    if (view_.is_fixed() && !is_parameter(*pointers->base))
      return Declined{"its base pointer is not a kernel argument"};
    if (is_load && !is_zero(*access_.operands[2]))
      return Declined{"masked elements are not filled with zero"};
    mask_ = forms_.mask(access_.operands[is_load ? 1 : 2]);
    view_.base = pointers->base;
    view_.address_fits = pointers->offset.fits;
    wraps_ = pointers->offset.wraps;

    if (auto declined = find_strides(pointers->offset.value)) return *declined;
    if (auto declined = read_mask()) return *declined;
    for (const Wrap& wrap : wraps_) remove_wrap(wrap);
    if (auto declined = place_bounds()) return *declined;
    if (view_.is_fixed())
      place_remainder(pointers->offset.value);
    else
      place_corner(pointers->offset.value);
    if (view_.is_built && (varies(view_.offset) || defined_inside(*view_.base, *loop_)))
      return Declined{"its array changes within its loop"};
    if (!view_.offset.valid()) return Declined{"its address has too many terms"};

    const auto dense = std::ranges::find_if(
        view_.axes, [](const ViewAxis& axis) { return axis.tile_axis >= 0 && axis.stride == Polynomial(1); });
    if (dense == view_.axes.end()) return Declined{"no axis is known to have stride 1"};
    std::rotate(view_.axes.begin(), dense, dense + 1);
    return view_;
  }

 private:
  bool varies(const Polynomial& polynomial) const {
    return polynomial.mentions([&](int id) {
      if (loop_ == nullptr) return forms_.varies(id);
      const Unknown& unknown = forms_.unknown(id);
      return forms_.is_lane(id) || unknown.kind == Unknown::Kind::Vector ||
             defined_inside(*unknown.value, *loop_);
    });
  }
  Polynomial varying_part(const Polynomial& polynomial) const {
    return polynomial.terms_with([&](int id) { return forms_.varies(id); });
  }

  std::optional<Declined> find_strides(const Polynomial& offset) {
    for (size_t i = 0; i < shape_.size(); ++i) {
      ViewAxis& axis = view_.axes.emplace_back();
      axis.tile_axis = static_cast<int>(i);
      axis.size = shape_[i];
      axis.stride = offset.quotient(forms_.lane(axis.tile_axis));
      if (varies(axis.stride)) return Declined{"a stride is not the same throughout the launch"};
    }
    starts_.resize(shape_.size());
    limits_.resize(shape_.size());
    return std::nullopt;
  }

  std::optional<Declined> read_mask() {
    const Declined irregular{"its mask is not a bound on each axis"};
    if (!mask_.complete) return irregular;
    for (const Form& condition : mask_.negative) {
      view_.fits.insert(view_.fits.end(), condition.fits.begin(), condition.fits.end());
      wraps_.insert(wraps_.end(), condition.wraps.begin(), condition.wraps.end());
      const Polynomial flipped = Polynomial(-1) - condition.value;
      if (const auto upper = forms_.lone_axis(condition.value)) {
        limits_[*upper].push_back(forms_.lane(*upper) - condition.value);
      } else if (const auto lower = forms_.lone_axis(flipped)) {
        const Polynomial start = flipped - forms_.lane(*lower);
        if (starts_[*lower] && !(*starts_[*lower] == start)) return irregular;
        starts_[*lower] = start;
        view_.axes[*lower].masks_negative = true;
      } else if (view_.floats && !condition.value.mentions([&](int id) {
                   return forms_.is_lane(id) || forms_.unknown(id).kind == Unknown::Kind::Vector;
                 })) {
        switches_.push_back(condition.value);
      } else {
        return irregular;
      }
    }
    return std::nullopt;
  }

  // The lanes past a wrap may read as zero if nothing sees them. Otherwise the launch must have none.
  void remove_wrap(const Wrap& wrap) {
    view_.fits.push_back({wrap.start, 0, INT32_MAX});
    if (!starts_[wrap.axis]) starts_[wrap.axis] = wrap.start;
    if (condition_hiding(wrap, wrap.axis, mask_, forms_) != nullptr) return;
    const auto dead = access_.results.empty()
                          ? std::nullopt
                          : wrapped_lanes_are_dead(*access_.result(), wrap, uses_, forms_);
    if (dead) {
      view_.fits.insert(view_.fits.end(), dead->begin(), dead->end());
      limits_[wrap.axis].push_back(wrap.limit - wrap.start);
    } else {
      view_.fits.push_back({wrap.start + forms_.lane(wrap.axis) - wrap.limit, INT64_MIN, -1});
    }
  }

  // `lane < limit` is `start + lane < start + limit`, so the start must cancel what varies in the limit.
  Polynomial start_under(const Polynomial& limit) const {
    Polynomial start = Polynomial() - varying_part(limit);
    if (!walks_backwards(start)) return start;
    const Polynomial fixed = start + limit;
    for (const auto& [monomial, coefficient] : fixed.terms())
      if (coefficient < 0) start = start - Polynomial(coefficient, monomial);
    return start;
  }

  std::optional<Declined> place_bounds() {
    for (size_t i = 0; i < shape_.size(); ++i) {
      if (!starts_[i] && !limits_[i].empty()) starts_[i] = start_under(limits_[i][0]);
      ViewAxis& axis = view_.axes[i];
      axis.start = starts_[i].value_or(Polynomial());
      for (const Polynomial& limit : limits_[i]) {
        axis.bounds.push_back(axis.start + limit);
        axis.floats |= varies(axis.bounds.back()) || axis.bounds.back().as_constant().value_or(1) <= 0;
      }
      // A condition on scalars leaves all rows or none.
      if (axis.stride.as_constant() != 1) {
        axis.floats |= !switches_.empty();
        for (const Polynomial& negative : std::exchange(switches_, {}))
          axis.bounds.push_back(axis.start - negative * Polynomial(axis.size));
      }
      if (axis.floats && !view_.floats) return Declined{"a bound is not the same throughout the launch"};
      if (view_.floats && !axis.floats) axis.floats = !forms_.range_of(axis.start, shape_, *host_);
    }
    if (!switches_.empty()) return Declined{"its mask is not a bound on each axis"};
    return std::nullopt;
  }

  void place_corner(const Polynomial& offset) {
    view_.offset = offset;
    for (const ViewAxis& axis : view_.axes)
      view_.offset = view_.offset -
                     axis.stride * (forms_.lane(axis.tile_axis) + (axis.floats ? Polynomial() : axis.start));
  }

  // What the starts leave of the offset goes to axes without a bound, or to new axes, or is constant.
  void place_remainder(const Polynomial& offset) {
    Polynomial rest = offset;
    for (const ViewAxis& axis : view_.axes)
      rest = rest - axis.stride * (forms_.lane(axis.tile_axis) + axis.start);
    for (const bool dense : {false, true}) {
      for (ViewAxis& axis : view_.axes) {
        if (starts_[axis.tile_axis] || (axis.stride == Polynomial(1)) != dense) continue;
        axis.start = dense ? short_steps(rest) : varying_part(rest).quotient(axis.stride);
        if (!dense && walks_backwards(axis.start)) axis.start = rest.quotient(axis.stride);
        rest = rest - axis.start * axis.stride;
      }
    }

    const Polynomial moving = varying_part(rest);
    view_.offset = rest - moving;
    for (const bool dense : {false, true})
      for (ViewAxis& axis : view_.axes)
        if ((axis.stride == Polynomial(1)) == dense) move_origin_forward(axis);
    std::map<Polynomial::Monomial, Polynomial> by_stride;
    for (const auto& [varying, factor] : by_varying_part(moving, forms_))
      for (const auto& [fixed, coefficient] : factor.terms())
        by_stride[fixed] = by_stride[fixed] + Polynomial(coefficient, varying);
    for (const auto& [fixed, index] : by_stride) {
      int64_t scale = 0;
      for (const auto& term : index.terms()) scale = std::gcd(scale, term.second);
      view_.axes.push_back({Polynomial(scale, fixed), index.quotient(Polynomial(scale))});
    }
  }

  // A mask cannot tell the constant in `(count - 1 - id) * size` from its bound, but the offset can.
  void move_origin_forward(ViewAxis& axis) {
    if (axis.masks_negative || !walks_backwards(axis.start)) return;
    const Polynomial steps = view_.offset.quotient(axis.stride);
    const Polynomial back = steps - steps.terms_with([](int) { return true; });
    if (back.as_constant().value_or(0) >= 0) return;
    axis.start = axis.start + back;
    for (Polynomial& bound : axis.bounds) bound = bound + back;
    view_.offset = view_.offset - back * axis.stride;
  }

  Polynomial short_steps(const Polynomial& offset) const {
    Polynomial steps;
    for (const auto& [monomial, coefficient] : offset.terms()) {
      const bool bare =
          !monomial.empty() && std::ranges::all_of(monomial, [&](int id) { return forms_.varies(id); });
      if (bare && coefficient < kLongestInnerStep) steps = steps + Polynomial(coefficient, monomial);
    }
    return steps;
  }

  const Op& access_;
  IndexForms& forms_;
  const Uses& uses_;
  Assumptions* host_;
  const Op* loop_;
  const Shape& shape_;
  MaskForm mask_;
  std::vector<Wrap> wraps_;
  std::vector<Polynomial> switches_;  ///< Scalars that are negative, or else the whole tile is masked off.
  std::vector<std::optional<Polynomial>> starts_;  ///< By tile axis, where a mask or a wrap fixes it.
  std::vector<std::vector<Polynomial>> limits_;    ///< By tile axis: live lanes are below each.
  View view_;
};

}  // namespace

std::map<Polynomial::Monomial, Polynomial> by_varying_part(const Polynomial& value, const IndexForms& forms) {
  std::map<Polynomial::Monomial, Polynomial> factors;
  for (const auto& [monomial, coefficient] : value.terms()) {
    Polynomial::Monomial fixed;
    Polynomial::Monomial varying;
    for (int id : monomial) (forms.varies(id) ? varying : fixed).push_back(id);
    factors[varying] = factors[varying] + Polynomial(coefficient, fixed);
  }
  return factors;
}

OrDeclined<View> find_view(const Op& access, IndexForms& forms, const Uses& uses) {
  return ViewFinder(access, forms, uses, nullptr).run();
}

OrDeclined<View> find_floating_view(const Op& access, IndexForms& forms, const Uses& uses,
                                    Assumptions& host) {
  return ViewFinder(access, forms, uses, &host).run();
}

std::optional<OrDeclined<View>> find_built_view(const Op& access, IndexForms& forms, const Uses& uses) {
  const Op* loop = loop_around(access);
  if (access.opcode != Opcode::Load || loop == nullptr) return std::nullopt;
  ViewFinder finder(access, forms, uses, nullptr, loop);
  OrDeclined<View> view = finder.run();
  if (!finder.is_masked_at_all_edges()) return std::nullopt;
  return view;
}

}  // namespace tilewright
