#include "views/raise_views.h"

#include "passes/sample_tiles.h"
#include "views/rewrite_access.h"

namespace tilewright {
namespace {

struct Raised {
  Op* access;
  View view;
  ViewConditions conditions;
};

/// Only a load has a general path, and that computes each pointer by itself.
std::optional<Declined> why_not_tested(const Raised& raised) {
  const Op& access = *raised.access;
  if (raised.conditions.tests.empty() && raised.conditions.open_below.empty()) return std::nullopt;
  if (access.opcode == Opcode::Store)
    return Declined{"only the kernel could tell that its offsets do not overflow"};
  if (can_sample(*access.operands[0]) && can_sample(*access.operands[1])) return std::nullopt;
  return Declined{"its offsets may overflow, and depend on a loaded tile"};
}

}  // namespace

DeclinedAccesses raise_views(Kernel& kernel, const AccessFilter& wanted, Assumptions& assumptions,
                             bool may_float) {
  const Uses uses(*kernel.body);
  const Alignment alignment(kernel);
  IndexForms forms;
  DeclinedAccesses declined;
  // Whether a load's wrapped lanes are dead depends on the stores' masks, so nothing changes until the end.
  std::vector<Raised> raised;
  int number = 0;
  walk(*kernel.body, [&](Op& op) {
    if (op.opcode != Opcode::Load && op.opcode != Opcode::Store) return;
    const std::string assumption = cat("view", number++);
    if (op.flag("volatile") || !op.operands[0]->type.is_tensor() || !wanted(op)) return;
    if (!assumptions.allows(assumption)) {
      declined[&op] = {"a guard on its strides, bounds or alignment failed at launch"};
      return;
    }
    const auto checked = [&](const OrDeclined<View>& view) -> OrDeclined<Raised> {
      if (const auto* why = std::get_if<Declined>(&view)) return *why;
      auto conditions = conditions_for(std::get<View>(view), op, assumption, forms, alignment, assumptions);
      if (const auto* why = std::get_if<Declined>(&conditions)) return *why;
      Raised found{&op, std::get<View>(view), std::get<ViewConditions>(std::move(conditions))};
      if (const auto why = why_not_tested(found)) return *why;
      return found;
    };
    OrDeclined<Raised> found = checked(find_view(op, forms, uses));
    if (may_float && std::holds_alternative<Declined>(found))
      found = checked(find_floating_view(op, forms, uses, assumptions));
    if (may_float && std::holds_alternative<Declined>(found))
      if (const auto built = find_built_view(op, forms, uses)) found = checked(*built);
    if (const auto* why = std::get_if<Declined>(&found)) {
      declined[&op] = *why;
      return;
    }
    for (Guard& guard : raised.emplace_back(std::get<Raised>(std::move(found))).conditions.guards)
      assumptions.add(std::move(guard));
  });
  for (const Raised& each : raised) rewrite_access(*each.access, each.view, each.conditions, forms);
  return declined;
}

}  // namespace tilewright
