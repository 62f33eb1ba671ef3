#include "tileir/tokens.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/index_forms.h"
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
  return {root_of(op), false, conflicts_with_loads(op), order == "acquire" || order == "acq_rel",
          order == "release" || order == "acq_rel"};
}

bool may_precede(const Group& first, const Group& second, const Effects& effects) {
  return std::ranges::any_of(first.members, [&](const Op* a) {
    return std::ranges::any_of(second.members, [&](const Op* b) { return effects.may_precede(*a, *b); });
  });
}

/// How far each iteration of `loop` moves a vector of consecutive pointers, if that is a constant.
std::optional<int64_t> pace_of(Value* vector, const Op& loop) {
  IndexForms forms;
  const std::optional<PointerForm> pointers =
      vector->type.rank() == 1 ? forms.pointers(vector) : std::nullopt;
  if (!pointers || !pointers->offset.wraps.empty() || defined_inside(*pointers->base, loop) ||
      std::ranges::any_of(pointers->offset.fits, [](const Fit& fit) { return fit.high < INT32_MAX; }))
    return std::nullopt;
  const auto changes = [&](int id) {
    return forms.is_lane(id) || defined_inside(*forms.unknown(id).value, loop);
  };
  const Polynomial moving = pointers->offset.value.terms_with(changes) - forms.lane(0);
  if (!moving.valid() || moving.terms().size() != 1) return std::nullopt;
  const auto& [factors, pace] = *moving.terms().begin();
  const bool counts_trips = factors.size() == 1 && forms.unknown(factors[0]).kind == Unknown::Kind::Trip;
  return counts_trips ? std::optional(pace) : std::nullopt;
}

/// Whether a store in one loop never meets itself, under a guard that its offsets do not wrap around.
bool moves_on(const Op& store, Assumptions& host) {
  using Kind = HostExpr::Kind;
  const char* const assumption = "onward";
  const Op* loop = store.enclosing();
  if (store.opcode != Opcode::Store || loop->opcode != Opcode::For || in_loop(*loop) ||
      !host.allows(assumption))
    return false;
  const std::optional<int64_t> pace = pace_of(store.operands[0], *loop);
  if (!pace || *pace < store.operands[0]->type.elements()) return false;
  const auto lower = host.range_of(*loop->operands[0]);
  const auto upper = host.range_of(*loop->operands[1]);
  const auto step = host.range_of(*loop->operands[2]);
  if (!lower || !upper || !step) return false;
  const ExprId trips = host.combine(Kind::Div, host.combine(Kind::Sub, *upper, *lower), *step);
  host.add({Guard::Kind::Within, trips, INT64_MIN, INT32_MAX / *pace, assumption,
            store.location.prefix() + "the loop stores fewer than 2^31 elements"});
  return true;
}

bool must_wait(const Group& later, const Group& earlier, const Effects& effects, Assumptions& assumptions) {
  const Likeness& first = earlier.likeness;
  const Likeness& second = later.likeness;
  if (!may_precede(earlier, later, effects)) return false;
  if (first.prints || second.prints) return first.prints && second.prints;
  if (first.acquires || second.releases) return true;
  if (!first.writes && !second.writes) return false;
  if (&later == &earlier && later.members.size() == 1) return !moves_on(*later.members[0], assumptions);
  // A last store must wait for the data of earlier loads anyway, which costs less than a guard at each
  // launch. But the wait is a barrier, across which a large tile would crowd the registers.
  constexpr int64_t kLargeTile = 4096;
  const auto repeats = [](const Op* op) { return in_loop(*op); };
  const auto is_large = [](const Op* op) { return op->operands[0]->type.elements() >= kLargeTile; };
  if (!first.writes && std::ranges::none_of(earlier.members, repeats) &&
      std::ranges::none_of(later.members, repeats) && std::ranges::none_of(later.members, is_large))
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
