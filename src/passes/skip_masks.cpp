#include "passes/skip_masks.h"

#include <algorithm>

#include "analysis/uses.h"
#include "ir/builder.h"

namespace tilewright {
namespace {

constexpr int kMaxSteps = 64;
constexpr int64_t kMaxSpread = 1 << 24;
/// Below this, a thread has too few elements for the test to pay.
constexpr int64_t kLeastElements = 2048;

/// Builds a scalar that is true only if every element of a mask has the wanted value.
class MaskTest {
 public:
  explicit MaskTest(Builder builder) : builder_(std::move(builder)) {}

  /// Null if there is none.
  Value* build(Value* mask, bool wanted) {
    if (--steps_ < 0) return nullptr;
    if (mask->type.is_scalar())
      return wanted ? mask : builder_.binary(Opcode::Xor, mask, builder_.integer(mask->type, 1));
    if (only_moves(*mask)) return build(mask->op->operands[0], wanted);
    if (mask->is(Opcode::Cmp)) return compared(*mask->op, wanted);
    if (!mask->is(Opcode::And) && !mask->is(Opcode::Or)) return nullptr;
    Value* a = build(mask->op->operands[0], wanted);
    Value* b = build(mask->op->operands[1], wanted);
    if (mask->is(Opcode::And) == wanted)
      return a != nullptr && b != nullptr ? builder_.binary(Opcode::And, a, b) : nullptr;
    return a != nullptr && b != nullptr ? builder_.binary(Opcode::Or, a, b) : a != nullptr ? a : b;
  }

 private:
  /// Every element is `least` plus at most `spread`, modulo the type's width, provided that `holds` is true.
  struct Range {
    Value* least;
    int64_t spread;
    Value* holds;
  };

  static bool only_moves(const Value& value) {
    return value.is(Opcode::Splat) || value.is(Opcode::Broadcast) || value.is(Opcode::Reshape) ||
           value.is(Opcode::Transpose);
  }

  Value* greatest(const Range& range) {
    return builder_.binary(Opcode::Add, range.least, builder_.integer(range.least->type, range.spread));
  }

  /// True if the range holds and does not wrap around.
  Value* is_ordered(const Range& range) {
    return range.spread == 0 ? range.holds
                             : builder_.binary(Opcode::And, range.holds,
                                               builder_.compare("slt", range.least, greatest(range)));
  }

  std::optional<Range> range_of(Value* value) {
    if (--steps_ < 0 || !value->type.is_integer() || bits_of(value->type.scalar) < 32) return std::nullopt;
    Value* always = builder_.integer(Type::of(Scalar::I1), 1);
    if (value->type.is_scalar()) return Range{value, 0, always};
    if (value->is(Opcode::Iota))
      return Range{builder_.i32(value->op->integer("start")), value->type.elements() - 1, always};
    if (!only_moves(*value) && !value->is(Opcode::ExtS) && !value->is(Opcode::Add) && !value->is(Opcode::Sub))
      return std::nullopt;
    const auto a = range_of(value->op->operands[0]);
    if (!a || only_moves(*value)) return a;
    if (value->is(Opcode::ExtS))
      return Range{builder_.resize(a->least, value->type.scalar), a->spread, is_ordered(*a)};
    const auto b = range_of(value->op->operands[1]);
    if (!b || a->spread + b->spread > kMaxSpread) return std::nullopt;
    return Range{
        builder_.binary(value->op->opcode, a->least, value->is(Opcode::Add) ? b->least : greatest(*b)),
        a->spread + b->spread, builder_.binary(Opcode::And, a->holds, b->holds)};
  }

