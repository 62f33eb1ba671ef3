#include "grid/merge_programs.h"

#include <algorithm>

#include "analysis/dots.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "grid/count_loops.h"
#include "grid/members.h"
#include "grid/scalar_copies.h"
#include "grid/share_operands.h"
#include "ir/widen.h"
#include "passes/simplify.h"

namespace tilewright {
namespace {

/// Leaves `branch` with nothing to do unless its condition holds. A second one does the rest.
void separate_sides(Op& branch) {
  Builder builder = Builder::after(branch);
  Value* taken = branch.operands[0];
  Values others = branch.region(1).terminator().operands;
  const auto leave_idle = [](Op& op) {
    op.regions.resize(1);
    Builder idle(op.add_region(), op.location);
    Values zeros;
    for (const auto& result : op.results) zeros.push_back(idle.zero(result->type));
    idle.create(Opcode::Yield, zeros);
  };
  if (branch.region(1).ops.size() > 1) {
    Op& second =
        builder.create(Opcode::If, {builder.binary(Opcode::Xor, taken, builder.integer(taken->type, 1))});
    second.regions.push_back(std::move(branch.regions[1]));
    second.region().parent = &second;
    for (const auto& result : branch.results) second.add_result(result->type);
    leave_idle(second);
    others = second.result_values();
  }
  leave_idle(branch);
  const Uses uses(*branch.parent);
  for (const auto& result : branch.results) {
    Value* chosen = builder.value(
        Opcode::Select, {builder.splat(taken, result->type.shape), result.get(), others[result->index]},
        result->type);
    for (const Use& use : uses.of(result.get())) use.op->operands[use.operand] = chosen;
  }
}

/// Rewrites, for one program still, the branches and loops on which members may disagree.
void prepare_control_flow(Kernel& kernel, const Group& group) {
  const std::vector<Op*> ops = all_ops(*kernel.body);
  std::vector<Op*> disputed;
  const Dependence before(*kernel.body, {group.member});
  std::copy_if(ops.rbegin(), ops.rend(), std::back_inserter(disputed),
               [&](const Op* op) { return before.of_decision(*op) != 0; });
  for (Op* op : disputed) {
    if (op->opcode == Opcode::While)
      throw Refusal{cat("neighbours may leave the while loop", on_line(*op), " at different times")};
    if (op->opcode == Opcode::If) separate_sides(*op);
    if (op->opcode == Opcode::For) count_iterations(*op);
  }
  for (Op* op : disputed) {
    if (op->opcode != Opcode::For || !holds_dot(op->region())) continue;
    const Dependence dependence(*kernel.body, {group.member});
    const ScalarCopies copies(group, dependence);
    if (!copies.can_copy(op->operands[1], *op)) continue;
    Value* least = copies.lower_bound(op->operands[1], *op);
    divide_loop(*op, Builder::before(*op).binary(Opcode::MaxS, least, op->operands[0]));
  }
}

class Merger {
 public:
  Merger(TiledKernel& tiled, const Group& group) : tiled_(tiled), group_(group), members_(tiled, group) {}

  void run() {
    const std::vector<Op*> ops = all_ops(*tiled_.kernel.body);
    std::vector<Op*> merged;
    std::vector<std::pair<Op*, Value*>> decisions;
    for (Op* op : ops) {
      if (members_.dependence().of_decision(*op) != 0) decisions.emplace_back(op, decide_for_all(*op));
      if (!has_effect(*op) || op->opcode == Opcode::Barrier) continue;
      merge_effect(*op);
      merged.push_back(op);
    }
    for (const auto& [op, decision] : decisions) op->operands[op->opcode == Opcode::If ? 0 : 1] = decision;
    for (Op* op : merged) op->erase();
    members_.finish();
  }

 private:
  /// The condition or the bound under which a region runs for some member.
  Value* decide_for_all(Op& control) {
    const bool is_branch = control.opcode == Opcode::If;
    const Opcode opcode = is_branch ? Opcode::Or : Opcode::MaxS;
    Value* own = control.operands[is_branch ? 0 : 1];
    Builder builder = Builder::before(control);
    const ScalarCopies copies(group_, members_.dependence());
    if (copies.can_copy(own, control)) return copies.combine(opcode, own, control);
    Value* each = members_.resized(own, 0);
    Value* active = members_.active_at(control, own->type, 0);
    return reduce_all(builder, opcode,
                      builder.value(Opcode::Select, {active, each, builder.zero(each->type)}, each->type));
  }

