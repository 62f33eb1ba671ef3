#include "grid/share_operands.h"

#include <algorithm>

#include "analysis/uses.h"
#include "grid/count_loops.h"
#include "grid/find_sharing.h"
#include "grid/scalar_copies.h"

namespace tilewright {
namespace {

/// Puts the rest of the block under `condition`, which has just been computed.
void guard_rest(Value* condition) {
  Op& branch = Builder::after(*condition->op).create(Opcode::If, {condition});
  Op& end = Builder(branch.add_region(), branch.location).create(Opcode::Yield, {});
  Builder(branch.add_region(), branch.location).create(Opcode::Yield, {});
  while (!(*std::next(branch.position))->has(kTerminator)) (*std::next(branch.position))->move_before(end);
}

class Agreement {
 public:
  Agreement(TiledKernel& tiled, const Group& group, int coordinate, const Dependence& dependence)
      : body_(*tiled.kernel.body), group_(group), copies_(group, dependence) {
    Builder start = tiled.at_start();
    place_ = tiled.make_id(start,
                           tiled.add_coordinate(coordinate, tiled.host.constant(group.size), "the leaders"));
    place_->name = "place";
    agreeing_ = start.i32((1 << group.size) - 1);
  }

  void run(const Values& keys) {
    for (auto key = keys.begin(); key != keys.end();) {
      Op& anchor = anchor_of(**key);
      const auto end =
          std::find_if(key, keys.end(), [&](const Value* each) { return &anchor_of(*each) != &anchor; });
      Builder builder = Builder::after(anchor);
      if (anchor.opcode == Opcode::While)
        follow_search(anchor, {key, end});
      else
        compare(*key);
      key = end;
      Value* takes_part = has_bit(builder, builder.binary(Opcode::Sub, group_.member, group_.first));
      guard_rest(takes_part);
      if (key == keys.end()) guard_rest(leads(*takes_part->op));
    }
  }

 private:
  Value* has_bit(Builder& builder, Value* place) const {
    Value* bit = builder.binary(Opcode::And, builder.binary(Opcode::ShrU, agreeing_, place), builder.i32(1));
    return builder.compare("ne", bit, builder.i32(0));
  }

  Value* leads(Op& before) const {
    Builder builder = Builder::before(before);
    Value* earlier =
        builder.binary(Opcode::Sub, builder.binary(Opcode::Shl, builder.i32(1), place_), builder.i32(1));
    return builder.compare("eq", builder.binary(Opcode::And, agreeing_, earlier), builder.i32(0));
  }

  /// `key` as the member at `place` has it. One that has disagreed before loads nothing.
  Value* key_at(Builder& builder, const Op& key, Value* place) const {
    ValueMap own = copies_.member_at(builder, place);
    for (Value* operand : key.operands) copies_.copy(builder, operand, own);
    Value* takes_part = has_bit(builder, place);
    Op& copy = builder.clone(key, own);
    make_total(copy);
    if (copy.opcode == Opcode::Load)
      copy.operands[1] = Builder::before(copy).binary(Opcode::And, copy.operands[1], takes_part);
    return copy.result();
  }

  void compare(Value* key) {
    Builder builder = Builder::before(*key->op);
    Value *common = key_at(builder, *key->op, place_), *equal = builder.i32(0);
    for (int64_t i = 0; i < group_.size; ++i) {
      Value* is_equal = builder.compare("eq", key_at(builder, *key->op, builder.i32(i)), common);
      Value* bit =
          builder.value(Opcode::Select, {is_equal, builder.i32(1 << i), builder.i32(0)}, equal->type);
      equal = builder.binary(Opcode::Or, equal, bit);
    }
    agreeing_ = builder.binary(Opcode::And, agreeing_, equal);
    replace_uses(body_, {{key, common}});
  }

  /// All members take the leader's way through the loop, which carries the bits of those whose own way that
  /// is.
  void follow_search(Op& loop, const Values& keys) {
    loop.operands.push_back(agreeing_);
    for (const auto& region : loop.regions) {
      agreeing_ = region->add_argument(agreeing_->type, "agreeing");
      for (Value* key : keys)
        if (key->home() == region.get()) compare(key);
      region->terminator().operands.push_back(agreeing_);
    }
    agreeing_ = loop.add_result(agreeing_->type);
  }

