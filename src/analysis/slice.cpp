#include "analysis/slice.h"

#include <algorithm>

#include "analysis/uses.h"

namespace tilewright {

void Slice::add(const Op& op) {
  visit(op);
  close();
}

void Slice::add(const Value& value) {
  pending_.push_back(&value);
  close();
}

void Slice::add_control_of(const Op& op) {
  if (op.enclosing() != nullptr) add(*op.enclosing());
}

const Op* Slice::find(const std::function<bool(const Op&)>& test) const {
  const auto found = std::find_if(order_.begin(), order_.end(), [&](const Op* op) { return test(*op); });
  return found == order_.end() ? nullptr : *found;
}

void Slice::visit(const Op& op) {
  if (!ops_.insert(&op).second) return;
  order_.push_back(&op);
  if (op.enclosing() != nullptr) visit(*op.enclosing());
  if (op.opcode == Opcode::While) {
    pending_.push_back(op.region(0).terminator().operands[0]);
    return;
  }
  const size_t needed = op.opcode == Opcode::For ? kLoopBounds : op.operands.size();
  for (size_t i = 0; i < needed; ++i) pending_.push_back(op.operands[i]);
  if (is_control_flow(op)) return;
  for (const auto& region : op.regions)
    for (const Value* yielded : region->terminator().operands) pending_.push_back(yielded);
}

void Slice::close() {
  while (!pending_.empty()) {
    const Value& value = *pending_.back();
    pending_.pop_back();
    if ((ignore_ && ignore_(value)) || !values_.insert(&value).second) continue;
    if (const Op* owner = value.op != nullptr ? value.op : value.block->parent) visit(*owner);
    for (const Use& source : sources_of(value)) pending_.push_back(value_of(source));
  }
}

bool is_computed_from(const Value& value, const std::function<bool(const Op&)>& test) {
  std::unordered_set<const Value*> seen;
  std::vector<const Value*> pending{&value};
  while (!pending.empty()) {
    const Value& next = *pending.back();
    pending.pop_back();
    if (!seen.insert(&next).second) continue;
    if (next.op != nullptr && test(*next.op)) return true;
    const Op* owner = next.op != nullptr ? next.op : next.block->parent;
    if (owner != nullptr) pending.insert(pending.end(), owner->operands.begin(), owner->operands.end());
    for (const Use& source : sources_of(next)) pending.push_back(value_of(source));
  }
  return false;
}

bool has_effect(const Op& op) { return op.has(kWrites | kOrders | kEffect) || op.flag("volatile"); }

Slice live_code(const Block& block, std::function<bool(const Value&)> ignore) {
  Slice slice(std::move(ignore));
  walk(block, [&](const Op& op) {
    if (has_effect(op)) slice.add(op);
  });
  return slice;
}

}  // namespace tilewright
