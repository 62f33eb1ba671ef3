#include "views/view_guards.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/slice.h"
#include "analysis/uses.h"

namespace tilewright {
namespace {

using Kind = HostExpr::Kind;

// The limits of a tensor map.
constexpr size_t kMaxAxes = 5;
constexpr int64_t kAlignment = 16;
constexpr int64_t kMaxStrideBytes = (int64_t{1} << 40) - 1;
/// The kernel computes modulo 2^64, in which a few numbers below this add up exactly.
constexpr int64_t kLargestTested = int64_t{1} << 60;

bool dominates(const Value& value, const Op& op) {
  const Op* inner = &op;
  while (inner != nullptr && inner->parent != value.home()) inner = inner->enclosing();
  if (inner == nullptr || value.op == nullptr) return inner != nullptr;
  return std::any_of(inner->parent->ops.begin(), inner->position,
                     [&](const auto& each) { return each.get() == value.op; });
}

class GuardWriter {
 public:
  GuardWriter(const View& view, const Op& access, const std::string& assumption, IndexForms& forms,
              const Alignment& alignment, Assumptions& host)
      : view_(view),
        access_(access),
        assumption_(assumption),
        forms_(forms),
        alignment_(alignment),
        host_(host),
        shape_(access.operands[0]->type.shape),
        bytes_(bytes_of(view.base->type.scalar)) {}

  OrDeclined<ViewConditions> run() {
    if (view_.axes.size() > kMaxAxes) return Declined{"it needs more than five axes"};
    if (access_.opcode == Opcode::Store && view_.axes[0].tile_axis != access_.operands[0]->type.rank() - 1)
      return Declined{"its rows are not dense"};
    if (!view_.axes[0].floats && divisor_of(view_.axes[0].start * bytes_) < kAlignment)
      return Declined{kUnaligned};

    check_base();
    for (const ViewAxis& axis : view_.axes) {
      if (view_.is_built) {
        check_built(axis);
        continue;
      }
      if (!is_dense(axis)) {
        within({axis.stride * bytes_, 1, kMaxStrideBytes}, "each stride is positive");
        multiple(axis.stride * bytes_, kAlignment, "each stride is a multiple of 16 bytes");
      }
      axis.floats ? check_floating(axis) : check_fixed(axis);
    }
    for (const Fit& fit : view_.fits) check(fit, "indices neither overflow nor wrap around");
    // Where the kernel computes addresses, they wrap around 2^64 as they do in the source.
    for (const Fit& fit : view_.address_fits)
      if (view_.is_fixed() || fit.low != INT64_MIN) check(fit, "offsets do not overflow", true);
    if (declined_) return *declined_;
    return found_;
  }

 private:
  static constexpr const char* kUnaligned = "its tiles are not known to start on 16-byte boundaries";

  bool is_dense(const ViewAxis& axis) const { return &axis == view_.axes.data(); }
  bool varies(const Polynomial& value) const {
    return value.mentions([&](int id) { return forms_.varies(id); });
  }
  bool host_bounds(const Polynomial& value) { return forms_.range_of(value, shape_, host_).has_value(); }

  void check_base() {
    if (!view_.is_fixed()) aligned(view_.offset * bytes_);
    if (!is_parameter(*view_.base) && alignment_.of(*view_.base, 0).divisor < kAlignment)
      return decline(kUnaligned);
    if (view_.is_built && !is_parameter(*view_.base)) return;
    Value* anchor = is_parameter(*view_.base) ? view_.base : parameter_behind(*view_.base);
    if (anchor == nullptr) return decline("its base is computed from no pointer argument");
    const auto address = host_.range_of(*anchor);
    const auto offset = range_of(view_.is_fixed() ? view_.offset * bytes_ : Polynomial());
    if (!address || !offset) return;
    add(Guard::Kind::Multiple, host_.combine(Kind::Add, *address, *offset), kAlignment, 0,
        anchor == view_.base ? "the base is 16-byte aligned" : "the table of its bases is 16-byte aligned");
    // A box with no element seems to fault unless there is memory at its map's address.
    const auto is_cut = [](const ViewAxis& axis) { return axis.masks_negative || !axis.bounds.empty(); };
    if (view_.is_fixed() && std::ranges::any_of(view_.axes, is_cut))
      within({view_.offset, 0, INT64_MAX}, "its array starts at its pointer or after it");
    if (!view_.floats) return;
    add(Guard::Kind::Within, *address, 1, INT64_MAX, "its tensor is not empty");
    found_.anchor = anchor;
  }

