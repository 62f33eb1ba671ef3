#include "passes/mask_test.h"

namespace tilewright {
namespace {

constexpr int kMaxSteps = 64;
constexpr int64_t kMaxSpread = 1 << 24;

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

}  // namespace

Value* test_mask(const Builder& builder, Value* mask, bool wanted) {
  return MaskTest(builder).build(mask, wanted);
}

bool can_test_mask(Value* mask, bool wanted) {
  Block trial;
  return test_mask(Builder(trial), mask, wanted) != nullptr;
}

}  // namespace tilewright
