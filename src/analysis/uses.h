// uses.h: where values are used, and how they flow through regions.
#pragma once

#include "ir/ir.h"

namespace tilewright {

struct Use {
  Op* op = nullptr;
  size_t operand = 0;
};

/// A snapshot: it does not follow later changes to the IR.
class Uses {
 public:
  explicit Uses(const Block& block);
  const std::vector<Use>& of(const Value* value) const;

 private:
  std::unordered_map<const Value*, std::vector<Use>> uses_;
};

/// The operands of `for` that precede its initial values.
constexpr size_t kLoopBounds = 3;

/// For a value that control flow hands on (a carried argument, or a result of for, while or if), the
/// operands that it may take its value from. Otherwise nothing.
std::vector<Use> sources_of(const Value& value);
/// The reverse: the arguments and results that this operand is handed to.
Values destinations_of(const Use& use);

inline bool is_parameter(const Value& value) {
  return value.block != nullptr && value.block->parent == nullptr;
}
inline Value* value_of(const Use& use) { return use.op->operands[use.operand]; }
inline bool is_loop(const Op& op) { return op.opcode == Opcode::For || op.opcode == Opcode::While; }
inline bool is_control_flow(const Op& op) { return is_loop(op) || op.opcode == Opcode::If; }

bool in_loop(const Op& op);
/// The innermost loop that holds `op`, or null.
const Op* loop_around(const Op& op);
/// `op` or the op that holds it, whichever is directly in the kernel's body.
const Op& outermost(const Op& op);
bool is_innermost_loop(const Op& loop);
/// `op` or the op that holds it, whichever is directly in `block`; null if neither is.
Op* ancestor_in(const Block& block, Op& op);
/// `value`, looking through transposes.
Value* untransposed(Value* value);

}  // namespace tilewright
