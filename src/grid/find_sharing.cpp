#include "grid/find_sharing.h"

#include <algorithm>

#include "analysis/slice.h"
#include "analysis/uses.h"
#include "grid/count_loops.h"
#include "grid/scalar_copies.h"

namespace tilewright {
namespace {

constexpr int64_t kLargestStep = 1 << 20;

/// Whether the first element of `value` can be had from scalars, by the same ops.
bool is_affine(const Value* value, const Op& loop) {
  using enum Opcode;
  if (value->type.is_scalar() && !defined_inside(*value, loop)) return true;
  if (value->op == nullptr) return value->block == &loop.region() && is_induction(*value);
  const bool is_sum = value->is(Add) || value->is(Sub) || value->is(Mul);
  return (is_sum || value->is(Iota) || value->is(Constant) || result_axes(*value->op)) &&
         std::ranges::all_of(value->op->operands, [&](const Value* each) { return is_affine(each, loop); });
}

class SharingFinder {
 public:
  SharingFinder(const Kernel& kernel, Value* member)
      : body_(*kernel.body), member_(member), ops_(all_ops(body_)), dependence_(body_, {member}) {}

  std::optional<Sharing> run() {
    for (const Op* op : ops_) {
      if (op->opcode != Opcode::Dot || !varies(op->operands[0]) || !varies(op->operands[1])) continue;
      if (op->result()->type.rank() != 2 || !(share(*op, 1) || share(*op, 0))) return std::nullopt;
    }
    Sharing found;
    for (const Op* op : ops_)
      if (!op->results.empty() && agreed_.contains(op->result()))
        (op->result()->type.is_scalar() ? found.keys : found.bounds).push_back(op->result());
    const bool is_sound =
        std::ranges::all_of(found.keys, [&](const Value* key) { return can_compare(*key); }) &&
        precede_all_effects(found.keys) &&
        std::ranges::all_of(found.bounds, [&](const Value* bound) { return can_divide(*bound); });
    return is_sound ? std::optional(found) : std::nullopt;
  }

 private:
  bool varies(const Value* value) const { return dependence_.of(value) != 0; }
  bool is_arithmetic(const Value* value) const { return is_arithmetic_on(member_, value, dependence_); }

  /// Keys come first, since a value that follows from one needs no agreement of its own.
  bool share(const Op& dot, int side) {
    const Dependence::Agreed before = agreed_;
    while (varies(dot.operands[side]) && (agree_on(dot.operands[side], &SharingFinder::is_key) ||
                                          agree_on(dot.operands[side], &SharingFinder::is_bound)))
      dependence_ = Dependence(body_, {member_}, agreed_);
    if (!varies(dot.operands[side]) && varies(dot.operands[1 - side])) return true;
    dependence_ = Dependence(body_, {member_}, agreed_ = before);
    return false;
  }

  /// Takes the first value of that kind which `operand` needs, and the conditions of a key.
  bool agree_on(const Value* operand, bool (SharingFinder::*is_of_kind)(const Op&) const) {
    Slice needed([&](const Value& value) { return !varies(&value); });
    needed.add(*operand);
    const auto found = std::ranges::find_if(ops_, [&](const Op* op) {
      return op->results.size() == 1 && needed.contains(*op) && varies(op->result()) &&
             (this->*is_of_kind)(*op);
    });
    if (found == ops_.end()) return false;
    agreed_[(*found)->result()] = 1;
    for (const Op* outer = (*found)->enclosing(); outer != nullptr; outer = outer->enclosing())
      if (outer->opcode == Opcode::If && varies(outer->operands[0]) && (*found)->result()->type.is_scalar())
        agreed_[outer->operands[0]] = 1;
    return true;
  }

  bool is_key(const Op& op) const {
    const bool is_searching = op.enclosing() != nullptr && op.enclosing()->opcode == Opcode::While;
    return op.result()->type.is_scalar() && op.result()->type.is_integer() &&
           (op.opcode == Opcode::Load || (op.opcode == Opcode::Cmp && is_searching)) &&
           std::ranges::any_of(op.operands,
                               [&](const Value* each) { return varies(each) && is_arithmetic(each); });
  }

