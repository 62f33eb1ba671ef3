// timeline.h: plays a scheduled loop against the cost model, to show what overlaps what.
//
// Each group of four warps runs the loop's ops in order, on its share of each tile. The groups compete for
// two units, the tensor cores and everything else, and each unit serves them as they come. Tiles are taken
// to arrive in time, and a branch to go its costlier way.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// A dot, or all the arithmetic between two points at which a group starts or awaits one.
struct TimelineStep {
  std::string unit;    ///< "tensor"; or whichever of "arithmetic" and "special" takes longer.
  int64_t cycles = 0;  ///< For one group.
  std::string text;
  Location location;  ///< Of its costliest op.
};

struct TimelineSpan {
  int step = 0;
  int64_t start = 0;
  int64_t end = 0;
};

/// What one group has one unit do.
struct TimelineLane {
  std::string name;
  std::vector<TimelineSpan> spans;  ///< In order, and cut to the window.
};

struct Timeline {
  Location location;
  int64_t cycles = 0;         ///< From one pass to the next, once the groups have settled.
  int64_t tensor_cycles = 0;  ///< Those in which the tensor cores work.
  int64_t ring_bytes = 0;     ///< What a pass takes from the rings.
  int64_t window = 0;         ///< The lanes run from 0 to here, which is two passes.
  std::vector<TimelineStep> steps;
  std::vector<TimelineLane> lanes;
};

/// One for each loop that holds a dot, and holds no other loop that does.
std::vector<Timeline> model_dot_loops(const Kernel& kernel, int compute_warps);

}  // namespace tilewright
