#include "analysis/dead_lanes.h"

#include <set>

namespace tilewright {
namespace {

/// The axis of the results along which the lanes of this operand's `axis` stay apart, if there is one.
std::optional<int> carried_axis(const Use& use, int axis) {
  const Op& op = *use.op;
  if (op.has(kElementwise)) return axis;
  if (const auto axes = result_axes(op)) return (*axes)[axis];
  if (op.opcode == Opcode::Dot) {
    if (use.operand > 2)
      return axis == 0 ? std::optional(static_cast<int>(use.operand) - 3) : std::nullopt;  // Scales.
    const int rank = op.result()->type.rank();
    const bool contracted = (use.operand == 0 && axis == rank - 1) || (use.operand == 1 && axis == rank - 2);
    return contracted ? std::nullopt : std::optional(axis);
  }
  if (op.opcode == Opcode::Reduce && op.integer("axis") != axis)
    return axis > op.integer("axis") ? axis - 1 : axis;
  return std::nullopt;
}

}  // namespace

const Form* condition_hiding(const Wrap& wrap, int axis, const MaskForm& mask, IndexForms& forms) {
  const Polynomial wanted = forms.lane(axis) + wrap.start - wrap.limit;
  for (const Form& condition : mask.negative)
    if (condition.wraps.empty() && condition.value == wanted) return &condition;
  return nullptr;
}

std::optional<std::vector<Fit>> wrapped_lanes_are_dead(const Value& tile, const Wrap& wrap, const Uses& uses,
                                                       IndexForms& forms) {
  std::vector<Fit> fits;
  std::set<std::pair<const Value*, int>> seen;
  std::vector<std::pair<const Value*, int>> pending{{&tile, wrap.axis}};
  while (!pending.empty()) {
    const auto [value, axis] = pending.back();
    pending.pop_back();
    if (!seen.insert({value, axis}).second) continue;
    for (const Use& use : uses.of(value)) {
      const Op& op = *use.op;
      if (op.opcode == Opcode::Store && use.operand == 1) {
        const MaskForm mask = forms.mask(op.operands[2]);
        const Form* condition = condition_hiding(wrap, axis, mask, forms);
        if (condition == nullptr) return std::nullopt;
        // The store's other lanes belong to another tile, so only this axis may appear in a Fit.
        for (Fit fit : condition->fits) {
          const Polynomial scale = fit.value.quotient(forms.lane(axis));
          fit.value = fit.value - scale * forms.lane(axis);
          if (fit.value.mentions([&](int id) { return forms.is_lane(id); })) return std::nullopt;
          fit.value = fit.value + scale * forms.lane(wrap.axis);
          fits.push_back(fit);
        }
      } else if (const Values destinations = destinations_of(use); !destinations.empty()) {
        // A start or limit that changes with the iteration names other lanes by the time the value is used.
        const auto left_behind = [&](int id) {
          return defined_inside(*forms.unknown(id).value, *op.enclosing());
        };
        if (op.has(kTerminator) && (wrap.start.mentions(left_behind) || wrap.limit.mentions(left_behind)))
          return std::nullopt;
        for (const Value* destination : destinations) pending.emplace_back(destination, axis);
      } else if (const auto next = carried_axis(use, axis)) {
        for (const auto& result : op.results) pending.emplace_back(result.get(), *next);
      } else {
        return std::nullopt;
      }
    }
  }
  return fits;
}

}  // namespace tilewright
