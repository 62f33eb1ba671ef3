#include "passes/test_signs.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/alignment.h"
#include "analysis/effects.h"
#include "passes/mask_test.h"
#include "passes/simplify.h"

namespace tilewright {
namespace {

using Ops = std::vector<Op*>;

/// The signed remainders and quotients of aligned neighbours, in program order.
Ops divisions_of_runs(const Kernel& kernel) {
  const Alignment alignment(kernel);
  Ops found = all_ops(*kernel.body);
  std::erase_if(found, [&](const Op* op) {
    if (op->opcode != Opcode::RemS && op->opcode != Opcode::DivS) return true;
    for (int axis = 0; axis < op->result()->type.rank(); ++axis) {
      const AxisFacts run = alignment.of(*op->operands[0], axis), by = alignment.of(*op->operands[1], axis);
      if (run.consecutive > 1 && run.divisor > 1 && by.equal > 1 && by.divisor > 1) return false;
    }
    return true;
  });
  return found;
}

void make_unsigned(Op& op) { op.opcode = op.opcode == Opcode::RemS ? Opcode::RemU : Opcode::DivU; }

/// The elements in a vector, for each matrix that is loaded in a loop.
std::vector<int> streamed_widths(const Kernel& kernel) {
  const Alignment alignment(kernel);
  std::vector<int> widths;
  walk(*kernel.body, [&](const Op& op) {
    if (op.opcode != Opcode::Load || op.enclosing() == nullptr || op.result()->type.rank() < 2) return;
    const Value& pointers = *op.operands[0];
    widths.push_back(alignment.vector_width(pointers, *op.operands[1], alignment.dense_axis(pointers)));
  });
  return widths;
}

std::optional<Declined> why_dots_need_guards(const Kernel& kernel) {
  const Kernel hoped = clone(kernel);
  const Ops divisions = divisions_of_runs(hoped);
  std::ranges::for_each(divisions, [](Op* op) { make_unsigned(*op); });
  if (streamed_widths(hoped) == streamed_widths(kernel)) return std::nullopt;
  return Declined{divisions[0]->location.prefix() +
                  "its tiles move as vectors only if the operands of % or // are not negative, which only "
                  "Tilewright's launcher can check"};
}

/// Gives the rest of a block two versions, from one of its ops on.
class Versions {
 public:
  explicit Versions(Op& first) : block_(*first.parent), builder_(Builder::before(first)) {
    for (auto at = first.position; at->get() != &block_.terminator(); ++at) tail_.push_back(at->get());
    for (const Op* op : tail_) in_tail_.insert(op);
  }

  /// Makes unsigned those of `wanted` that can be tested here. Gives those that a later place may test.
  Ops split(const Ops& wanted) {
    Value* test = nullptr;
    Ops tested, others;
    for (Op* op : wanted) {
      Value* own = is_in_tail(*op) ? test_of(*op) : nullptr;
      if (own != nullptr || op != wanted[0]) (own != nullptr ? tested : others).push_back(op);
      if (own != nullptr) test = test != nullptr ? builder_.binary(Opcode::And, test, own) : own;
    }
    if (test == nullptr) return others;

    Op& branch = builder_.create(Opcode::If, {test}, {}, {{"likely", int64_t{1}}});
    Values& results = block_.terminator().operands;
    const ValueMap map = copy_tail(branch.add_region(), results);
    copy_tail(branch.add_region(), results);
    for (Value*& result : results) result = branch.add_result(result->type);
    for (Op* op : tested) make_unsigned(*map.at(op->result())->op);
    for (Op*& op : others) op = mapped(map, op->result())->op;
    std::for_each(tail_.rbegin(), tail_.rend(), [](Op* op) { op->erase(); });
    return others;
  }

 private:
  bool is_in_tail(const Op& inner) const {
    const Op* op = &inner;
    while (op != nullptr && op->parent != &block_) op = op->enclosing();
    return in_tail_.contains(op);
  }

  /// The same value ahead of the tail, or null.
  Value* ahead(Value* value) {
    const Op* maker = value->op != nullptr ? value->op : value->block->parent;
    if (maker == nullptr || !is_in_tail(*maker)) return value;
    if (hoisted_.contains(value)) return hoisted_[value];
    if (value->op == nullptr || !maker->regions.empty() || !can_speculate(*maker) ||
        !std::ranges::all_of(maker->operands, [&](Value* operand) { return ahead(operand) != nullptr; }))
      return hoisted_[value] = nullptr;
    make_total(builder_.clone(*maker, hoisted_));
    return hoisted_[value];
  }

  Value* test_of(const Op& division) {
    Value *dividend = ahead(division.operands[0]), *divisor = ahead(division.operands[1]);
    if (dividend == nullptr || divisor == nullptr) return nullptr;
    Value* zero = builder_.zero(dividend->type);
    Value* signs = builder_.binary(Opcode::And, builder_.compare("sge", dividend, zero),
                                   builder_.compare("sge", divisor, zero));
    return test_mask(builder_, signs, true);
  }

  ValueMap copy_tail(Block& region, Values results) const {
    Builder builder(region, builder_.location);
    ValueMap map;
    for (const Op* op : tail_) builder.clone(*op, map);
    for (Value*& result : results) result = mapped(map, result);
    builder.create(Opcode::Yield, results);
    return map;
  }

  Block& block_;
  Builder builder_;
  Ops tail_;
  std::unordered_set<const Op*> in_tail_;
  ValueMap hoisted_;
};

}  // namespace

std::optional<Declined> test_signs(Kernel& kernel) {
  Ops wanted = divisions_of_runs(kernel);
  if (wanted.empty() || needs_own_block(kernel)) return std::nullopt;
  if (std::ranges::any_of(all_ops(*kernel.body), [](const Op* op) { return op->opcode == Opcode::Dot; }))
    return why_dots_need_guards(kernel);
  // Each split copies a tail, so a kernel with very many loops keeps some signed ops.
  constexpr int kMostSplits = 4;
  for (int splits = 0; splits < kMostSplits && !wanted.empty(); ++splits) {
    wanted = Versions(*wanted[0]).split(wanted);
  }
  simplify(kernel);
  return std::nullopt;
}

}  // namespace tilewright
