#include "grid/members.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "analysis/slice.h"
#include "analysis/uses.h"
#include "passes/remove_dead_code.h"

namespace tilewright {
namespace {

/// That offsets which are widened apart do not overflow when they are added first.
constexpr const char* kAdjacent = "adjacent";

Shape with_axis(Shape shape, int axis, int64_t extent) {
  shape.insert(shape.begin() + axis, extent);
  return shape;
}

bool only_moves_elements(const Op& op) {
  return op.opcode == Opcode::Splat || op.opcode == Opcode::Broadcast || op.opcode == Opcode::Reshape ||
         op.opcode == Opcode::Transpose;
}

}  // namespace

bool continues(const Polynomial& index, const Polynomial& member, int axis, int64_t extent,
               IndexForms& forms) {
  const Polynomial lane = forms.lane(axis), stride = index.quotient(lane);
  const Polynomial rest = index - stride * (lane + member * Polynomial(extent));
  const auto has = [](const Polynomial& whole, const Polynomial& unknown) {
    return !whole.quotient(unknown).terms().empty();
  };
  return rest.valid() && !has(rest, member) && !has(stride, member) && !has(stride, lane);
}

Members::Members(TiledKernel& tiled, const Group& group)
    : tiled_(tiled),
      group_(group),
      dependence_(*group.member->home(), {group.member}),
      forms_([this](const Value& value) { return !varies(&value); }),
      member_(forms_.integers(group.member).value_or(Form{}).value) {}

Type Members::resized_type(const Type& type, int axis) const {
  Type wide = type.is_scalar() ? type.with_shape({1}) : type;
  wide.shape[axis] *= group_.size;
  return wide;
}

Builder Members::just_after(const Value& value) const {
  if (value.op != nullptr) return Builder::after(*value.op);
  return Builder::before(*value.block->ops.front());
}

// ---- Moving elements ----

/// Gives the members an axis of their own, before `axis` of one member's `shape`.
Value* Members::unfold(Builder& builder, Value* wide, const Shape& shape, int axis) const {
  return reshaped(builder, wide, with_axis(shape, axis, group_.size));
}

/// `wide` has one element for each member along `axis`. Broadcasts each member's part to `shape`.
Value* Members::stretch(Builder& builder, Value* wide, const Shape& shape, int axis) const {
  Shape part = wide->type.shape;
  part[axis] = 1;
  if (shape[axis] > 1) {
    wide = unfold(builder, wide, part, axis);
    part[axis] = shape[axis];
    wide = broadcast(builder, wide, with_axis(part, axis, group_.size));
    wide = reshaped(builder, wide, resized_type(wide->type.with_shape(part), axis).shape);
  }
  return broadcast(builder, wide, resized_type(wide->type.with_shape(shape), axis).shape);
}

Value* Members::for_each_member(Builder& builder, Value* vector, const Type& tile, int axis) const {
  if (tile.is_scalar()) return vector;
  Shape thin(tile.rank(), 1);
  thin[axis] = group_.size;
  return stretch(builder, reshaped(builder, vector, thin), tile.shape, axis);
}

Value* Members::repeat_shared(Value* value, int axis) {
  Builder builder = just_after(*value);
  const Shape &shape = value->type.shape, wide = resized_type(value->type, axis).shape;
  if (shape.empty()) return builder.splat(value, wide);
  if (shape[axis] == 1) return broadcast(builder, value, wide);
  Value* copies = reshaped(builder, value, with_axis(shape, axis, 1));
  return reshaped(builder, broadcast(builder, copies, with_axis(shape, axis, group_.size)), wide);
}

Value* Members::move_members(Value* value, int from, int to) {
  Value* wide = resized(value, from);
  Builder builder = just_after(*wide);
  const Shape& shape = value->type.shape;
  std::vector<int64_t> order(shape.size() + 1);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  Value* moved = builder.value(Opcode::Transpose, {unfold(builder, wide, shape, from)},
                               wide->type.with_shape(with_axis(shape, to, group_.size)), {{"order", order}});
  return reshaped(builder, moved, resized_type(value->type, to).shape);
}

/// For a reduction, scan or gather that runs along the very axis on which the members lie.
Value* Members::across_members_axis(Value* value, int axis) {
  Op& op = *value->op;
  Values operands = resized_operands(op, axis);
  Builder builder = Builder::before(op);
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i] = unfold(builder, operands[i], op.operands[i]->type.shape, axis);
  Op& copy =
      rebuild(op, operands, [&](const Value& old) { return with_axis(old.type.shape, axis, group_.size); });
  copy.attributes["axis"] = int64_t{axis + 1};
  for (const auto& result : op.results)
    remember(result.get(), axis,
             reshaped(builder, copy.result(result->index), resized_type(result->type, axis).shape));
  return resized(value, axis);
}

// ---- Indices that continue from one member to the next ----

