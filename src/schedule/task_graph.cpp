#include "schedule/task_graph.h"

#include <algorithm>

#include "analysis/slice.h"
#include "analysis/uses.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

/// Whether it stays in a slot or a buffer, and not in registers.
bool is_shared(const Value& value) {
  return value.type.kind == Type::Kind::Shared || value.type.kind == Type::Kind::Accumulator;
}

/// `op` and all ops in its regions.
std::vector<const Op*> with_inner(const Op& op) {
  std::vector<const Op*> ops{&op};
  for (const auto& region : op.regions) walk(*region, [&](const Op& inner) { ops.push_back(&inner); });
  return ops;
}

Task::Kind kind_of(const Op& op) {
  using enum Task::Kind;
  if (is_warpgroup_dot(op)) return Dot;
  if (op.opcode == Opcode::Release) return Release;
  if (op.opcode == Opcode::Get || op.opcode == Opcode::Splat || op.opcode == Opcode::Constant ||
      (op.opcode == Opcode::Transpose && is_shared(*op.result())))
    return Operand;
  if (std::ranges::any_of(with_inner(op),
                          [](const Op* each) { return has_effect(*each) || each->has(kReads); }))
    return Pinned;
  const bool is_plain = op.regions.empty() && op.opcode != Opcode::Dot && op.opcode != Opcode::FromShared &&
                        op.opcode != Opcode::ToShared && op.opcode != Opcode::FromAccumulator;
  return is_plain ? Pure : Shared;
}

class GraphBuilder {
 public:
  explicit GraphBuilder(const Op& loop) : loop_(loop), body_(*loop.regions.back()) {
    for (const auto& op : body_.ops)
      if (!op->has(kTerminator)) ids_.emplace(op.get(), ids_.size());
  }

  TaskGraph run() {
    for (const auto& op : body_.ops)
      if (!op->has(kTerminator)) add(*op);
    for (const Value* value : body_.terminator().operands) {
      if (const auto task = task_of(*value)) graph_.carried.push_back(*task);
      if (value->block == &body_ && value->index > 0 && value != next_of(*value))
        graph_.single_stage = {"it hands a carried value on to another"};
    }
    if (loop_.opcode != Opcode::For) graph_.single_stage = {"its length is not known when it starts"};
    return std::move(graph_);
  }

 private:
  std::optional<TaskId> task_of(const Value& value) const {
    const auto found = ids_.find(value.op);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  /// What a carried value will be in the next iteration, or null.
  const Value* next_of(const Value& value) const {
    if (value.block != &body_ || loop_.opcode != Opcode::For || value.index == 0) return nullptr;
    return body_.terminator().operands[value.index - 1];
  }

  void add(const Op& op) {
    const TaskId id = graph_.tasks.size();
    Task task{op.id, kind_of(op), {}, stops_dots(op)};
    task.is_index = std::ranges::none_of(
        op.operands, [](const Value* value) { return value->type.is_tensor() && value->type.is_float(); });
    std::vector<Edge> inputs;
    for (const Op* each : with_inner(op)) {
      task.cycles += cycles_of(*each);
      if (each->opcode == Opcode::FromAccumulator)
        graph_.single_stage = {"the issuer runs ahead of it already"};
      if (each != &op && (each->opcode == Opcode::Dot || each->opcode == Opcode::Get))
        graph_.single_stage = {"its dots are not all in one block"};
      for (Value* operand : each->operands) {
        if (const auto from = task_of(*operand)) inputs.push_back({*from, 0, is_shared(*operand)});
        if (const Value* next = next_of(*operand); next != nullptr && task_of(*next))
          inputs.push_back({*task_of(*next), 1});
        if (is_shared(*operand) && untransposed(operand)->is(Opcode::Get))
          holders_[untransposed(operand)->op->operands[0]].push_back(id);
      }
    }
    if (op.opcode == Opcode::Get) holders_[op.operands[0]].push_back(id);
    if (task.kind == Task::Kind::Release)
      for (const TaskId holder : holders_[op.operands[0]]) inputs.push_back({holder, 0, true});
    if (task.kind == Task::Kind::Dot) {
      graph_.dots.push_back(id);
      task.addend = task_of(*op.operands[2]);
      if (const auto source = task_of(*op.operands[0]); source && op.operands[0]->type.is_tensor())
        task.register_operands.push_back(*source);
    }
    graph_.tasks.push_back(std::move(task));
    graph_.inputs.push_back(std::move(inputs));
  }

  const Op& loop_;
  const Block& body_;
  std::unordered_map<const Op*, TaskId> ids_;
  std::unordered_map<const Value*, std::vector<TaskId>>
      holders_;  ///< By channel: what its release must follow.
  TaskGraph graph_;
};

}  // namespace

bool stops_dots(const Op& op) {
  if (op.opcode == Opcode::If) {
    const auto is_more_than_arithmetic = [&](const Op* inner) {
      return inner != &op && !inner->has(kTerminator) &&
             (stops_dots(*inner) || has_effect(*inner) || inner->opcode == Opcode::Dot ||
              inner->opcode == Opcode::FromShared);
    };
    return std::ranges::any_of(with_inner(op), is_more_than_arithmetic);
  }
  // A buffer or a local ring may take over the bytes that a wgmma reads.
  return is_loop(op) || op.has(kTerminator | kOrders) || op.opcode == Opcode::ToShared ||
         op.opcode == Opcode::MakeChannel || op.opcode == Opcode::Assert || op.opcode == Opcode::Print;
}

TaskGraph build_task_graph(const Op& loop) { return GraphBuilder(loop).run(); }

}  // namespace tilewright
