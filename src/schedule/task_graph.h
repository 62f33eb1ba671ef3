// task_graph.h: the body of a loop, as the modulo scheduler sees it.
#pragma once

#include "ir/ir.h"
#include "schedule/cost_model.h"
#include "support/remark.h"

namespace tilewright {

/// An index into TaskGraph::tasks, which are in source order.
using TaskId = size_t;

/// One op of the body, with all that its regions hold.
struct Task {
  enum class Kind : uint8_t {
    Dot,      ///< A wgmma, which can run in the background.
    Operand,  ///< Takes no time: a visit that opens a slot, a view of a tile, or a constant.
    Release,
    Pure,    ///< Arithmetic, which may move anywhere.
    Shared,  ///< Moves a tile to or from shared memory, or holds such a move or a reduction.
    Pinned,  ///< Touches global memory or has an effect, so it keeps its order and the first stage.
  };

  OpId op{};
  Kind kind = Kind::Pure;
  Cycles cycles;
  bool stops_dots = false;
  bool is_index = false;  ///< It computes no tile of floats, so it is cheaper to delay than to carry.
  /// For a dot, the tasks that give its accumulator and its operands in registers.
  std::optional<TaskId> addend;
  std::vector<TaskId> register_operands;
};

struct Edge {
  TaskId from = 0;
  int distance = 0;         ///< 1 if the value is carried from the iteration before.
  bool same_stage = false;  ///< It is a tile in shared memory, which no register can keep for a later step.
};

struct TaskGraph {
  std::vector<Task> tasks;
  std::vector<std::vector<Edge>> inputs;  ///< By task.
  std::vector<TaskId> dots;
  std::vector<TaskId> carried;  ///< The tasks whose results the loop hands on.
  /// Why the loop can have only one stage, if so.
  std::optional<Declined> single_stage;
};

TaskGraph build_task_graph(const Op& loop);

/// Whether no wgmma may be in flight across `op`, nor be moved across it.
bool stops_dots(const Op& op);

}  // namespace tilewright
