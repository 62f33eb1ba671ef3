#include "views/raise_views.h"

#include "ir/builder.h"
#include "views/view_guards.h"

namespace tilewright {
namespace {

Value* build(const Unknown& unknown, Builder& builder) {
  if (unknown.kind == Unknown::Kind::Scalar) return unknown.value;
  internal_check(unknown.kind == Unknown::Kind::Trip, "a view's start mentions a lane");
  const Op& loop = *unknown.value->block->parent;
  return builder.binary(Opcode::DivU, builder.binary(Opcode::Sub, unknown.value, loop.operands[0]),
                        loop.operands[2]);
}

Value* build(const Polynomial& polynomial, Scalar scalar, const IndexForms& forms, Builder& builder) {
  const Type type = Type::of(scalar);
  Value* sum = builder.zero(type);
  for (const auto& [monomial, coefficient] : polynomial.terms()) {
    Value* product = builder.integer(type, coefficient);
    for (int id : monomial)
      product =
          builder.binary(Opcode::Mul, builder.resize(build(forms.unknown(id), builder), scalar), product);
    sum = builder.binary(Opcode::Add, sum, product);
  }
  return sum;
}

void rewrite(Op& access, const View& view, const IndexForms& forms) {
  Builder builder = Builder::before(access);
  Values description{view.base, build(view.offset, Scalar::I64, forms, builder)};
  Values starts;
  std::vector<int64_t> axes(access.operands[0]->type.shape.size());
  for (const ViewAxis& axis : view.axes) {
    Value* bound = axis.bounds.empty() ? builder.i64(kUnboundedExtent) : nullptr;
    for (const Polynomial& limit : axis.bounds) {
      Value* next = build(limit, Scalar::I64, forms, builder);
      bound = bound == nullptr ? next : builder.binary(Opcode::MinS, bound, next);
    }
    description.push_back(build(axis.stride, Scalar::I64, forms, builder));
    description.push_back(bound);
    if (axis.tile_axis >= 0) axes[axis.tile_axis] = static_cast<int64_t>(starts.size());
    starts.push_back(build(axis.start, Scalar::I32, forms, builder));
  }

  Values operands{builder.value(Opcode::MakeView, description, Type::view(view.base->type.scalar))};
  operands[0]->name = view.base->name;
  operands.insert(operands.end(), starts.begin(), starts.end());
  if (access.opcode == Opcode::Store) operands.push_back(access.operands[1]);
  access.opcode = access.opcode == Opcode::Store ? Opcode::StoreView : Opcode::LoadView;
  access.operands = std::move(operands);
  access.attributes = {{"axes", std::move(axes)}};
}

}  // namespace

DeclinedAccesses raise_views(Kernel& kernel, const AccessFilter& wanted, Assumptions& assumptions) {
  const Uses uses(*kernel.body);
  const Alignment alignment(kernel);
  IndexForms forms;
  DeclinedAccesses declined;
  // Whether a load's wrapped lanes are dead depends on the stores' masks, so nothing changes until the end.
  std::vector<std::pair<Op*, View>> raised;
  int number = 0;
  walk(*kernel.body, [&](Op& op) {
    if (op.opcode != Opcode::Load && op.opcode != Opcode::Store) return;
    const std::string assumption = cat("view", number++);
    if (op.flag("volatile") || !op.operands[0]->type.is_tensor() || !wanted(op)) return;
    if (!assumptions.allows(assumption)) {
      declined[&op] = {"a guard on its strides, bounds or alignment failed at launch"};
      return;
    }
    auto view = find_view(op, forms, uses);
    if (const auto* why = std::get_if<Declined>(&view)) {
      declined[&op] = *why;
      return;
    }
    auto guards = guards_for(std::get<View>(view), op, assumption, forms, alignment, assumptions);
    if (const auto* why = std::get_if<Declined>(&guards)) {
      declined[&op] = *why;
      return;
    }
    for (Guard& guard : std::get<0>(guards)) assumptions.add(std::move(guard));
    raised.emplace_back(&op, std::get<View>(std::move(view)));
  });
  for (const auto& [op, view] : raised) rewrite(*op, view, forms);
  return declined;
}

}  // namespace tilewright
