#include "passes/simplify.h"

#include <algorithm>
#include <bit>

#include "analysis/slice.h"
#include "analysis/uses.h"
#include "ir/builder.h"
#include "passes/remove_dead_code.h"

namespace tilewright {
namespace {

bool is_pure_leaf(const Op& op) {
  return !op.has(kReads | kTerminator) && !has_effect(op) && op.regions.empty();
}

std::optional<int64_t> fold_integers(Opcode opcode, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (opcode) {
    case Opcode::Add: return static_cast<int64_t>(x + y);
    case Opcode::Sub: return static_cast<int64_t>(x - y);
    case Opcode::Mul: return static_cast<int64_t>(x * y);
    case Opcode::And: return a & b;
    case Opcode::Or: return a | b;
    case Opcode::Xor: return a ^ b;
    default: return std::nullopt;
  }
}

/// The operand that the result equals, if the other is an identity.
Value* fold_identity(const Op& op) {
  const auto is = [&](size_t operand, int64_t number) {
    return constant_integer(*op.operands[operand]) == number;
  };
  const auto either = [&](int64_t identity) {
    return is(1, identity) ? op.operands[0] : is(0, identity) ? op.operands[1] : nullptr;
  };
  switch (op.opcode) {
    case Opcode::Add:
    case Opcode::Or:
    case Opcode::Xor: return either(0);
    case Opcode::Mul: return either(1);
    case Opcode::And: return either(wrap_to(op.result()->type.scalar, -1));
    case Opcode::Sub:
    case Opcode::AddPtr: return is(1, 0) ? op.operands[0] : nullptr;
    case Opcode::DivU: return is(1, 1) ? op.operands[0] : nullptr;
    case Opcode::Select: return is(0, 1) ? op.operands[1] : is(0, 0) ? op.operands[2] : nullptr;
    case Opcode::Broadcast:
    case Opcode::Reshape:
    case Opcode::Bitcast: return op.operands[0]->type == op.result()->type ? op.operands[0] : nullptr;
    default: return nullptr;
  }
}

/// A simpler value that equals the result of `op`, built before it; or null.
Value* fold(Op& op) {
  if (op.results.size() != 1 || op.operands.empty() || !is_pure_leaf(op)) return nullptr;
  if (Value* same = fold_identity(op)) return same;
  Builder builder = Builder::before(op);
  const Type& type = op.result()->type;
  if (op.opcode == Opcode::Reshape && op.operands[0]->is(Opcode::Reshape) &&
      op.operands[0]->op->operands[0]->type == type)
    return op.operands[0]->op->operands[0];

  if (const auto a = constant_integer(*op.operands[0])) {
    const bool from_bool = op.operands[0]->type.scalar == Scalar::I1;
    if (op.opcode == Opcode::Trunc || (op.opcode == Opcode::ExtS && !from_bool))
      return builder.integer(type, *a);
    const auto b = constant_integer(*op.operands.back());
    if (const auto number = b ? fold_integers(op.opcode, *a, *b) : std::nullopt)
      return builder.integer(type, *number);
  }

  if (!std::ranges::all_of(op.operands, [](const Value* operand) { return operand->is(Opcode::Splat); }))
    return nullptr;
  Values scalars;
  for (const Value* operand : op.operands) scalars.push_back(operand->op->operands[0]);
  if (op.opcode == Opcode::Broadcast || op.opcode == Opcode::Reshape || op.opcode == Opcode::Transpose)
    return builder.splat(scalars[0], type.shape);
  if (!op.has(kElementwise) || op.flag("summed")) return nullptr;
  return builder.splat(builder.value(op.opcode, scalars, type.element(), op.attributes), type.shape);
}

/// Folds and merges in one walk. An op can reuse what precedes it in its own block or an enclosing one.
class Folder {
 public:
  bool run(Block& block) {
    std::vector<Table::iterator> added;
    for (const auto& owned : block.ops) {
      Op& op = *owned;
      for (Value*& operand : op.operands) operand = mapped(replaced_, operand);
      for (const auto& region : op.regions) run(*region);
      if (Value* simpler = fold(op)) {
        if (simpler->name.empty()) simpler->name = op.result()->name;
        replaced_[op.result()] = simpler;
      } else if (is_pure_leaf(op) && op.results.size() == 1) {
        const auto [entry, fresh] = available_.try_emplace(key_of(op), op.result());
        if (fresh)
          added.push_back(entry);
        else
          replaced_[op.result()] = entry->second;
      }
    }
    for (const auto& entry : added) available_.erase(entry);
    return !replaced_.empty();
  }

 private:
  using Key = std::tuple<Opcode, Values, std::string, Attributes>;
  using Table = std::map<Key, Value*>;

  static Key key_of(const Op& op) {
    Attributes attributes = op.attributes;
    for (auto& [name, value] : attributes)  // By their bits, 0.0 and -0.0 differ and NaN equals itself.
      if (const double* real = std::get_if<double>(&value)) value = std::bit_cast<int64_t>(*real);
    return {op.opcode, op.operands, op.result()->type.str(), std::move(attributes)};
  }

  ValueMap replaced_;
  Table available_;
};

// An op then runs even where its loop, or a branch in that loop, would not have.
void hoist_scalars(Kernel& kernel) {
  for (Op* op : all_ops(*kernel.body)) {
    const auto is_scalar = [](const auto& value) { return !value->type.is_tensor(); };
    if (!can_speculate(*op) || !std::ranges::all_of(op->operands, is_scalar) ||
        (!op->result()->type.is_scalar() && !op->flag("built")))
      continue;
    for (Op* outer = op->enclosing(); outer != nullptr && is_control_flow(*outer);
         outer = outer->enclosing()) {
      if (std::ranges::any_of(op->operands,
                              [&](const Value* value) { return defined_inside(*value, *outer); }))
        break;
      if (!is_loop(*outer)) continue;
      op->move_before(*outer);
      make_total(*op);
    }
  }
}

}  // namespace

void fuse_dots_with_sums(Kernel& kernel) {
  const Uses uses(*kernel.body);
  ValueMap fused;
  for (Op* sum : all_ops(*kernel.body)) {
    if (sum->opcode != Opcode::FAdd && sum->opcode != Opcode::Add) continue;
    for (int side = 1; side >= 0; --side) {
      const Value* product = sum->operands[side];
      if (!product->is(Opcode::Dot) || product->op->parent != sum->parent || uses.of(product).size() != 1)
        continue;
      const Op& dot = *product->op;
      if (!is_zero(*dot.operands[2])) continue;
      // Hopper sums fp8 products in few bits, so kernels add them up outside the dot on purpose.
      if (dot.operands[0]->type.is_float() && dot.operands[0]->type.element_bytes() == 1) continue;
      Builder builder = Builder::before(*sum);
      builder.location = dot.location;
      Value* whole = builder.value(Opcode::Dot, {dot.operands[0], dot.operands[1], sum->operands[1 - side]},
                                   product->type, dot.attributes);
      whole->name = sum->result()->name;
      fused[sum->result()] = whole;
      break;
    }
  }
  replace_uses(*kernel.body, fused);
  remove_dead_code(kernel);
}

void simplify(Kernel& kernel) {
  for (bool changed = true; changed;) {
    hoist_scalars(kernel);
    changed = Folder().run(*kernel.body);
    remove_dead_code(kernel);
  }
}

}  // namespace tilewright