std::optional<Form> Members::form_of(Value* value) {
  if (value->type.pointer) {
    const auto pointers = forms_.pointers(value);
    return pointers && !varies(pointers->base) ? std::optional(pointers->offset) : std::nullopt;
  }
  if (!value->is(Opcode::Cmp)) return forms_.integers(value);
  const MaskForm mask = forms_.mask(value);
  return mask.complete && mask.negative.size() == 1 ? std::optional(mask.negative[0]) : std::nullopt;
}

bool Members::goes_on(const Polynomial& index, int axis, int64_t extent) {
  const auto is_irregular = [&](int id) {
    const Unknown& unknown = forms_.unknown(id);
    if (unknown.kind == Unknown::Kind::Vector) return unknown.axis == axis;
    return unknown.kind == Unknown::Kind::Scalar && unknown.value != group_.member && varies(unknown.value);
  };
  return !index.mentions(is_irregular) && continues(index, member_, axis, extent, forms_);
}

std::optional<int> Members::adjacent_axis(Value* pointers) {
  const auto form = form_of(pointers);
  if (!form || !varies(pointers)) return std::nullopt;
  for (int axis = 0; axis < pointers->type.rank(); ++axis)
    if (goes_on(form->value, axis, pointers->type.shape[axis])) return axis;
  return std::nullopt;
}

/// Also adds the guards under which it does.
bool Members::is_continued(Value* value, int axis) {
  if (!value->type.is_tensor() || value->type.shape[axis] == 1) return false;
  const auto form = form_of(value);
  const int64_t extent = value->type.shape[axis];
  if (!form || !form->wraps.empty() || !goes_on(form->value, axis, extent)) return false;
  std::vector<Guard> guards;
  for (const Fit& fit : form->fits) {
    if (goes_on(fit.value, axis, extent)) continue;
    const auto range = forms_.range_of(fit.value, resized_type(value->type, axis).shape, tiled_.host);
    if (!range || !tiled_.host.allows(kAdjacent)) return false;
    guards.push_back({Guard::Kind::Within, *range, fit.low, fit.high, kAdjacent,
                      tiled_.kernel.location.prefix() + "the offsets of neighbouring tiles do not overflow"});
  }
  for (Guard& guard : guards) tiled_.host.add(std::move(guard));
  return true;
}

/// The first member's value, with its ranges along `axis` running on.
Value* Members::lengthen(Value* value, int axis) {
  if (const auto found = lengthened_.find({value, axis}); found != lengthened_.end()) return found->second;
  // Only a vector that cancels out can be of any other kind.
  if (value->op == nullptr ||
      !(value->op->has(kElementwise) || value->is(Opcode::Iota) || result_axes(*value->op)))
    return repeat_shared(value, axis);
  const Op& op = *value->op;
  Values operands = op.operands;
  if (const auto axes = result_axes(op)) {
    if (const auto inner = std::ranges::find(*axes, axis); inner != axes->end())
      operands[0] = lengthen(operands[0], static_cast<int>(inner - axes->begin()));
  } else {
    for (Value*& operand : operands) operand = lengthen(operand, axis);
  }
  const auto shape = [&](const Value& old) { return resized_type(old.type, axis).shape; };
  return lengthened_[{value, axis}] = rebuild(*value->op, operands, shape).result();
}

// ---- Members that do not exist, or that take another path ----

Value* Members::running(Op& control) {
  if (const auto found = running_.find(&control); found != running_.end()) return found->second;
  Value* runs = nullptr;
  if (control.opcode == Opcode::If) {
    runs = resized(control.operands[0], 0);
  } else {
    Value *trip = resized(control.region().argument(0), 0), *trips = resized(control.operands[1], 0);
    runs = just_after(*trip).compare("slt", trip, trips);
  }
  return running_[&control] = runs;
}

Value* Members::active_at(Op& op, const Type& tile, int axis) {
  Values conditions;
  for (Op* outer = op.enclosing(); outer != nullptr; outer = outer->enclosing())
    if (dependence_.of_decision(*outer) != 0) conditions.push_back(running(*outer));

  Builder builder = Builder::before(op);
  const Shape shape = resized_type(tile, axis).shape;
  Value* active = builder.integer(Type::of(Scalar::I1, shape), 1);
  if (const auto count = constant_integer(*group_.count); !count || *count % group_.size != 0) {
    // As a bound on the axis, which a view can hold.
    const int64_t extent = shape[axis] / group_.size;
    tiled_.require(group_.most, 0, INT32_MAX / extent - group_.size,
                   "the merged tiles can be counted in 32 bits");
    const auto scaled = [&](Value* index) {
      index = builder.binary(Opcode::Mul, builder.resize(index, Scalar::I32), builder.i32(extent));
      return builder.splat(index, {shape[axis]});
    };
    Value* lanes = builder.binary(Opcode::Add, scaled(group_.first), iota(builder, shape[axis]));
    active = along_axis(builder, builder.compare("slt", lanes, scaled(group_.count)), axis, shape);
  }
  for (Value* condition : conditions)
    active = builder.binary(Opcode::And, active, for_each_member(builder, condition, tile, axis));
  return active;
}