  Block& body_;
  const Group& group_;
  const ScalarCopies copies_;
  Value *place_ = nullptr, *agreeing_ = nullptr;
};

/// Of a range in a loop that counts its iterations, in the first of them.
Value* first_element(Builder& builder, Value* value, const Op& loop) {
  if (value == loop.region().argument(0)) return builder.zero(value->type);
  if (value->type.is_scalar() && !defined_inside(*value, loop)) return value;
  const Op& op = *value->op;
  if (op.opcode == Opcode::Iota) return builder.i32(op.integer("start"));
  if (result_axes(op)) return first_element(builder, op.operands[0], loop);
  Values operands;
  for (Value* operand : op.operands) operands.push_back(first_element(builder, operand, loop));
  return builder.value(op.opcode, operands, value->type.element(), op.attributes);
}

/// How many of its loop's first iterations lie wholly inside `bound`, as an i64.
Value* trips_inside(const Value& bound, const BoundRange& range, Op& loop) {
  Builder builder = Builder::before(loop);
  Value* first = builder.resize(first_element(builder, bound.op->operands[0], loop), Scalar::I64);
  Value* room = builder.binary(Opcode::Sub, builder.resize(limit_of(bound), Scalar::I64), first);
  room = builder.binary(Opcode::Add, room, builder.i64(range.step - 1 - range.last_lane));
  return builder.binary(Opcode::DivS, builder.binary(Opcode::MaxS, room, builder.i64(0)),
                        builder.i64(range.step));
}

/// Has each member run `rest` in turn, with its own bounds, while the others keep what they carry.
void take_turns(Op& rest, const Values& bounds, const Group& group, const ScalarCopies& copies) {
  Builder outside = Builder::before(rest);
  Values operands{outside.i32(0), outside.i32(group.size), outside.i32(1)};
  operands.insert(operands.end(), rest.operands.begin() + kLoopBounds, rest.operands.end());
  Op& turns = outside.create(Opcode::For, operands);
  Block& turn = turns.add_region();
  Value* place = turn.add_argument(Type::of(Scalar::I32), "turn");
  Builder builder(turn, rest.location);
  Op& branch = builder.create(
      Opcode::If, {builder.compare("eq", builder.binary(Opcode::Sub, group.member, group.first), place)});
  ValueMap outcomes;
  Values kept;
  for (const auto& result : rest.results) {
    outcomes[result.get()] = turns.add_result(result->type);
    kept.push_back(rest.operands[kLoopBounds + result->index] =
                       turn.add_argument(result->type, result->name));
    branch.add_result(result->type);
  }
  replace_uses(*rest.parent, outcomes);
  builder.create(Opcode::Yield, branch.result_values());
  rest.move_before(Builder(branch.add_region(), rest.location).create(Opcode::Yield, rest.result_values()));
  Builder(branch.add_region(), rest.location).create(Opcode::Yield, kept);

  Builder inside = Builder::before(rest);
  ValueMap own = copies.member_at(inside, place);
  rest.operands[1] = copies.copy(inside, rest.operands[1], own);
  for (const Value* bound : bounds)
    bound->op->operands[1] = inside.splat(copies.copy(inside, limit_of(*bound), own), bound->type.shape);
}

void divide_at_bounds(Kernel& kernel, Op& loop, const Values& bounds, const Group& group) {
  std::vector<BoundRange> ranges;
  for (const Value* bound : bounds) ranges.push_back(range_of_bound(*bound).value_or(BoundRange{}));
  count_iterations(loop);
  Builder builder = Builder::before(loop);
  Value* common = builder.resize(loop.operands[1], Scalar::I64);
  for (size_t i = 0; i < bounds.size(); ++i)
    common = builder.binary(Opcode::MinS, common, trips_inside(*bounds[i], ranges[i], loop));
  common = builder.resize(common, loop.operands[1]->type.scalar);

  const Dependence dependence(*kernel.body, {group.member});
  const ScalarCopies copies(group, dependence);
  const std::vector<Op*> ops = all_ops(loop.region());
  Op& rest = divide_loop(loop, copies.combine(Opcode::MinS, common, loop));
  const std::vector<Op*> later_ops = all_ops(rest.region());
  Values later_bounds;
  for (Value* bound : bounds) {
    later_bounds.push_back(later_ops[std::ranges::find(ops, bound->op) - ops.begin()]->result());
    replace_uses(loop.region(), {{bound, Builder::before(loop).integer(bound->type, 1)}});
  }
  take_turns(rest, later_bounds, group, copies);
}

}  // namespace

void share_operands(TiledKernel& tiled, const Group& group, int coordinate) {
  const auto sharing =
      group.size <= kMostScalarCopies ? find_sharing(tiled.kernel, group.member) : std::nullopt;
  if (!sharing) return;
  if (!sharing->keys.empty()) {
    Dependence::Agreed agreed;
    for (const Value* key : sharing->keys) agreed[key] = 1;
    const Dependence dependence(*tiled.kernel.body, {group.member}, agreed);
    Agreement(tiled, group, coordinate, dependence).run(sharing->keys);
  }
  Values left = sharing->bounds;
  while (!left.empty()) {
    Op& loop = *left[0]->op->enclosing();
    const auto others = std::stable_partition(
        left.begin(), left.end(), [&](const Value* bound) { return bound->op->enclosing() == &loop; });
    divide_at_bounds(tiled.kernel, loop, {left.begin(), others}, group);
    left.erase(left.begin(), others);
  }
}

}  // namespace tilewright
