#include "assign/loaded_epilogues.h"

#include <algorithm>

#include "analysis/effects.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

bool keeps_layout(const Op* op) {
  return op != nullptr && (op->has(kElementwise) || op->opcode == Opcode::Scan);
}

/// The tiles that such ops join.
struct Epilogue {
  std::vector<const Op*> ops;
  int loads = 0;
  int in_dot_layout = 0;   ///< The results that enter it, and what TMA takes from it.
  bool feeds_dot = false;  ///< Or may, by way of control flow or shared memory.
};

}  // namespace

std::unordered_map<const Op*, const Op*> find_loaded_epilogues(
    const std::vector<Op*>& ops, const Uses& uses, const std::unordered_set<const Value*>& recomputed) {
  std::unordered_map<const Op*, const Op*> found;
  if (std::ranges::count(ops, Opcode::Dot, &Op::opcode) == 0) return found;
  std::unordered_set<const Value*> seen;
  for (const Op* load : ops) {
    if (load->opcode != Opcode::Load || load->result()->type.rank() != 2 || !load->result()->type.is_float())
      continue;
    Epilogue epilogue;
    for (std::vector<const Value*> pending{load->result()}; !pending.empty();) {
      const Value* tile = pending.back();
      pending.pop_back();
      if (recomputed.contains(tile) || !seen.insert(tile).second) continue;
      if (keeps_layout(tile->op)) {
        epilogue.ops.push_back(tile->op);
        pending.insert(pending.end(), tile->op->operands.begin(), tile->op->operands.end());
      } else if (tile->is(Opcode::Load)) {
        ++epilogue.loads;
      } else if (tile->is(Opcode::DotWait) || dot_behind(*tile) != nullptr) {
        ++epilogue.in_dot_layout;
      }
      for (const Use& use : uses.of(tile)) {
        if (keeps_layout(use.op))
          for (const auto& result : use.op->results) pending.push_back(result.get());
        else if (use.op->opcode == Opcode::StoreView || use.op->opcode == Opcode::DeferStore)
          ++epilogue.in_dot_layout;
        else if (keeps_layout(tile->op) && use.op->opcode != Opcode::Reduce && !is_access(*use.op))
          epilogue.feeds_dot = true;
      }
    }
    if (epilogue.feeds_dot || epilogue.in_dot_layout == 0 || epilogue.loads <= epilogue.in_dot_layout)
      continue;
    for (const Op* op : epilogue.ops) found[op] = load;
  }
  return found;
}

}  // namespace tilewright
