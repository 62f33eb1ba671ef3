#include "passes/predicate_loads.h"

#include <algorithm>

#include "ir/builder.h"

namespace tilewright {
namespace {

/// Of loaded or computed numbers, for each thread.
constexpr int64_t kMostElements = 32;

bool is_plain_load(const Op& op) { return op.opcode == Opcode::Load && !op.flag("volatile"); }

bool is_worth_predicating(const Op& branch, int threads) {
  int64_t elements = 0;
  bool loads = false;
  for (const auto& arm : branch.regions) {
    for (const auto& op : arm->ops) {
      if (op->has(kTerminator)) continue;
      if (op->opcode == Opcode::Dot || op->results.size() != 1 ||
          (!is_plain_load(*op) && !can_speculate(*op)))
        return false;
      loads |= is_plain_load(*op);
      const Type& type = op->result()->type;
      if (is_plain_load(*op) || is_division(*op) || (op->has(kElementwise) && type.is_float()))
        elements += std::max<int64_t>(1, type.elements() / threads);
    }
  }
  return loads && elements <= kMostElements && std::ranges::all_of(branch.results, [](const auto& result) {
           return result->type.kind == Type::Kind::Tile;
         });
}

}  // namespace

void load_only_if(Op& load, Value* condition) {
  Builder builder = Builder::before(load);
  Value*& mask = load.operands[1];
  mask = builder.binary(Opcode::And, mask, builder.splat(condition, mask->type.shape));
}

void predicate_loads(Kernel& kernel, int threads) {
  std::vector<Op*> branches = all_ops(*kernel.body);
  std::erase_if(branches, [](const Op* op) { return op->opcode != Opcode::If; });
  // Inner branches first, since the one around them may then go too.
  for (size_t i = branches.size(); i-- > 0;) {
    Op& branch = *branches[i];
    if (!is_worth_predicating(branch, threads)) continue;
    Builder builder = Builder::before(branch);
    Value* condition = branch.operands[0];
    const Values taken{condition,
                       builder.binary(Opcode::Xor, condition, builder.integer(condition->type, 1))};
    for (size_t arm = 0; arm < 2; ++arm) {
      for (Op* op : all_ops(branch.region(arm))) {
        if (op->has(kTerminator)) continue;
        op->move_before(branch);
        make_total(*op);
        if (op->opcode == Opcode::Load) load_only_if(*op, taken[arm]);
      }
    }
    ValueMap chosen;
    for (const auto& result : branch.results) {
      const auto of_arm = [&](size_t arm) { return branch.region(arm).terminator().operands[result->index]; };
      Value* select = builder.value(
          Opcode::Select, {builder.splat(condition, result->type.shape), of_arm(0), of_arm(1)}, result->type);
      select->name = result->name;
      chosen[result.get()] = select;
    }
    replace_uses(*branch.parent, chosen);
    branch.erase();
  }
}

}  // namespace tilewright
