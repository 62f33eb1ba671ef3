#include "analysis/index_forms.h"

#include <algorithm>

#include "analysis/uses.h"

namespace tilewright {
namespace {

constexpr int kMaxMaskOps = 256;

/// `value`, under the conditions of both forms.
Form joined(Form a, const Form& b, Polynomial value) {
  a.value = std::move(value);
  for (const Fit& fit : b.fits) {
    const auto same = [&](const Fit& other) {
      return other.value == fit.value && other.low == fit.low && other.high == fit.high;
    };
    if (std::ranges::none_of(a.fits, same)) a.fits.push_back(fit);
  }
  for (const Wrap& wrap : b.wraps) {
    const auto same = [&](const Wrap& other) {
      return other.axis == wrap.axis && other.start == wrap.start && other.limit == wrap.limit;
    };
    if (std::ranges::none_of(a.wraps, same)) a.wraps.push_back(wrap);
  }
  return a;
}

std::vector<int> own_axes(const Type& type) {
  std::vector<int> axes(type.shape.size());
  for (int axis = 0; axis < type.rank(); ++axis) axes[axis] = type.shape[axis] > 1 ? axis : -1;
  return axes;
}

/// The axes of the operand of `value`, if only a change of shape separates them.
std::optional<std::vector<int>> operand_axes(const Value& value, const std::vector<int>& axes) {
  auto result = value.op != nullptr ? result_axes(*value.op) : std::nullopt;
  if (result)
    for (int& axis : *result) axis = axis < 0 ? -1 : axes[axis];
  return result;
}

}  // namespace

std::optional<std::vector<int>> result_axes(const Op& op) {
  if (op.operands.empty()) return std::nullopt;
  std::vector<int> axes = own_axes(op.operands[0]->type);
  if (op.opcode == Opcode::Splat || op.opcode == Opcode::Broadcast) return axes;
  if (op.opcode == Opcode::Transpose) {
    const auto& order = op.integers("order");
    for (int& axis : axes)
      if (axis >= 0) axis = static_cast<int>(std::ranges::find(order, axis) - order.begin());
    return axes;
  }
  if (op.opcode != Opcode::Reshape) return std::nullopt;
  const Shape& to = op.result()->type.shape;
  int next = 0;
  for (int& axis : axes) {
    if (axis < 0) continue;
    while (to[next] == 1) ++next;
    if (to[next] != op.operands[0]->type.shape[axis]) return std::nullopt;
    axis = next++;
  }
  return axes;
}

Polynomial IndexForms::name(const Unknown& unknown) {
  const auto [entry, is_new] = ids_.try_emplace(unknown, static_cast<int>(unknowns_.size()));
  if (is_new) {
    unknowns_.push_back(unknown);
    varies_.push_back(unknown.kind != Unknown::Kind::Scalar || !constants_.contains(*unknown.value));
  }
  return Polynomial::unknown(entry->second);
}

std::optional<int> IndexForms::lone_axis(const Polynomial& index) {
  const Polynomial lanes = index.terms_with([&](int id) { return is_lane(id); });
  if (lanes.terms().size() != 1) return std::nullopt;
  const auto& [monomial, coefficient] = *lanes.terms().begin();
  return monomial.size() == 1 && coefficient == 1 ? std::optional(unknown(monomial[0]).axis) : std::nullopt;
}

std::optional<ExprId> IndexForms::range_of(const Polynomial& polynomial, const Shape& shape,
                                           Assumptions& host) const {
  if (!polynomial.valid()) return std::nullopt;
  ExprId sum = host.constant(0);
  for (const auto& [monomial, coefficient] : polynomial.terms()) {
    ExprId product = host.constant(coefficient);
    for (const int id : monomial) {
      const auto factor = range_of(unknown(id), shape, host);
      if (!factor) return std::nullopt;
      product = host.combine(HostExpr::Kind::Mul, product, *factor);
    }
    sum = host.combine(HostExpr::Kind::Add, sum, product);
  }
  return sum;
}

std::optional<ExprId> IndexForms::range_of(const Unknown& unknown, const Shape& shape, Assumptions& host) {
  using enum HostExpr::Kind;
  if (unknown.kind == Unknown::Kind::Scalar || unknown.kind == Unknown::Kind::Vector)
    return host.range_of(*unknown.value);
  const auto up_to = [&](ExprId last) { return host.combine(Span, host.constant(0), last); };
  if (unknown.kind == Unknown::Kind::Lane) return up_to(host.constant(shape[unknown.axis] - 1));
  const Op& loop = *unknown.value->block->parent;
  const auto lower = host.range_of(*loop.operands[0]);
  const auto upper = host.range_of(*loop.operands[1]);
  const auto step = host.range_of(*loop.operands[2]);
  if (!lower || !upper || !step) return std::nullopt;
  return up_to(
      host.combine(Div, host.combine(Sub, host.combine(Sub, *upper, *lower), host.constant(1)), *step));
}

std::optional<Form> IndexForms::integers(Value* tile) { return integers(tile, own_axes(tile->type)); }

std::optional<Form> IndexForms::integers(Value* value, const Axes& axes) {
  if (!value->type.is_integer() || value->type.scalar == Scalar::I1) return std::nullopt;
  if (const auto found = known_.find({value, axes}); found != known_.end()) return found->second;
  std::optional<Form> form = expand(value, axes);
  if (form && !form->value.valid()) form.reset();
  if (!form && value->type.is_scalar()) form = Form{name({Unknown::Kind::Scalar, 0, value})};
  if (may_be_unknown_ && (!form || !form->wraps.empty()) &&
      std::ranges::count(axes, -1) + 1 == std::ssize(axes) && may_be_unknown_(*value))
    form = Form{name({Unknown::Kind::Vector, std::ranges::max(axes), value})};
  return known_[{value, axes}] = form;
}

std::optional<Form> IndexForms::exact(Value* value, const Axes& axes, bool as_unsigned) {
  std::optional<Form> form = integers(value, axes);
  if (!form) return form;
  const int bits = bits_of(value->type.scalar);
  const int64_t high = INT64_MAX >> (64 - bits);
  const int64_t low = as_unsigned ? 0 : -high - 1;
  if (const auto constant = form->value.as_constant(); constant && low <= *constant && *constant <= high)
    return form;
  const auto& terms = form->value.terms();
  if (!as_unsigned && terms.size() == 1 && terms.begin()->second == 1 && terms.begin()->first.size() == 1) {
    const Unknown& only = unknown(terms.begin()->first[0]);
    if (only.kind == Unknown::Kind::Scalar && bits_of(only.value->type.scalar) <= bits) return form;
  }
  return joined(*form, {{}, {{form->value, low, high}}}, form->value);
}

std::optional<Form> IndexForms::expand(Value* value, const Axes& axes) {
  if (value->op == nullptr) return value->type.is_scalar() ? carried(value) : std::nullopt;
  const Op& op = *value->op;
  if (const auto inner = operand_axes(*value, axes)) return integers(op.operands[0], *inner);

  switch (op.opcode) {
    case Opcode::Constant: return Form{Polynomial(op.integer("value"))};
    case Opcode::Iota:
      return Form{Polynomial(op.integer("start")) + (axes[0] < 0 ? Polynomial() : lane(axes[0]))};
    case Opcode::Add:
    case Opcode::Sub:
    case Opcode::Mul: {
      const auto a = integers(op.operands[0], axes);
      const auto b = integers(op.operands[1], axes);
      if (!a || !b) return std::nullopt;
      if (op.opcode == Opcode::Mul) return joined(*a, *b, a->value * b->value);
      return joined(*a, *b, op.opcode == Opcode::Add ? a->value + b->value : a->value - b->value);
    }
    case Opcode::Shl: {
      const auto a = integers(op.operands[0], axes);
      const auto shift = constant_integer(*op.operands[1]);
      if (!a || !shift || *shift < 0 || *shift >= bits_of(value->type.scalar) - 1) return std::nullopt;
      return joined(*a, {}, a->value * Polynomial(int64_t{1} << *shift));
    }
    case Opcode::Trunc: return integers(op.operands[0], axes);
    case Opcode::ExtS: return exact(op.operands[0], axes);
    case Opcode::ExtU: return exact(op.operands[0], axes, true);
    case Opcode::RemS: return wrapped(op.operands[0], exact(op.operands[1], axes), axes);
    case Opcode::MinS:
      for (int side = 0; side < 2; ++side) {
        auto limit = exact(op.operands[1 - side], axes);
        if (limit) limit->value = limit->value + Polynomial(1);
        if (auto form = wrapped(op.operands[side], limit, axes)) return form;
      }
      return std::nullopt;
    case Opcode::Select: {  // where(index < limit, index, anything)
      MaskForm condition;
      int budget = kMaxMaskOps;
      add_conditions(op.operands[0], axes, condition, budget);
      const auto index = integers(op.operands[1], axes);
      if (!index || !condition.complete || condition.negative.size() != 1) return std::nullopt;
      const Form& test = condition.negative[0];
      return wrapped(op.operands[1], joined(test, {}, index->value - test.value), axes);
    }
    default: return std::nullopt;
  }
}

std::optional<Form> IndexForms::wrapped(Value* index, const std::optional<Form>& limit, const Axes& axes) {
  const auto form = integers(index, axes);
  if (!form || !limit ||
      limit->value.mentions([&](int id) { return is_lane(id) || unknown(id).kind == Unknown::Kind::Vector; }))
    return std::nullopt;
  const auto axis = lone_axis(form->value);
  if (!axis || bits_of(index->type.scalar) < 32) return std::nullopt;
  return joined(joined(*form, *limit, {}), {{}, {}, {{*axis, form->value - lane(*axis), limit->value}}},
                form->value);
}

// A loop's index, or a scalar that grows by the same amount in every iteration.
std::optional<Form> IndexForms::carried(Value* argument) {
  const Op* loop = argument->block->parent;
  if (loop == nullptr || loop->opcode != Opcode::For) return std::nullopt;
  Value* first = loop->operands[0];
  Values steps{loop->operands[2]};
  if (argument->index > 0) {
    const std::vector<Use> sources = sources_of(*argument);
    first = value_of(sources[0]);
    steps.clear();
    for (Value* next = value_of(sources[1]); next != argument;) {
      if (!next->is(Opcode::Add)) return std::nullopt;
      const int varying = defined_inside(*next->op->operands[0], *loop) ? 0 : 1;
      steps.push_back(next->op->operands[1 - varying]);
      if (defined_inside(*steps.back(), *loop)) return std::nullopt;
      next = next->op->operands[varying];
    }
  }
  const Polynomial trip = this->trip(loop->region().argument(0));
  std::optional<Form> form = integers(first, {});
  for (Value* step : steps) {
    const auto amount = integers(step, {});
    if (!form || !amount) return std::nullopt;
    form = joined(*form, *amount, form->value + trip * amount->value);
  }
  return form;
}

std::optional<PointerForm> IndexForms::pointers(Value* tile) { return pointers(tile, own_axes(tile->type)); }

std::optional<PointerForm> IndexForms::pointers(Value* value, const Axes& axes) {
  if (const auto inner = operand_axes(*value, axes)) return pointers(value->op->operands[0], *inner);
  if (!value->is(Opcode::AddPtr))
    return value->type.is_scalar() ? std::optional(PointerForm{value}) : std::nullopt;
  if (const auto found = known_pointers_.find({value, axes}); found != known_pointers_.end())
    return found->second;
  auto form = pointers(value->op->operands[0], axes);
  const auto offset = exact(value->op->operands[1], axes);
  if (form && offset) form->offset = joined(form->offset, *offset, form->offset.value + offset->value);
  if (!form || !offset || !form->offset.value.valid()) form.reset();
  return known_pointers_[{value, axes}] = form;
}

MaskForm IndexForms::mask(Value* tile) {
  MaskForm form;
  int budget = kMaxMaskOps;
  add_conditions(tile, own_axes(tile->type), form, budget);
  return form;
}

void IndexForms::add_conditions(Value* value, const Axes& axes, MaskForm& mask, int& budget) {
  if (constant_integer(*value) == 1) return;
  if (--budget < 0) {
    mask.complete = false;
  } else if (const auto inner = operand_axes(*value, axes)) {
    add_conditions(value->op->operands[0], *inner, mask, budget);
  } else if (value->is(Opcode::And)) {
    for (Value* operand : value->op->operands) add_conditions(operand, axes, mask, budget);
  } else {
    const auto form = value->is(Opcode::Cmp) ? negative_if(*value->op, axes) : std::nullopt;
    if (form && form->value.valid())
      mask.negative.push_back(*form);
    else
      mask.complete = false;
  }
}

std::optional<Form> IndexForms::negative_if(const Op& comparison, const Axes& axes) {
  const std::string& predicate = comparison.text("predicate");
  if (predicate == "eq" || predicate == "ne") return std::nullopt;
  const auto a = exact(comparison.operands[0], axes, predicate[0] == 'u');
  const auto b = exact(comparison.operands[1], axes, predicate[0] == 'u');
  if (!a || !b) return std::nullopt;
  const Polynomial difference = predicate[1] == 'l' ? a->value - b->value : b->value - a->value;
  return joined(*a, *b, difference - Polynomial(predicate[2] == 'e' ? 1 : 0));
}

}  // namespace tilewright
