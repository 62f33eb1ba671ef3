#include "views/view_guards.h"

namespace tilewright {
namespace {

using Kind = HostExpr::Kind;

// The limits of a tensor map.
constexpr size_t kMaxAxes = 5;
constexpr int64_t kAlignment = 16;
constexpr int64_t kMaxStrideBytes = (int64_t{1} << 40) - 1;

class GuardWriter {
 public:
  GuardWriter(const View& view, const Op& access, const std::string& assumption, IndexForms& forms,
              Assumptions& host)
      : view_(view), access_(access), assumption_(assumption), forms_(forms), host_(host) {}

  OrDeclined<std::vector<Guard>> run(const Alignment& alignment) {
    if (view_.axes.size() > kMaxAxes) return Declined{"it needs more than five axes"};
    if (access_.opcode == Opcode::Store && view_.axes[0].tile_axis != access_.operands[0]->type.rank() - 1)
      return Declined{"its rows are not dense"};
    const Polynomial bytes(bytes_of(view_.base->type.scalar));
    if (!always_aligned(view_.axes[0].start * bytes, alignment))
      return Declined{"its tiles are not known to start on 16-byte boundaries"};

    const auto address = host_.range_of(*view_.base);
    const auto offset = range_of(view_.offset * bytes);
    if (address && offset)
      add(Guard::Kind::Multiple, host_.combine(Kind::Add, *address, *offset), kAlignment, 0,
          "the base is 16-byte aligned");
    for (const ViewAxis& axis : view_.axes) {
      const bool dense = &axis == view_.axes.data();
      if (!dense) {
        within({axis.stride * bytes, 1, kMaxStrideBytes}, "each stride is positive");
        multiple(axis.stride * bytes, kAlignment, "each stride is a multiple of 16 bytes");
      }
      // TMA reads from negative coordinates, but faults on a store to them.
      const bool may_be_negative = axis.masks_negative && access_.opcode == Opcode::Load;
      within({axis.start, may_be_negative ? -kUnboundedExtent : 0, kUnboundedExtent - axis.size},
             "tiles start between 0 and 2^30");
      for (const Polynomial& bound : axis.bounds) {
        within({bound, 1, INT32_MAX}, "each bound is positive");
        multiple(bound, 1, "each bound is computed without overflow");
        // TMA would write the rest of a row's last 16 bytes.
        if (dense && access_.opcode == Opcode::Store)
          multiple(bound * bytes, kAlignment, "rows end on 16-byte boundaries");
      }
    }
    for (const Fit& fit : view_.fits) within(fit, "indices neither overflow nor wrap around");
    for (const Fit& fit : view_.address_fits) within(fit, "offsets do not overflow", true);
    if (declined_) return *declined_;
    return guards_;
  }

 private:
  bool always_aligned(const Polynomial& bytes, const Alignment& alignment) const {
    for (const auto& [monomial, coefficient] : bytes.terms()) {
      int64_t residue = coefficient % kAlignment;
      for (int id : monomial)
        if (const Unknown& unknown = forms_.unknown(id); unknown.kind == Unknown::Kind::Scalar)
          residue = residue * alignment.of(*unknown.value, 0).divisor % kAlignment;
      if (residue != 0) return false;
    }
    return bytes.valid();
  }

  void add(Guard::Kind kind, ExprId expr, int64_t a, int64_t b, const char* claim) {
    guards_.push_back({kind, expr, a, b, assumption_, access_.location.prefix() + claim});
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
      if (axis.bounds.empty()) continue;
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
    if (!polynomial.valid()) {
      decline("its address has too many terms");
      return std::nullopt;
    }
    ExprId sum = host_.constant(0);
    for (const auto& [monomial, coefficient] : polynomial.terms()) {
      ExprId product = host_.constant(coefficient);
      for (int id : monomial) {
        const auto factor = range_of(forms_.unknown(id));
        if (!factor) {
          decline("its address depends on a value that the host cannot bound");
          return std::nullopt;
        }
        product = host_.combine(Kind::Mul, product, *factor);
      }
      sum = host_.combine(Kind::Add, sum, product);
    }
    return sum;
  }

  std::optional<ExprId> range_of(const Unknown& unknown) {
    const auto up_to = [&](ExprId last) { return host_.combine(Kind::Span, host_.constant(0), last); };
    if (unknown.kind == Unknown::Kind::Scalar) return host_.range_of(*unknown.value);
    if (unknown.kind == Unknown::Kind::Lane)
      return up_to(host_.constant(access_.operands[0]->type.shape[unknown.axis] - 1));
    const Op& loop = *unknown.value->block->parent;
    const auto lower = host_.range_of(*loop.operands[0]);
    const auto upper = host_.range_of(*loop.operands[1]);
    const auto step = host_.range_of(*loop.operands[2]);
    if (!lower || !upper || !step) return std::nullopt;
    const ExprId distance =
        host_.combine(Kind::Sub, host_.combine(Kind::Sub, *upper, *lower), host_.constant(1));
    return up_to(host_.combine(Kind::Div, distance, *step));
  }

  const View& view_;
  const Op& access_;
  const std::string& assumption_;
  IndexForms& forms_;
  Assumptions& host_;
  std::vector<Guard> guards_;
  std::optional<Declined> declined_;
};

}  // namespace

OrDeclined<std::vector<Guard>> guards_for(const View& view, const Op& access, const std::string& assumption,
                                          IndexForms& forms, const Alignment& alignment,
                                          Assumptions& assumptions) {
  return GuardWriter(view, access, assumption, forms, assumptions).run(alignment);
}

}  // namespace tilewright
