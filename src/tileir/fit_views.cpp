#include "tileir/fit_views.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/alignment.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "tileir/tiles.h"
#include "views/view_guards.h"

namespace tilewright::tileir {
namespace {

bool accesses_view(const Op& op) { return op.opcode == Opcode::LoadView || op.opcode == Opcode::StoreView; }

void lower_to_pointers(Op& op) {
  const ViewAccess access(op);
  Builder builder = Builder::before(op);
  Shape order = op.integers("axes");
  for (int64_t axis = 0; axis < static_cast<int64_t>(access.rank()); ++axis)
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  std::vector<BoxAxis> axes;
  for (const int64_t axis : order)
    axes.push_back({count_from({builder, access.start(axis)}, access.size(axis)), access.stride(axis),
                    access.bound(axis)});
  const Box box = access_box(builder, builder.binary(Opcode::AddPtr, access.base(), access.offset()), axes);
  Value* pointers = Term(builder, box.pointers).reshape(access.tile().shape);
  Value* mask = Term(builder, box.mask).reshape(access.tile().shape);
  op.operands = access.loads() ? Values{pointers, mask, builder.zero(access.tile())}
                               : Values{pointers, op.operands.back(), mask};
  op.opcode = access.loads() ? Opcode::Load : Opcode::Store;
  op.attributes.clear();
}

bool is_stored_with(Op& op, const Value* start, const Value* bound) {
  if (op.opcode != Opcode::StoreView) return false;
  const ViewAccess store(op);
  for (size_t axis = 0; axis < store.rank(); ++axis)
    if (store.start(axis) == start && store.bound(axis) == bound) return true;
  return false;
}

/// Whether all that `tile` affects is stores which are skipped when `start` is not below `bound`.
bool matters_only_inside(const Value* tile, const Value* start, const Value* bound, const Uses& uses) {
  std::unordered_set<const Value*> seen{tile};
  for (std::vector<const Value*> pending{tile}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const Use& use : uses.of(value)) {
      Op& user = *use.op;
      if (is_stored_with(user, start, bound) && use.operand + 1 == user.operands.size()) continue;
      const bool hands_on = is_control_flow(user) || user.has(kTerminator);
      const Values next = hands_on ? destinations_of(use) : user.result_values();
      if (next.empty() || user.has(kReads) || has_effect(user)) return false;
      // In a later iteration, `start` may be another number.
      if (user.has(kTerminator) && defined_inside(*start, *user.enclosing())) return false;
      for (const Value* reached : next)
        if (seen.insert(reached).second) pending.push_back(reached);
    }
  }
  return true;
}

/// Raising counts a loop's iterations as (index - lower) / step, unsigned. The host bounds each operand alone
/// and follows only signed ops, so this spells out that the difference is not negative. It holds unless that
/// overflows.
void bound_trip_counts(const Kernel& kernel, Assumptions& assumptions) {
  const char* const assumption = "trips";
  if (!assumptions.allows(assumption)) return;
  const auto guard = [&](const Value* distance, int64_t least, const Op& user) {
    const std::optional<ExprId> range = assumptions.range_of(*distance);
    if (range)
      assumptions.add({Guard::Kind::Within, *range, least, INT64_MAX, assumption,
                       user.location.prefix() + "the loop spans less than 2^31"});
    return range.has_value();
  };
  for (Op* op : all_ops(*kernel.body)) {
    for (const Op* loop = op->enclosing(); loop != nullptr; loop = loop->enclosing()) {
      if (loop->opcode != Opcode::For || op->operands.size() != 2) continue;
      if (op->opcode == Opcode::DivU && op->operands[1] == loop->operands[2] &&
          guard(op->operands[0], 0, *op)) {
        op->opcode = Opcode::DivS;
        op->attributes.clear();
      }
      const bool subtracts_lower =
          op->opcode == Opcode::Sub && op->operands == Values{loop->region().argument(0), loop->operands[0]};
      if (!subtracts_lower || bits_of(op->result()->type.scalar) < 32 ||
          !guard(op->result(), -INT32_MAX, *op))
        continue;
      Builder builder = Builder::before(*op);
      op->operands = {builder.binary(Opcode::Sub, op->operands[0], op->operands[1]),
                      builder.zero(op->result()->type)};
      op->opcode = Opcode::MaxS;
    }
  }
}

/// How to fit one access. All are planned before any changes, because the analyses are snapshots.
struct Fitting {
  Op* op = nullptr;
  Shape steps;
  std::optional<Declined> declined;
  std::vector<size_t> unsure_axes;  ///< Along these, the tile may start past its bound.
  bool zeroes = false;
};

class FitPlanner {
 public:
  FitPlanner(const Kernel& kernel, const TileOptions& options, Assumptions& assumptions)
      : alignment_(kernel), uses_(*kernel.body), options_(options), host_(assumptions) {}