Value* Members::handed_on(Op& loop, Value* current, Value* next, int axis) {
  if (dependence_.of_decision(loop) == 0) return next;
  Value* runs = running(loop);
  Builder builder = Builder::before(loop.region().terminator());
  Type tile = current->type;
  tile.shape[axis] /= group_.size;
  return builder.value(Opcode::Select, {for_each_member(builder, runs, tile, axis), next, current},
                       next->type);
}

// ---- Ops ----

Value* Members::make_load(Value* value, int axis) {
  const int first = loaded_along_.try_emplace(value, axis).first->second;
  if (first != axis) return move_members(value, first, axis);
  Op& load = *value->op;
  Values operands = resized_operands(load, axis);
  Value* active = active_at(load, value->type, axis);
  operands[1] = Builder::before(load).binary(Opcode::And, operands[1], active);
  return rebuild(value, operands, axis);
}

Value* Members::make_dot(Value* value, int axis) {
  const Op& dot = *value->op;
  if (value->type.rank() != 2 || (varies(dot.operands[0]) && varies(dot.operands[1])))
    throw Refusal{cat("neighbours share neither operand of the dot", on_line(dot))};
  const int side = varies(dot.operands[1]) ? 1 : 0;
  if (axis != side) return move_members(value, side, axis);
  Values operands = dot.operands;
  for (const int i : {side, 2}) operands[i] = resized(operands[i], axis);
  return rebuild(value, operands, axis);
}

/// tl.multiple_of says nothing of a vector's elements, but shifts do.
Value* Members::keep_divisor(Value* scalar) {
  const auto divisor = static_cast<uint64_t>(scalar->op->integers("divisors")[0]);
  scalar->op->attributes.erase("divisors");
  Value* wide = resized(scalar, 0);
  Builder builder = just_after(*wide);
  Value* bits =
      builder.integer(wide->type, std::min(std::countr_zero(divisor), bits_of(wide->type.scalar) - 1));
  return builder.binary(Opcode::Shl, builder.binary(Opcode::ShrS, wide, bits), bits);
}

Value* Members::make(Value* value, int axis) {
  if (value == group_.member) {
    Builder builder = just_after(*value);
    return builder.binary(Opcode::Add, builder.splat(group_.first, {group_.size}),
                          builder.resize(iota(builder, group_.size), value->type.scalar));
  }
  if (!varies(value)) {
    // Indices are rebuilt, so that what is constant along the axis is still seen to be.
    const bool is_cheap =
        value->op != nullptr && value->type.is_tensor() && value->type.shape[axis] > 1 &&
        (value->is(Opcode::Splat) || value->is(Opcode::Broadcast) ||
         (!value->type.is_float() && (value->op->has(kElementwise) || result_axes(*value->op))));
    return is_cheap ? nullptr : repeat_shared(value, axis);
  }
  if (value->op == nullptr) return nullptr;
  if (is_continued(value, axis)) return lengthen(value, axis);

  Op& op = *value->op;
  if (!op.regions.empty() && !is_control_flow(op) && dependence_.of_operands(op.region().terminator()) != 0)
    throw Refusal{cat("the combiner", on_line(op), " differs between neighbours")};
  if (value->type.is_scalar() && value->type.is_integer() && op.attributes.contains("divisors") &&
      !op.integers("divisors").empty() && op.integers("divisors")[0] > 1)
    return keep_divisor(value);
  if (only_moves_elements(op)) {
    Value* source = op.operands[0];
    Builder builder = Builder::before(op);
    if (op.opcode == Opcode::Splat) return for_each_member(builder, resized(source, 0), value->type, axis);
    if (op.opcode == Opcode::Broadcast && source->type.shape[axis] == 1)
      return stretch(builder, resized(source, axis), value->type.shape, axis);
  }
  switch (op.opcode) {
    case Opcode::Load: return make_load(value, axis);
    case Opcode::Dot: return make_dot(value, axis);
    case Opcode::Reshape: return axis_before_reshape(op, axis) ? nullptr : move_members(value, 0, axis);
    case Opcode::Join:
      return axis > 0 && axis + 1 == value->type.rank() ? move_members(value, 0, axis) : nullptr;
    case Opcode::Reduce: return value->type.is_scalar() ? across_members_axis(value, 0) : nullptr;
    case Opcode::Scan:
    case Opcode::Gather: return op.integer("axis") == axis ? across_members_axis(value, axis) : nullptr;
    default: return nullptr;
  }
}

void Members::finish() {
  Block& body = *tiled_.kernel.body;
  const Slice live = live_code(body);
  // Only where it cancels out of an index could such an op still be read, for a member that may not run it.
  for (const Op* op : live.ops())
    if ((op->has(kReads) || op->flag("partial")) && !op->results.empty() && varies(op->result()))
      throw Refusal{cat("an index reads the ", op->name(), on_line(*op), " to no effect")};
  replace_uses(body, {{group_.member, group_.first}});
  remove_dead_code(tiled_.kernel);
}

}  // namespace tilewright