  /// A pointer that `base` is loaded through or computed from. One that is known to be aligned comes first.
  Value* parameter_behind(const Value& base) const {
    Slice slice;
    slice.add(base);
    Value* found = nullptr;
    for (const auto& parameter : outermost(access_).parent->arguments) {
      if (!parameter->type.pointer || !slice.contains(*parameter)) continue;
      if (alignment_.of(*parameter, 0).divisor >= kAlignment) return parameter.get();
      if (found == nullptr) found = parameter.get();
    }
    return found;
  }

  void check_fixed(const ViewAxis& axis) {
    // TMA reads from negative coordinates, but faults on a store to them.
    const bool may_be_negative = axis.masks_negative && access_.opcode == Opcode::Load;
    within({axis.start, may_be_negative ? -kUnboundedExtent : 0, kUnboundedExtent - axis.size},
           "tiles start between 0 and 2^30");
    for (const Polynomial& bound : axis.bounds) {
      within({bound, 1, INT32_MAX}, "each bound is positive");
      multiple(bound, 1, "each bound is computed without overflow");
      // TMA would write the rest of a row's last 16 bytes.
      if (is_dense(axis) && access_.opcode == Opcode::Store)
        multiple(bound * bytes_, kAlignment, "rows end on 16-byte boundaries");
    }
  }

  void check_floating(const ViewAxis& axis) {
    for (const Polynomial& bound : axis.bounds) {
      require_known(bound - axis.start);
      check({bound - axis.start, INT64_MIN, INT64_MAX}, "each bound is computed without overflow");
      if (is_dense(axis)) aligned((bound - axis.start) * bytes_);
    }
    if (!axis.masks_negative) return;
    const bool only_rises =
        std::ranges::all_of(axis.start.terms(), [](const auto& term) { return term.second > 0; });
    if (only_rises && host_bounds(axis.start))
      return within({axis.start, 0, kLargestTested}, "tiles start at 0 or above");
    found_.open_below.push_back(axis.tile_axis);
    if (is_dense(axis)) aligned(axis.start * bytes_);
  }

  void check_built(const ViewAxis& axis) {
    check({axis.start, -kUnboundedExtent, kUnboundedExtent}, "tiles start within 2^30 of the origin");
    for (const Polynomial& bound : axis.bounds) check({bound, 1, INT32_MAX}, "each bound is positive");
    if (is_dense(axis)) return;
    aligned(axis.stride * bytes_);
    check({axis.stride * bytes_, 1, kMaxStrideBytes}, "each stride is positive");
  }

  // ---- Alignment ----

  /// The part of 16 that is known to divide `value`.
  int64_t divisor_of(const Polynomial& value) const {
    int64_t divisor = value.valid() ? kAlignment : 1;
    for (const auto& [monomial, coefficient] : value.terms()) {
      int64_t residue = coefficient % kAlignment;
      for (int id : monomial)
        if (const Unknown& unknown = forms_.unknown(id); unknown.kind == Unknown::Kind::Scalar)
          residue = residue * alignment_.of(*unknown.value, 0).divisor % kAlignment;
      divisor = std::gcd(divisor, residue);
    }
    return divisor;
  }

  /// Whatever the kernel loads, `bytes` is a multiple of 16 if the factor of each varying product is.
  void aligned(const Polynomial& bytes) {
    if (!bytes.valid()) return decline("its address has too many terms");
    for (const auto& [varying, factor] : by_varying_part(bytes, forms_)) {
      const Polynomial step = factor * Polynomial(divisor_of(Polynomial(1, varying)));
      if (divisor_of(step) == kAlignment) continue;
      if (step.as_constant()) return decline(kUnaligned);
      multiple(step, kAlignment, "tiles start on 16-byte boundaries");
    }
  }

  // ---- Ranges ----

  void check(Fit fit, const char* claim, bool existing_only = false) {
    if (view_.is_fixed()) return within(fit, claim, existing_only);
    const bool is_wrap = fit.high < 0;
    fit = {fit.value, std::max(fit.low, -kLargestTested), std::min(fit.high, kLargestTested)};
    if (greatest_size(fit.value) <= static_cast<double>(std::min(-fit.low, fit.high))) return;
    if (host_bounds(fit.value)) return within(fit, claim, existing_only && view_.floats);
    // Every edge tile would fail that test.
    if (is_wrap) return decline("the lanes that wrap around may be read");
    require_known(fit.value);
    const auto implies_it = [&](const KernelTest& test) {
      return test.fit.value == fit.value && test.fit.low >= fit.low && test.fit.high <= fit.high;
    };
    if (std::ranges::any_of(found_.tests, implies_it)) return;
    KernelTest& test = found_.tests.emplace_back(KernelTest{fit});
    for (int axis = 0; axis < std::ssize(shape_); ++axis) sweep(forms_.lane(axis), test);
    if (const Op* loop = loop_around(access_); loop != nullptr && loop->opcode == Opcode::For)
      sweep(forms_.trip(loop->region().argument(0)), test);
  }

