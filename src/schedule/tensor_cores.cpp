#include "schedule/tensor_cores.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/uses.h"
#include "layout/hardware_layouts.h"

namespace tilewright {

std::optional<std::string> why_not_wgmma(const Op& dot) {
  const Type& a = dot.operands[0]->type;
  const Type& result = dot.result()->type;
  if (result.rank() != 2) return "it is batched";
  if ((a.scalar != Scalar::F16 && a.scalar != Scalar::BF16) || dot.operands[1]->type.scalar != a.scalar ||
      result.scalar != Scalar::F32)
    return "only f16 and bf16 operands with f32 sums use wgmma";
  if (result.shape[0] < kWgmmaRows || result.shape[1] < 16 || a.shape[1] < kWgmmaDepth)
    return "it is smaller than 64x16x16";
  return std::nullopt;
}

bool stores_accumulators(const Op& op) {
  if (op.opcode != Opcode::Store) return false;
  const int bytes = op.operands[1]->type.element_bytes();
  if (bytes != 2 && bytes != 4) return false;
  std::unordered_set<const Value*> seen;
  Values pending{op.operands[1]};
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (value->op != nullptr && fits_wgmma(*value->op)) return true;
    if (value->op != nullptr && value->op->has(kElementwise))
      pending.insert(pending.end(), value->op->operands.begin(), value->op->operands.end());
    for (const Use& source : sources_of(*value)) pending.push_back(value_of(source));
  }
  return false;
}

Op* dot_loop_before(const Op& store) {
  for (auto position = store.position; position != store.parent->ops.begin();) {
    Op& op = **--position;
    if (op.opcode == Opcode::For &&
        std::ranges::any_of(op.region().ops, [](const auto& inner) { return fits_wgmma(*inner); }))
      return &op;
  }
  return nullptr;
}

}  // namespace tilewright