  bool is_bound(const Op& op) const { return range_of_bound(*op.result()) && !varies(op.operands[0]); }

  bool can_compare(const Value& key) const {
    if (!std::ranges::all_of(key.op->operands, [&](const Value* each) { return is_arithmetic(each); }))
      return false;
    const Op& anchor = anchor_of(key);
    const auto loads_its_own = [&](const Op* op) {
      return op->is_inside(anchor) && op->has(kReads) && varies(op->result());
    };
    if (in_loop(anchor) || dependence_.of_control(*key.op) != 0 || std::ranges::any_of(ops_, loads_its_own))
      return false;
    return (key.is(Opcode::Load) || key.op->has(kElementwise)) &&
           anchor.parent->terminator().operands.empty();
  }

  /// Each key's block must hold all later keys and all effects.
  bool precede_all_effects(const Values& keys) const {
    for (auto key = keys.begin(); key != keys.end(); ++key) {
      const Op& anchor = anchor_of(**key);
      bool is_past = false;
      for (Op* op : ops_) {
        const bool is_within = op == &anchor || op->is_inside(anchor);
        is_past |= is_within;
        const bool is_later_key =
            !op->results.empty() && std::find(key, keys.end(), op->result()) != keys.end();
        const bool follows = is_past && !is_within && ancestor_in(*anchor.parent, *op) != nullptr;
        if (!follows && (has_effect(*op) || (is_later_key && !is_within))) return false;
      }
    }
    return true;
  }

  bool can_divide(const Value& bound) const {
    const Op& loop = *bound.op->enclosing();
    const Group group{member_};
    const ScalarCopies copies(group, dependence_);
    return is_innermost_loop(loop) && !varies(loop.operands[0]) && !varies(loop.operands[2]) &&
           !varies(bound.op->operands[0]) && copies.can_copy(loop.operands[1], loop) &&
           copies.can_copy(limit_of(bound), loop);
  }

  const Block& body_;
  Value* member_;
  std::vector<Op*> ops_;
  Dependence::Agreed agreed_;
  Dependence dependence_;
};

}  // namespace

Op& anchor_of(const Value& key) {
  Op* outer = key.op->enclosing();
  return outer != nullptr && outer->opcode == Opcode::While ? *outer : *key.op;
}

Value* limit_of(const Value& bound) {
  Value* limit = bound.op->operands[1];
  while (limit->op != nullptr && result_axes(*limit->op)) limit = limit->op->operands[0];
  return limit;
}

std::optional<BoundRange> range_of_bound(const Value& bound) {
  if (!bound.is(Opcode::Cmp) || !bound.type.is_tensor() || bound.op->text("predicate") != "slt")
    return std::nullopt;
  const Op* loop = bound.op->enclosing();
  Value* range = bound.op->operands[0];
  if (loop == nullptr || loop->opcode != Opcode::For || range->type.scalar != Scalar::I32 ||
      !limit_of(bound)->type.is_scalar() || defined_inside(*limit_of(bound), *loop) ||
      !is_affine(range, *loop))
    return std::nullopt;
  IndexForms forms;
  const auto form = forms.integers(range);
  if (!form) return std::nullopt;
  Polynomial rest = form->value;
  const auto take = [&](const Polynomial& unknown) {
    const int64_t factor = rest.quotient(unknown).as_constant().value_or(-1);
    rest = rest - unknown * Polynomial(factor);
    return factor <= kLargestStep ? factor : -1;
  };
  BoundRange found{0, take(forms.trip(loop->region().argument(0)))};
  for (int axis = 0; axis < range->type.rank(); ++axis) {
    const int64_t stride = take(forms.lane(axis));
    if (stride < 0) return std::nullopt;
    found.last_lane += stride * (range->type.shape[axis] - 1);
  }
  return found.step > 0 && rest.valid() ? std::optional(found) : std::nullopt;
}

std::optional<Sharing> find_sharing(const Kernel& kernel, Value* member) {
  return SharingFinder(kernel, member).run();
}

}  // namespace tilewright