  Fitting plan(Op& op, int number) {
    const ViewAccess access(op);
    Fitting fitting{&op};
    std::vector<Guard> guards;
    const auto guard = [&](std::optional<ExprId> range, int64_t least, const std::string& assumption,
                           const char* claim) {
      if (!range || !host_.allows(assumption)) return false;
      guards.push_back(
          {Guard::Kind::Within, *range, least, INT64_MAX, assumption, op.location.prefix() + claim});
      return true;
    };
    for (size_t axis = 0; axis < access.rank(); ++axis) {
      const Value* start = access.start(axis);
      fitting.steps.push_back(std::min(alignment_.of(*start, 0).divisor, access.size(axis)));
      if (fitting.steps.back() < access.size(axis) && options_.minor_version < 3)
        fitting.declined = {"bytecode 13.2 needs tiles to start at multiples of their size"};
      if (is_zero(*start)) continue;
      const std::optional<ExprId> starts = host_.range_of(*start);
      if (!guard(starts, 0, cat("forward", number), "no tile starts below zero"))
        fitting.declined = {"a tile may start below zero"};
      const Value* bound = access.bound(axis);
      if (constant_integer(*bound) == kUnboundedExtent) continue;
      const std::optional<ExprId> bounds = host_.range_of(*bound);
      const auto room = starts && bounds ? std::optional(host_.combine(HostExpr::Kind::Sub, *bounds, *starts))
                                         : std::nullopt;
      if (guard(room, 1, cat("inside", number, ".", axis), "each tile starts inside its tensor")) continue;
      fitting.unsure_axes.push_back(axis);
      fitting.zeroes |= access.loads() && !matters_only_inside(op.result(), start, bound, uses_);
    }
    if (!fitting.declined)
      for (Guard& each : guards) host_.add(std::move(each));
    return fitting;
  }

 private:
  const Alignment alignment_;
  const Uses uses_;
  const TileOptions& options_;
  Assumptions& host_;
};

void keep_inside(const Fitting& fitting, Kernel& kernel) {
  Op& op = *fitting.op;
  const ViewAccess access(op);
  Builder builder = Builder::before(op);
  Term inside(builder, builder.integer(Type::of(Scalar::I1), 1));
  for (const size_t axis : fitting.unsure_axes) {
    const Term start = inside.with(access.start(axis));
    const Term bound = inside.with(access.bound(axis)).to(Scalar::I32);
    inside = inside & (start < bound);
    if (access.loads()) access.start(axis) = start.apply(Opcode::MinS, (bound - 1) & -fitting.steps[axis]);
  }
  if (!access.loads()) {
    Op& choice = builder.create(Opcode::If, {inside});
    op.move_before(Builder(choice.add_region(), op.location).create(Opcode::Yield, {}));
    Builder(choice.add_region(), op.location).create(Opcode::Yield, {});
  } else if (fitting.zeroes) {
    Builder after = Builder::after(op);
    Value* chosen =
        Term(after, inside).broadcast(access.tile().shape).choose(op.result(), after.zero(access.tile()));
    replace_uses(*kernel.body, {{op.result(), chosen}});
    chosen->op->operands[1] = op.result();
  }
}

}  // namespace

void fit_views(Kernel& kernel, const TileOptions& options, Assumptions& assumptions,
               std::vector<Remark>& remarks) {
  if (std::ranges::none_of(all_ops(*kernel.body), [](const Op* op) { return accesses_view(*op); })) return;
  bound_trip_counts(kernel, assumptions);
  FitPlanner planner(kernel, options, assumptions);
  std::vector<Fitting> fittings;
  int number = 0;
  walk(*kernel.body, [&](Op& op) {
    if (accesses_view(op)) fittings.push_back(planner.plan(op, number));
    if (op.has(kReads | kWrites)) ++number;
  });
  for (const Fitting& fitting : fittings) {
    Op& op = *fitting.op;
    const char* topic = op.has(kReads) ? "load" : "store";
    if (fitting.declined) {
      remarks.push_back({op.location, topic, "through pointers, because " + fitting.declined->reason, true});
      lower_to_pointers(op);
      continue;
    }
    remarks.push_back(
        {op.location, topic,
         fitting.zeroes ? "through a view, with a test of where the tile starts" : "through a view"});
    op.attributes["steps"] = fitting.steps;
    if (!fitting.unsure_axes.empty()) keep_inside(fitting, kernel);
  }
}

}  // namespace tilewright::tileir