  /// The axis of `value` along which a dot that it comes from has its members.
  std::optional<int> axis_of_dot(const Value* value, std::unordered_set<const Value*>& seen) const {
    if (!members_.varies(value) || value->type.rank() != 2 || !seen.insert(value).second) return std::nullopt;
    if (value->is(Opcode::Dot)) return members_.varies(value->op->operands[1]) ? 1 : 0;
    Values sources;
    for (const Use& source : sources_of(*value)) sources.push_back(value_of(source));
    const bool turns = value->is(Opcode::Transpose);
    if (turns || (value->op != nullptr && value->op->has(kElementwise))) sources = value->op->operands;
    for (const Value* source : sources)
      if (const auto axis = axis_of_dot(source, seen))
        return turns && value->op->integers("order")[0] == 1 ? 1 - *axis : *axis;
    return std::nullopt;
  }

  /// Whether neighbours are known to write some of the same addresses.
  bool overlaps(const Op& store) {
    if (members_.dependence().of_control(store) != 0) return false;
    if (!members_.varies(store.operands[0])) return !members_.varies(store.operands[2]);
    IndexForms& forms = members_.forms();
    const auto pointers = forms.pointers(store.operands[0]);
    const MaskForm mask = forms.mask(store.operands[2]);
    if (!pointers || !mask.complete) return false;
    const Polynomial member = forms.integers(group_.member).value_or(Form{}).value;
    const Shape& shape = store.operands[0]->type.shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const Polynomial stride = pointers->offset.value.quotient(forms.lane(axis));
      const Polynomial pitch = pointers->offset.value.quotient(member);
      const int64_t lanes = pitch.quotient(stride).as_constant().value_or(0);
      const auto is_blind = [&](const Form& bound) {
        return continues(bound.value, member, axis, lanes, forms);
      };
      if (lanes > 0 && lanes < shape[axis] && pitch == stride * Polynomial(lanes) &&
          std::ranges::all_of(mask.negative, is_blind))
        return true;
    }
    return false;
  }

  void merge_effect(Op& op) {
    Builder builder = Builder::before(op);
    const Type& tile = op.operands[0]->type;
    if (op.opcode == Opcode::Assert) {
      Value *holds = members_.resized(op.operands[0], 0), *active = members_.active_at(op, tile, 0);
      builder.create(
          op.opcode,
          {builder.value(Opcode::Select, {active, holds, builder.integer(holds->type, 1)}, holds->type)}, {},
          op.attributes);
      return;
    }
    if (op.opcode == Opcode::Store && overlaps(op))
      throw Refusal{cat("neighbours overlap in what they store", on_line(op))};
    std::unordered_set<const Value*> seen;
    const int axis =
        axis_of_dot(op.operands[1], seen).value_or(members_.adjacent_axis(op.operands[0]).value_or(0));
    Values operands;
    for (Value* operand : op.operands) operands.push_back(members_.resized(operand, axis));
    operands[2] = builder.binary(Opcode::And, operands[2], members_.active_at(op, tile, axis));
    Op& copy = builder.create(op.opcode, operands, {}, op.attributes);
    if (!op.results.empty()) copy.add_result(operands[1]->type);
  }

  TiledKernel& tiled_;
  const Group& group_;
  Members members_;
};

}  // namespace

void merge_programs(TiledKernel& tiled, int coordinate, int64_t factor) {
  Value* member = coordinate < tiled.coordinates() ? tiled.ids()[coordinate] : nullptr;
  if (member == nullptr) throw Refusal{"its programs do not differ along that axis of the grid"};
  Builder builder = tiled.at_start();
  builder.location = member->op->location;
  const ExprId extent = tiled.extent(coordinate);
  Value* first = builder.binary(Opcode::Mul, tiled.make_id(builder, coordinate), builder.i32(factor));
  const Group group{member, first, tiled.value_of(builder, extent), extent, factor};
  tiled.require(extent, 1, INT32_MAX - factor, "the merged programs can be counted in 32 bits");

  share_operands(tiled, group, coordinate);
  prepare_control_flow(tiled.kernel, group);
  Merger(tiled, group).run();
  tiled.redefine(coordinate, tiled.host.divide_up(extent, factor), tiled.name(coordinate));
  simplify(tiled.kernel);
}

}  // namespace tilewright
