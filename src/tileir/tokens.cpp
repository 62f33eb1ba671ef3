#include "tileir/tokens.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/uses.h"

namespace tilewright::tileir {
namespace {

struct Likeness {
  const Value* root = nullptr;
  bool prints = false;
  bool writes = false;
  bool acquires = false;
  bool releases = false;

  bool operator==(const Likeness&) const = default;
};

struct Group {
  Likeness likeness;
  std::vector<const Op*> members;
};

/// The value from which an access's addresses are offsets. Null for a barrier.
const Value* root_of(const Op& access) {
  const Value* value = access.operands.empty() ? nullptr : access.operands[0];
  const auto is_step = [](const Op* op) {
    return op != nullptr && !op->has(kReads) && op->regions.empty() && op->operands[0]->type.pointer;
  };
  while (value != nullptr && is_step(value->op)) value = value->op->operands[0];
  return value;
}

/// Where programs wait for each other, moving even a relaxed atomic could make them wait forever.
Likeness likeness_of(const Op& op, bool programs_may_wait) {
  if (op.opcode == Opcode::Print) return {.prints = true};
  std::string order = orders_memory(op) ? "acq_rel" : "relaxed";
  if (is_atomic(op) && !programs_may_wait) order = op.text("order");
  return {root_of(op), false, op.has(kWrites), order == "acquire" || order == "acq_rel",
          order == "release" || order == "acq_rel"};
}

bool may_precede(const Group& first, const Group& second, const Effects& effects) {
  return std::ranges::any_of(first.members, [&](const Op* a) {
    return std::ranges::any_of(second.members, [&](const Op* b) { return effects.may_precede(*a, *b); });
  });
}

bool must_wait(const Group& later, const Group& earlier, const Effects& effects, Assumptions& assumptions) {
  const Likeness& first = earlier.likeness;
  const Likeness& second = later.likeness;
  if (!may_precede(earlier, later, effects)) return false;
  if (first.prints || second.prints) return first.prints && second.prints;
  if (first.acquires || second.releases) return true;
  if (!first.writes && !second.writes) return false;
  // A last store must wait for the data of earlier loads anyway, which costs less than a guard at each
  // launch.
  const auto repeats = [](const Op* op) { return in_loop(*op); };
  if (!first.writes && std::ranges::none_of(earlier.members, repeats) &&
      std::ranges::none_of(later.members, repeats))
    return true;
  std::optional<std::vector<Guard>> guards =
      effects.separate(*later.members[0], *earlier.members[0], assumptions);
  if (!guards) return true;
  for (Guard& guard : *guards) assumptions.add(std::move(guard));
  return false;
}

}  // namespace

std::vector<int> TokenPlan::changed_by(const Op& op) const {
  std::set<int> groups;
  for (const auto& region : op.regions) {
    tilewright::walk(*region, [&](const Op& inner) {
      const auto found = group_of.find(&inner);
      if (found != group_of.end() && is_awaited[found->second]) groups.insert(found->second);
    });
  }
  return {groups.begin(), groups.end()};
}

TokenPlan plan_tokens(const Kernel& kernel, Assumptions& assumptions) {
  const bool programs_may_wait = needs_own_block(kernel);
  TokenPlan plan;
  std::vector<Group> groups;
  walk(*kernel.body, [&](const Op& op) {
    if (!op.has(kReads | kWrites | kOrders) && op.opcode != Opcode::Print) return;
    const Likeness likeness = likeness_of(op, programs_may_wait);
    auto group = std::ranges::find(groups, likeness, &Group::likeness);
    if (group == groups.end()) group = groups.insert(group, {likeness, {}});
    group->members.push_back(&op);
    plan.group_of[&op] = static_cast<int>(group - groups.begin());
  });

  const Effects effects(kernel);
  plan.is_awaited.resize(groups.size());
  for (const Group& later : groups) {
    std::vector<int>& awaited = plan.waits_for.emplace_back();
    for (int earlier = 0; earlier < std::ssize(groups); ++earlier) {
      if (!must_wait(later, groups[earlier], effects, assumptions)) continue;
      awaited.push_back(earlier);
      plan.is_awaited[earlier] = true;
    }
  }
  return plan;
}

}  // namespace tilewright::tileir
