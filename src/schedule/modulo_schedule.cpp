#include "schedule/modulo_schedule.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tilewright {
namespace {

using Kind = Task::Kind;

/// A stage may begin at any of a loop's last dots. More choices would only cost planning time.
constexpr size_t kMostCuts = 4;

/// Given the dots' stages, puts every other task in the first stage that its inputs allow.
std::optional<std::vector<int>> spread_stages(const TaskGraph& graph, const std::vector<int>& of_dots) {
  std::vector<int> stage(graph.tasks.size());
  for (size_t i = 0; i < of_dots.size(); ++i) stage[graph.dots[i]] = of_dots[i];
  for (bool changed = true; std::exchange(changed, false);) {
    const auto raise = [&](TaskId task, int least) {
      if (stage[task] >= least) return true;
      stage[task] = least;
      changed = true;
      return graph.tasks[task].kind != Kind::Dot && graph.tasks[task].kind != Kind::Pinned;
    };
    for (TaskId task = 0; task < stage.size(); ++task)
      for (const Edge& edge : graph.inputs[task])
        if (!raise(task, stage[edge.from] - edge.distance) ||
            (edge.same_stage && !raise(edge.from, stage[task])))
          return std::nullopt;
  }

  constexpr int kUnused = INT32_MAX;
  std::vector<int> needed_in(stage.size(), kUnused);
  for (const TaskId task : graph.carried) needed_in[task] = stage[task];
  for (TaskId task = stage.size(); task-- > 0;) {
    const Task& each = graph.tasks[task];
    if (each.is_index && (each.kind == Kind::Pure || each.kind == Kind::Operand) &&
        needed_in[task] != kUnused)
      stage[task] = needed_in[task];
    for (const Edge& edge : graph.inputs[task])
      if (edge.distance == 0) needed_in[edge.from] = std::min(needed_in[edge.from], stage[task]);
  }
  return stage;
}

/// List scheduling. Tasks keep their source order, except that dots start early and what would wait for a
/// later stage's dot goes last.
class StepOrder {
 public:
  StepOrder(const TaskGraph& graph, std::vector<int> stages, bool eager)
      : graph_(graph), eager_(eager), placed_(stages.size()), waits_(stages.size()) {
    placement_.stages = std::ranges::max(stages) + 1;
    placement_.stage_of = std::move(stages);
  }

  Placement run() {
    for (const TaskId dot : graph_.dots) {
      if (stage(dot) == 0) continue;
      waits_[dot] = true;
      for (const TaskId source : graph_.tasks[dot].register_operands)
        waits_[source] = stage(source) < stage(dot) && graph_.tasks[source].kind == Kind::Pure;
    }
    for (TaskId task = 0; task < placed_.size(); ++task) {
      const auto waits = [&](TaskId input) { return waits_[input]; };
      if (graph_.tasks[task].kind == Kind::Pure &&
          (waits_[task] || std::ranges::any_of(inputs_of(task), waits))) {
        waits_[task] = true;
        continue;
      }
      place(task);
      if (task == graph_.dots[0]) start_other_dots();
    }
    for (TaskId task = 0; task < placed_.size(); ++task) place(task);
    placement_.period = period();
    return std::move(placement_);
  }

 private:
  int stage(TaskId task) const { return placement_.stage_of[task]; }

  /// Those that the same step computes.
  std::vector<TaskId> inputs_of(TaskId task) const {
    std::vector<TaskId> inputs;
    for (const Edge& edge : graph_.inputs[task])
      if (stage(edge.from) == stage(task) + edge.distance) inputs.push_back(edge.from);
    std::ranges::sort(inputs);
    return inputs;
  }

  void place(TaskId task) {
    if (placed_[task]) return;
    placed_[task] = true;
    for (const TaskId input : inputs_of(task)) place(input);
    placement_.order.push_back(task);
  }

  /// Whether `task` needs neither arithmetic nor the dot that was started last.
  bool is_ready(TaskId task, TaskId last_dot) const {
    return std::ranges::all_of(inputs_of(task), [&](TaskId input) {
      return placed_[input] ? input != last_dot
                            : graph_.tasks[input].kind == Kind::Operand && is_ready(input, last_dot);
    });
  }

  void start_other_dots() {
    TaskId last_dot = graph_.dots[0];
    bool stopped = !eager_;
    for (TaskId task = last_dot + 1; task < placed_.size(); ++task) {
      stopped |= graph_.tasks[task].stops_dots;
      const Kind kind = graph_.tasks[task].kind;
      if (kind == Kind::Dot && (stage(task) > 0 || !stopped) && is_ready(task, last_dot))
        place(last_dot = task);
      if (kind == Kind::Release && stage(task) > 0 && is_ready(task, task)) place(task);
    }
  }

  int64_t period() const {
    int64_t now = 0;
    int64_t tensor_free_at = 0;
    Cycles open;  // The arithmetic since the last wait, whose units work side by side.
    std::vector<int64_t> ends(placed_.size());
    const auto wait_until = [&](int64_t time) {
      now = std::max(now + std::exchange(open, {}).off_tensor(), time);
    };
    for (const TaskId id : placement_.order) {
      const Task& task = graph_.tasks[id];
      int64_t ready = task.stops_dots ? tensor_free_at : ends[id];
      for (const TaskId input : inputs_of(id))
        if (input != task.addend && task.kind != Kind::Release) ready = std::max(ready, ends[input]);
      if (task.kind == Kind::Dot || ready > now) wait_until(ready);
      if (task.kind != Kind::Dot) {
        ends[id] = 0;
        open += task.cycles;
        continue;
      }
      ends[id] = tensor_free_at = std::max(now, tensor_free_at) + task.cycles.tensor;
      // The next operand cannot be written until the dot has read this one.
      for (const TaskId source : task.register_operands)
        if (stage(source) < stage(id)) ends[source] = tensor_free_at;
    }
    wait_until(tensor_free_at);
    return now;
  }

  const TaskGraph& graph_;
  bool eager_;
  Placement placement_;
  std::vector<bool> placed_;
  std::vector<bool> waits_;  ///< It is a later stage's dot, or would wait for one.
};

}  // namespace

Placement place_in_one_stage(const TaskGraph& graph, bool eager) {
  return StepOrder(graph, std::vector<int>(graph.tasks.size()), eager).run();
}

std::optional<Placement> place_in_stages(const TaskGraph& graph, int stages) {
  std::optional<Placement> best;
  const size_t dots = graph.dots.size();
  // Bit i begins a stage at the dot that has i others behind it.
  for (unsigned cuts = 1; cuts < 1U << std::min(dots - 1, kMostCuts); ++cuts) {
    if (std::popcount(cuts) != stages - 1) continue;
    std::vector<int> of_dots(dots);
    for (size_t behind = 0; behind < std::min(dots - 1, kMostCuts); ++behind)
      of_dots[dots - 1 - behind] = std::popcount(cuts >> behind);
    auto stage_of = spread_stages(graph, of_dots);
    if (!stage_of) continue;
    Placement placement = StepOrder(graph, std::move(*stage_of), false).run();
    if (!best || placement.period < best->period) best = std::move(placement);
  }
  return best;
}

}  // namespace tilewright
