#include "passes/assume_unsigned.h"

#include <algorithm>

#include "analysis/alignment.h"
#include "analysis/uses.h"
#include "ir/builder.h"

namespace tilewright {
namespace {

/// A dividend that is itself a remainder shows its runs only once it is unsigned.
bool keeps_runs(const Op& division, const Alignment& alignment, bool follows_another) {
  for (int axis = 0; axis < division.result()->type.rank(); ++axis) {
    const AxisFacts& a = alignment.of(*division.operands[0], axis);
    const AxisFacts& b = alignment.of(*division.operands[1], axis);
    if (((a.consecutive > 1 && a.divisor > 1) || follows_another) && b.equal > 1 && b.divisor > 1)
      return true;
  }
  return false;
}

/// The values that are made without subtracting anything. A guard on their signs will hardly fail.
class Counts {
 public:
  bool contains(const Value& value) {
    if (const auto found = known_.find(&value); found != known_.end()) return found->second;
    const bool counts = is_count(value);
    return known_[&value] = counts;
  }

 private:
  bool is_count(const Value& value) {
    if (value.op == nullptr) {
      const Op* loop = value.block->parent;
      return loop == nullptr ||
             (loop->opcode == Opcode::For && value.index == 0 && contains(*loop->operands[0]));
    }
    using enum Opcode;
    constexpr std::array kKeepSigns{ProgramId, NumPrograms, Splat, Broadcast, Reshape, Transpose,
                                    Add,       Mul,         DivS,  RemS,      ExtS};
    const Op& op = *value.op;
    if (op.opcode == Constant || op.opcode == Iota)
      return op.integer(op.opcode == Iota ? "start" : "value") >= 0;
    return std::ranges::count(kKeepSigns, op.opcode) > 0 &&
           std::ranges::all_of(op.operands, [&](const Value* operand) { return contains(*operand); });
  }

  std::unordered_map<const Value*, bool> known_;
};

/// Has `division` work on the low halves of its operands.
void take_low_halves(Op& division) {
  Builder builder = Builder::before(division);
  Values halves;
  for (Value* operand : division.operands) halves.push_back(builder.resize(operand, Scalar::I32));
  Attributes attributes = division.attributes;
  attributes.erase("divisors");
  division.operands = {builder.value(division.opcode, halves, halves[0]->type, attributes)};
  division.opcode = Opcode::ExtS;
  division.attributes.erase("partial");
  division.attributes.erase("nonnegative");
}

}  // namespace

void assume_unsigned(Kernel& kernel, Assumptions& assumptions, bool for_threads) {
  const std::string assumption = "nonnegative";
  const std::string narrow = "narrow";
  if (!assumptions.allows(assumption)) return;
  const Alignment alignment(kernel);
  const std::vector<Op*> ops = all_ops(*kernel.body);
  const bool has_dots = std::ranges::any_of(ops, [](const Op* op) { return op->opcode == Opcode::Dot; });
  Counts counts;
  // Every range is taken before any op changes.
  std::vector<std::pair<Op*, bool>> guarded;
  for (Op* op : ops) {
    if (op->opcode != Opcode::RemS && op->opcode != Opcode::DivS) continue;
    const Type& type = op->result()->type;
    const bool is_long = type.scalar == Scalar::I64 && !constant_integer(*op->operands[1]);
    const bool is_cheaper =
        for_threads && !has_dots && (type.is_tensor() || is_long) && counts.contains(*op->result());
    const bool follows_another =
        std::ranges::count(guarded, op->operands[0]->op, &std::pair<Op*, bool>::first) > 0;
    if (!is_cheaper && !keeps_runs(*op, alignment, follows_another)) continue;
    const auto dividend = assumptions.range_of(*op->operands[0]);
    const auto divisor = assumptions.range_of(*op->operands[1]);
    if (!dividend || !divisor) continue;
    const bool narrows = is_cheaper && is_long && assumptions.allows(narrow);
    const std::string subject = op->location.prefix() + "the operands of % or // ";
    for (const ExprId range : {*dividend, *divisor}) {
      assumptions.add({Guard::Kind::Within, range, 0, INT64_MAX, assumption, subject + "are not negative"});
      if (narrows)
        assumptions.add({Guard::Kind::Within, range, INT32_MIN, INT32_MAX, narrow, subject + "fit 32 bits"});
    }
    guarded.emplace_back(op, narrows);
  }
  for (const auto& [op, narrows] : guarded) {
    op->opcode = op->opcode == Opcode::RemS ? Opcode::RemU : Opcode::DivU;
    op->attributes["nonnegative"] = int64_t{1};
    if (narrows) take_low_halves(*op);
  }
}

}  // namespace tilewright