  Value* compared(const Op& comparison, bool wanted) {
    const std::string& predicate = comparison.text("predicate");
    auto lower = range_of(comparison.operands[0]);
    auto upper = range_of(comparison.operands[1]);
    if (predicate[0] != 's' || !lower || !upper) return nullptr;
    if ((predicate[1] == 'l') != wanted) std::swap(lower, upper);
    Value* apart =
        builder_.compare((predicate[2] == 't') == wanted ? "slt" : "sle", greatest(*lower), upper->least);
    return builder_.binary(Opcode::And, apart,
                           builder_.binary(Opcode::And, is_ordered(*lower), is_ordered(*upper)));
  }

  Builder builder_;
  int steps_ = kMaxSteps;
};

/// The operand of a select that is data, or a zero that will be added to data. The other hides it.
std::optional<size_t> open_side(const Op& select) {
  for (size_t side = 1; side <= 2; ++side) {
    const Value& open = *select.operands[side];
    const Value& hidden = *select.operands[3 - side];
    if (hidden.is(Opcode::Splat) && (!open.is(Opcode::Splat) || (is_zero(open) && !is_zero(hidden))))
      return side;
  }
  return std::nullopt;
}

/// The sum that a select between two constants goes into, since a branch should not hand on a whole tile of
/// one.
Op* sum_after(const Op& select) {
  const Uses uses(*select.parent);
  const std::vector<Use>& readers = uses.of(select.result());
  const bool is_summed =
      readers.size() == 1 && readers[0].op->opcode == Opcode::FAdd && readers[0].op->parent == select.parent;
  return is_summed ? readers[0].op : nullptr;
}

bool is_constant_mask(const Value& value) {
  return value.is(Opcode::Select) && value.op->operands[1]->is(Opcode::Splat) &&
         value.op->operands[2]->is(Opcode::Splat);
}

bool is_skippable(const Op& op) {
  if (op.opcode != Opcode::Select || !op.result()->type.is_float() ||
      op.result()->type.elements() < kLeastElements)
    return false;
  const auto side = open_side(op);
  if (!side || op.enclosing() == nullptr || !is_loop(*op.enclosing())) return false;
  if (std::ranges::none_of(op.parent->ops, [](const auto& other) { return other->opcode == Opcode::Dot; }))
    return false;
  if (op.operands[*side]->is(Opcode::Splat)) {
    const Op* sum = sum_after(op);
    if (sum == nullptr || (is_constant_mask(*sum->operands[0]) && is_constant_mask(*sum->operands[1])))
      return false;
  }
  Block trial;
  return MaskTest(Builder(trial)).build(op.operands[0], *side == 1) != nullptr;
}

}  // namespace

std::vector<Op*> find_skippable_masks(const Kernel& kernel) {
  std::vector<Op*> selects = all_ops(*kernel.body);
  std::erase_if(selects, [](const Op* op) { return !is_skippable(*op); });
  return selects;
}

std::optional<Declined> why_mask_is_needed(const Op& select) {
  const Op& loop = *select.enclosing();
  if (loop.opcode != Opcode::For || !loop.operands[1]->is(Opcode::Add)) return std::nullopt;
  const Values& sum = loop.operands[1]->op->operands;
  if (sum[0] != loop.operands[0] || !constant_integer(*sum[1])) return std::nullopt;
  return Declined{"its loop covers only a band of fixed width"};
}

void skip_mask(Op& select) {
  const size_t side = open_side(select).value_or(1);
  Op& last = select.operands[side]->is(Opcode::Splat) ? *sum_after(select) : select;
  Builder builder = Builder::before(last);
  Value* is_inside = MaskTest(builder).build(select.operands[0], side == 1);
  Op& branch = builder.create(Opcode::If, {is_inside}, {last.result()->type});
  for (const bool inside : {true, false}) {
    Builder arm(branch.add_region(), last.location);
    ValueMap map{{select.result(), select.operands[side]}};
    if (!inside) arm.clone(select, map);
    if (&last != &select) arm.clone(last, map);
    arm.create(Opcode::Yield, {map.at(last.result())});
  }
  branch.result()->name = last.result()->name;
  replace_uses(*last.parent, {{last.result(), branch.result()}});
}

}  // namespace tilewright
