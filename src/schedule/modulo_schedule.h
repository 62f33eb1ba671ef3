// modulo_schedule.h: gives each task of a loop a stage and a place in the step.
//
// A dot in a later stage needs nothing of the newest iteration, so it can start right behind the first dot,
// and the tensor cores work on it during that iteration's arithmetic:
//
//     for { s = dot q, k             s = dot q, k        stage 0
//           p = f(s)                 o = dot p, v, o     stage 1
//           o = dot p, v, o }        p = f(s)            stage 0
//
// Every sum keeps its order, and so its bits.
#pragma once

#include "schedule/task_graph.h"

namespace tilewright {

struct Placement {
  std::vector<int> stage_of;  ///< By task.
  std::vector<TaskId> order;
  int stages = 1;
  int64_t period = 0;  ///< The cycles of a step, for warps that have the SM to themselves.
};

/// One stage. If `eager`, a dot whose operands are ready starts right behind the first.
Placement place_in_one_stage(const TaskGraph& graph, bool eager);

/// The placement with the shortest period among those of exactly that many stages, if there is any.
std::optional<Placement> place_in_stages(const TaskGraph& graph, int stages);

}  // namespace tilewright
