#include "analysis/wide_rows.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/alignment.h"
#include "analysis/effects.h"
#include "analysis/uses.h"

namespace tilewright {
namespace {

/// How many times over the recipes may repeat the kernel's ops.
constexpr size_t kMostRepeats = 6;

/// Whether `store` puts each element back where `load` found it, and no two in one place.
bool updates_in_place(const Op& load, const Op& store, const Alignment& alignment) {
  const Value& pointers = *store.operands[0];
  return load.operands[0] == &pointers &&
         alignment.of(pointers, pointers.type.rank() - 1).consecutive == pointers.type.elements();
}

}  // namespace

WideRows::WideRows(const Kernel& kernel) : kernel_(kernel), ops_(all_ops(*kernel.body)) {
  for (const Op* op : ops_) {
    positions_.emplace(op, positions_.size());
    for (const auto& result : op->results)
      if (result->type.is_tensor()) extent_ = std::max(extent_, result->type.shape.back());
  }
  for (Op* op : ops_) {
    for (const auto& result : op->results)
      if (is_wide(*result)) rows_ = std::max(rows_, result->type.elements() / extent_);
    if (!makes_wide(*op) &&
        std::ranges::any_of(op->operands, [&](const Value* value) { return is_wide(*value); }))
      readers_.push_back(op);
  }
}

int64_t WideRows::loaded_bytes() const {
  int64_t bytes = 0;
  for (const Op* op : ops_)
    if (op->opcode == Opcode::Load && makes_wide(*op))
      bytes += op->result()->type.elements() * op->result()->type.element_bytes();
  return bytes;
}

bool WideRows::makes_wide(const Op& op) const {
  return std::ranges::any_of(op.results, [&](const auto& result) { return is_wide(*result); });
}

bool WideRows::is_columnwise(const Op& op) const {
  switch (op.opcode) {
    case Opcode::Iota:
    case Opcode::Splat:
    case Opcode::Broadcast:
    case Opcode::Store: return true;
    case Opcode::Reshape: return is_wide(*op.operands[0]) && is_wide(*op.result());
    case Opcode::Load: return !orders_memory(op);
    case Opcode::Reduce:
      return op.integer("axis") == op.operands[0]->type.rank() - 1 && !makes_wide(op) &&
             std::ranges::all_of(op.region().ops, [](const auto& step) {
               const bool is_scalar = step->results.empty() || step->result()->type.is_scalar();
               return is_scalar &&
                      (step->has(kElementwise | kTerminator) || step->opcode == Opcode::Constant);
             });
    default: return op.has(kElementwise);
  }
}

std::vector<const Op*> WideRows::recipe_of(const Values& values) const {
  std::vector<const Op*> recipe;
  std::unordered_set<const Op*> seen;
  const auto add = [&](const Values& needed) {
    for (const Value* value : needed)
      if (is_wide(*value) && seen.insert(value->op).second) recipe.push_back(value->op);
  };
  add(values);
  for (size_t done = 0; done < recipe.size();) add(recipe[done++]->operands);
  std::ranges::sort(recipe, {}, [&](const Op* op) { return positions_.at(op); });
  return recipe;
}

bool WideRows::may_run_between(const Op& load, const Op& access, const Op& reader) const {
  for (const Op* outer = reader.enclosing(); outer != nullptr && !load.is_inside(*outer);
       outer = outer->enclosing())
    if (is_loop(*outer) && access.is_inside(*outer)) return true;
  return positions_.at(&load) < positions_.at(&access) && positions_.at(&access) <= positions_.at(&reader);
}

OrDeclined<std::vector<Guard>> WideRows::guards_for_remaking(const Assumptions& assumptions) const {
  for (const Op* op : ops_) {
    const auto is_wide_value = [&](const Value* value) { return is_wide(*value); };
    if ((makes_wide(*op) || std::ranges::any_of(op->operands, is_wide_value)) && !is_columnwise(*op))
      return Declined{cat("the ", op->name(), " on line ", op->location.line, " needs whole rows")};
  }
  const Effects effects(kernel_);
  const Alignment alignment(kernel_);
  std::vector<Guard> guards;
  size_t steps = 0;
  for (const Op* reader : readers_) {
    for (const Op* load : recipe_of(reader->operands)) {
      if (++steps > kMostRepeats * ops_.size()) return Declined{"too much would be computed again"};
      if (load->opcode != Opcode::Load) continue;
      const bool runs_once_a_load = reader->parent == load->parent;
      for (const Op* access : effects.accesses()) {
        if (!(access->has(kWrites) || orders_memory(*access)) || !may_run_between(*load, *access, *reader))
          continue;
        if (access == reader && runs_once_a_load && updates_in_place(*load, *reader, alignment)) continue;
        const auto apart =
            orders_memory(*access) ? std::nullopt : effects.separate(*load, *access, assumptions, "reload");
        if (!apart)
          return Declined{cat("what line ", load->location.line, " loads may change at the ", access->name(),
                              " on line ", access->location.line)};
        guards.insert(guards.end(), apart->begin(), apart->end());
      }
    }
  }
  return guards;
}

}  // namespace tilewright