  void sweep(const Polynomial& counter, KernelTest& test) {
    const int id = counter.terms().begin()->first[0];
    const Polynomial step = test.fit.value.quotient(counter);
    if (step.terms().empty()) return;
    if (varies(step)) {
      if (forms_.is_lane(id)) decline("a stride is not the same throughout the launch");
      return;
    }
    if (greatest_size(step) > -static_cast<double>(INT32_MIN))
      within({step, INT32_MIN, INT32_MAX}, "steps fit 32 bits");
    test.swept.push_back(id);
  }

  /// From the types of its unknowns alone.
  double greatest_size(const Polynomial& value) const {
    double sum = value.valid() ? 0 : HUGE_VAL;
    for (const auto& [monomial, coefficient] : value.terms()) {
      double product = std::abs(static_cast<double>(coefficient));
      for (const int id : monomial) {
        const Unknown& unknown = forms_.unknown(id);
        product *= forms_.is_lane(id) ? static_cast<double>(shape_[unknown.axis] - 1)
                                      : std::ldexp(1.0, bits_of(unknown.value->type.scalar) -
                                                            (unknown.kind == Unknown::Kind::Scalar ? 1 : 0));
      }
      sum += product;
    }
    return sum;
  }

  /// A condition may come from the mask of a later store.
  void require_known(const Polynomial& value) {
    const auto comes_later = [&](int id) {
      return !forms_.is_lane(id) && !dominates(*forms_.unknown(id).value, access_);
    };
    if (!value.valid() || value.mentions(comes_later)) decline("its bounds are computed after it");
  }

  void add(Guard::Kind kind, ExprId expr, int64_t a, int64_t b, const char* claim) {
    found_.guards.push_back({kind, expr, a, b, assumption_, access_.location.prefix() + claim});
  }

  void decline(std::string reason) {
    if (!declined_) declined_ = Declined{std::move(reason)};
  }

  void within(const Fit& fit, const char* claim, bool existing_only = false) {
    if (const auto constant = fit.value.as_constant()) {
      if (*constant < fit.low || *constant > fit.high) decline(cat("it needs that ", claim));
    } else if (const auto range = existing_only ? existing_range_of(fit.value) : range_of(fit.value)) {
      add(Guard::Kind::Within, *range, fit.low, fit.high, claim);
    }
  }

  void multiple(const Polynomial& value, int64_t of, const char* claim) {
    if (const auto constant = value.as_constant()) {
      if (*constant % of != 0) decline(cat("it needs that ", claim));
    } else if (const auto range = range_of(value)) {
      add(Guard::Kind::Multiple, *range, of, 0, claim);
    }
  }

  /// Takes `scale * (start + lane)` as one index below its bound, which is far tighter than its terms.
  std::optional<ExprId> existing_range_of(Polynomial value) {
    ExprId sum = host_.constant(0);
    for (const ViewAxis& axis : view_.axes) {
      if (axis.bounds.empty() || axis.floats) continue;
      const Polynomial index = axis.start + forms_.lane(axis.tile_axis);
      const Polynomial scale = value.quotient(forms_.lane(axis.tile_axis));
      const Polynomial rest = value - scale * index;
      if (!rest.valid() || rest.terms().size() + 1 >= value.terms().size()) continue;
      const auto factor = range_of(scale);
      const auto reach = range_of(index);
      const auto last = range_of(axis.bounds[0] - Polynomial(1));
      if (!factor || !reach || !last) return std::nullopt;
      sum = host_.combine(Kind::Add, sum,
                          host_.combine(Kind::Mul, *factor, host_.combine(Kind::Min, *reach, *last)));
      value = rest;
    }
    const auto range = range_of(value);
    return range ? std::optional(host_.combine(Kind::Add, sum, *range)) : std::nullopt;
  }

  std::optional<ExprId> range_of(const Polynomial& polynomial) {
    const auto range = forms_.range_of(polynomial, shape_, host_);
    if (!range)
      decline(polynomial.valid() ? "its address depends on a value that the host cannot bound"
                                 : "its address has too many terms");
    return range;
  }

  const View& view_;
  const Op& access_;
  const std::string& assumption_;
  IndexForms& forms_;
  const Alignment& alignment_;
  Assumptions& host_;
  const Shape& shape_;
  const Polynomial bytes_;
  ViewConditions found_;
  std::optional<Declined> declined_;
};

}  // namespace

OrDeclined<ViewConditions> conditions_for(const View& view, const Op& access, const std::string& assumption,
                                          IndexForms& forms, const Alignment& alignment,
                                          Assumptions& assumptions) {
  return GuardWriter(view, access, assumption, forms, alignment, assumptions).run();
}

}  // namespace tilewright
