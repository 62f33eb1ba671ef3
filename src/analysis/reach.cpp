#include "analysis/reach.h"

#include "analysis/effects.h"
#include "analysis/index_forms.h"

namespace tilewright {
namespace {

class ReachFinder {
 public:
  ReachFinder(const Kernel& kernel, Assumptions& host)
      : effects_(kernel), forms_([](const Value&) { return true; }), host_(host) {}

  /// The offsets in bytes from the parameter.
  std::optional<ExprId> of_parameter(const Value& parameter) {
    std::optional<ExprId> all;
    for (const Op* access : effects_.accesses()) {
      const Effects::Bases& bases = effects_.bases_of(*access);
      if (!bases || !bases->contains(parameter.index)) continue;
      const auto own = of_access(*access, parameter);
      if (!own) return std::nullopt;
      all = all ? host_.combine(Union, *all, *own) : own;
    }
    const int64_t bytes = bytes_of(parameter.type.scalar);
    if (!all) return all;
    return host_.combine(Add, host_.combine(Mul, *all, host_.constant(bytes)),
                         host_.combine(Span, host_.constant(0), host_.constant(bytes - 1)));
  }

 private:
  using enum HostExpr::Kind;

  /// In elements.
  std::optional<ExprId> of_access(const Op& access, const Value& parameter) {
    const auto pointers = forms_.pointers(access.operands[0]);
    if (!pointers || pointers->base != &parameter || !pointers->offset.wraps.empty()) return std::nullopt;
    const Shape& shape = access.operands[0]->type.shape;
    Polynomial rest = pointers->offset.value;
    std::optional<ExprId> sum = zero_if_all_hold(pointers->offset.fits, shape);
    const MaskForm mask = access.opcode == Opcode::AtomicCas
                              ? MaskForm{}
                              : forms_.mask(access.operands[is_pointer_load(access) ? 1 : 2]);
    // A condition `index < limit` cuts off the part of the offset that is a multiple of that index.
    const auto varies = [&](int id) { return forms_.varies(id); };
    for (const Form& condition : mask.negative) {
      const auto axis = forms_.lone_axis(condition.value);
      if (!axis || !condition.wraps.empty() || !sum) continue;
      const Polynomial index = condition.value.terms_with(varies);
      const Polynomial scale = rest.quotient(forms_.lane(*axis));
      const Polynomial left = rest - scale * index;
      const auto factor = forms_.range_of(scale, shape, host_);
      const auto whole = forms_.range_of(index, shape, host_);
      const auto last = forms_.range_of(index - condition.value - Polynomial(1), shape, host_);
      const auto exact = zero_if_all_hold(condition.fits, shape);
      if (!factor || !whole || !last || !exact || !left.valid() || left.terms().size() >= rest.terms().size())
        continue;
      sum = host_.combine(Add, host_.combine(Add, *sum, *exact),
                          host_.combine(Mul, *factor, host_.combine(Min, *whole, *last)));
      rest = left;
    }
    const auto others = forms_.range_of(rest, shape, host_);
    return sum && others ? std::optional(host_.combine(Add, *sum, *others)) : std::nullopt;
  }

  /// Otherwise it is unbounded, as is any quotient whose divisor may be zero.
  std::optional<ExprId> zero_if_all_hold(const std::vector<Fit>& fits, const Shape& shape) {
    const ExprId zero = host_.constant(0);
    ExprId room = host_.constant(1);
    for (const Fit& fit : fits) {
      const auto value = forms_.range_of(fit.value, shape, host_);
      if (!value) return std::nullopt;
      if (fit.low > INT64_MIN)
        room = host_.combine(Min, room, host_.combine(Sub, *value, host_.constant(fit.low - 1)));
      room = host_.combine(Min, room,
                           host_.combine(Sub, host_.constant(std::min(fit.high, INT64_MAX / 2) + 1), *value));
    }
    return fits.empty() ? zero : host_.combine(Div, zero, host_.combine(Max, room, zero));
  }

  const Effects effects_;
  IndexForms forms_;
  Assumptions& host_;
};

}  // namespace

void add_reaches(const Kernel& kernel, LaunchPlan& plan) {
  std::map<int64_t, ExprId> reaches;
  for (const Guard& guard : plan.guards)
    if (guard.kind == Guard::Kind::Disjoint) reaches[guard.a] = reaches[guard.b] = -1;
  if (reaches.empty()) return;

  Assumptions host({});
  ReachFinder finder(kernel, host);
  LaunchPlan own;
  for (auto& [parameter, reach] : reaches)
    own.added_arguments.push_back(finder.of_parameter(*kernel.body->argument(parameter)).value_or(-1));
  host.finish(own);

  const auto shifted = [first = static_cast<ExprId>(plan.exprs.size())](ExprId id) {
    return id < 0 ? id : first + id;
  };
  for (const HostExpr& expr : own.exprs)
    plan.exprs.push_back({expr.kind, expr.number, shifted(expr.lhs), shifted(expr.rhs)});
  auto found = own.added_arguments.begin();
  for (auto& [parameter, reach] : reaches) reach = shifted(*found++);
  for (Guard& guard : plan.guards) {
    if (guard.kind != Guard::Kind::Disjoint) continue;
    guard.expr = reaches[guard.a];
    guard.other = reaches[guard.b];
  }
}

}  // namespace tilewright
