#include "report/timeline.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "analysis/uses.h"
#include "layout/hardware_layouts.h"
#include "schedule/cost_model.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

constexpr int kPassesToSettle = 8;
constexpr int kPassesAveraged = 8;
constexpr int kPassesShown = 2;
constexpr size_t kOpsNamed = 4;

struct Instruction {
  enum class Kind : uint8_t { Run, Start, Await, TakeTurn, PassTurn };

  Kind kind = Kind::Run;
  int number = 0;  ///< The step to run or start, or how many started steps may still be running after Await.
};

bool runs_on_tensor_cores(const TimelineStep& step) { return step.unit == "tensor"; }

/// Turns a loop's body into the steps of a timeline, and the instructions that each group follows.
class PassReader {
 public:
  PassReader(const Op& loop, int warps, Timeline& timeline) : warps_(warps), timeline_(timeline) {
    for (const auto& region : loop.regions) read(*region);
    end_arithmetic();
  }

  std::vector<Instruction> instructions;

 private:
  void read(const Block& block) {
    using enum Instruction::Kind;
    for (const auto& op : block.ops) {
      if (op->opcode == Opcode::If)
        read(**std::ranges::max_element(op->regions, {},
                                        [](const auto& way) { return total(cycles_of(*way)); }));
      else if (is_loop(*op))
        for (const auto& region : op->regions) read(*region);
      else if (op->opcode == Opcode::Get)
        for (const auto& tile : op->results)
          timeline_.ring_bytes += tile->type.elements() * tile->type.element_bytes();
      else if (op->opcode == Opcode::DotWait)
        synchronize({Await, static_cast<int>(op->integer("pending"))});
      else if (op->opcode == Opcode::TakeTurn || op->opcode == Opcode::PassTurn)
        synchronize({op->opcode == Opcode::TakeTurn ? TakeTurn : PassTurn});
      else if (op->opcode == Opcode::Dot || op->opcode == Opcode::Issue)
        add_dot(*op);
      else if (total(cycles_of(*op)) > 0)
        arithmetic_.push_back(op.get());
    }
  }

  void synchronize(Instruction instruction) {
    end_arithmetic();
    instructions.push_back(instruction);
  }

  void add_dot(const Op& dot) {
    end_arithmetic();
    const DotShape shape = dot_shape(dot);
    const bool async = dot.flag("async");
    add_step(async ? Instruction::Kind::Start : Instruction::Kind::Run, cycles_of(dot), dot,
             cat("dot of ", shape.rows, "x", shape.depth, " by ", shape.depth, "x", shape.columns,
                 async ? ", in the background" : ""));
  }

  void end_arithmetic() {
    if (arithmetic_.empty()) return;
    Cycles cycles;
    for (const Op* op : arithmetic_) cycles += cycles_of(*op);
    std::ranges::stable_sort(arithmetic_, std::greater{}, [](const Op* op) { return total(cycles_of(*op)); });
    std::vector<std::string_view> names;
    for (const Op* op : arithmetic_)
      if (std::ranges::count(names, op->name()) == 0) names.push_back(op->name());
    std::string text =
        cycles.special > cycles.arithmetic ? "arithmetic, held up by special functions" : "arithmetic";
    for (size_t i = 0; i < std::min(names.size(), kOpsNamed); ++i)
      text += cat(i == 0 ? ": " : ", ", names[i]);
    add_step(Instruction::Kind::Run, cycles, *arithmetic_[0],
             names.size() > kOpsNamed ? text + " and more" : text);
    arithmetic_.clear();
  }

  /// `cycles` are for the whole tile on the whole SM, of which a warp can use a quarter.
  void add_step(Instruction::Kind kind, const Cycles& cycles, const Op& op, std::string text) {
    const char* unit = cycles.tensor > 0                    ? "tensor"
                       : cycles.special > cycles.arithmetic ? "special"
                                                            : "arithmetic";
    instructions.push_back({kind, static_cast<int>(timeline_.steps.size())});
    timeline_.steps.push_back(
        {unit, std::max<int64_t>(1, total(cycles) * kWarpsInGroup / warps_), std::move(text), op.location});
  }

  static int64_t total(const Cycles& cycles) { return cycles.tensor + cycles.off_tensor(); }

  int warps_;
  Timeline& timeline_;
  std::vector<const Op*> arithmetic_;  ///< Since the last step.
};

class PassPlayer {
 public:
  PassPlayer(std::vector<Instruction> instructions, int groups, Timeline& timeline)
      : instructions_(std::move(instructions)), groups_(groups), timeline_(timeline) {
    const auto first_turn = std::ranges::find_if(instructions_, [](const Instruction& instruction) {
      return instruction.kind == Instruction::Kind::TakeTurn ||
             instruction.kind == Instruction::Kind::PassTurn;
    });
    // If a pass starts by handing the turn on, the group took it before the loop.
    const bool enters_with_turn =
        first_turn != instructions_.end() && first_turn->kind == Instruction::Kind::PassTurn;
    for (Group& group : groups_) group.needs_turn = enters_with_turn;
    groups_[0].turns.push_back(0);
  }

  void play() {
    // Two passes more than are needed, so that every group has got through the window.
    while (pass_starts_.size() <= kPassesToSettle + kPassesAveraged + kPassesShown + 2)
      advance(next_to_move());
    const int64_t from = pass_starts_[kPassesToSettle + kPassesAveraged];
    for (const TimelineStep& step : timeline_.steps)
      if (runs_on_tensor_cores(step)) timeline_.tensor_cycles += step.cycles * std::ssize(groups_);
    timeline_.cycles =
        std::max(timeline_.tensor_cycles, (from - pass_starts_[kPassesToSettle]) / kPassesAveraged);
    timeline_.window = kPassesShown * timeline_.cycles;
    for (size_t group = 0; group < groups_.size(); ++group)
      for (const bool tensor : {true, false}) add_lane(group, tensor, from);
  }

 private:
  struct Group {
    int64_t now = 0;
    size_t next = 0;
    bool needs_turn = false;
    std::deque<int64_t> turns;    ///< When each turn that it has not yet taken was passed to it.
    std::deque<int64_t> started;  ///< When each step that it has not yet awaited ends.
    std::vector<TimelineSpan> spans;
  };

  size_t next_to_move() const {
    const auto ready_at = [](const Group& group) {
      if (!group.needs_turn) return group.now;
      return group.turns.empty() ? INT64_MAX : std::max(group.now, group.turns.front());
    };
    // Of two that are ready at once, the one that has done less goes first.
    const auto group = std::ranges::min_element(
        groups_, {}, [&](const Group& each) { return std::pair(ready_at(each), each.spans.size()); });
    internal_check(ready_at(*group) != INT64_MAX, "every group of a loop waits for its turn");
    return group - groups_.begin();
  }

  void advance(size_t index) {
    using enum Instruction::Kind;
    Group& group = groups_[index];
    if (std::exchange(group.needs_turn, false)) return wait_for_oldest(group, group.turns);
    if (index == 0 && group.next == 0) pass_starts_.push_back(group.now);
    const auto [kind, number] = instructions_[group.next];
    group.next = (group.next + 1) % instructions_.size();
    switch (kind) {
      case Run: group.now = occupy(group, number); break;
      case Start: group.started.push_back(occupy(group, number)); break;
      case Await:
        while (std::ssize(group.started) > number) wait_for_oldest(group, group.started);
        break;
      case TakeTurn: group.needs_turn = true; break;
      case PassTurn: groups_[(index + 1) % groups_.size()].turns.push_back(group.now); break;
    }
  }

  static void wait_for_oldest(Group& group, std::deque<int64_t>& times) {
    group.now = std::max(group.now, times.front());
    times.pop_front();
  }

  /// Gives the time at which the step ends.
  int64_t occupy(Group& group, int step) {
    int64_t& free_at = runs_on_tensor_cores(timeline_.steps[step]) ? tensor_free_at_ : others_free_at_;
    const int64_t start = std::max(group.now, free_at);
    free_at = start + timeline_.steps[step].cycles;
    group.spans.push_back({step, start, free_at});
    return free_at;
  }

  void add_lane(size_t group, bool tensor, int64_t from) {
    TimelineLane lane{cat("group ", group, tensor ? ", tensor cores" : ", arithmetic")};
    for (TimelineSpan span : groups_[group].spans) {
      span.start = std::max<int64_t>(span.start - from, 0);
      span.end = std::min(span.end - from, timeline_.window);
      if (span.start < span.end && runs_on_tensor_cores(timeline_.steps[span.step]) == tensor)
        lane.spans.push_back(span);
    }
    if (!lane.spans.empty()) timeline_.lanes.push_back(std::move(lane));
  }

  std::vector<Instruction> instructions_;
  std::vector<Group> groups_;
  Timeline& timeline_;
  std::vector<int64_t> pass_starts_;  ///< Of the first group.
  int64_t tensor_free_at_ = 0;
  int64_t others_free_at_ = 0;
};

bool is_loop_with_dot(const Op* op) {
  return is_loop(*op) && std::ranges::any_of(all_ops(*op->regions.back()), [](const Op* inner) {
           return inner->opcode == Opcode::Dot || inner->opcode == Opcode::Issue;
         });
}

}  // namespace

std::vector<Timeline> model_dot_loops(const Kernel& kernel, int compute_warps) {
  std::vector<Timeline> timelines;
  for (const Op* loop : all_ops(*kernel.body)) {
    if (!is_loop_with_dot(loop) || std::ranges::any_of(all_ops(*loop->regions.back()), is_loop_with_dot))
      continue;
    Timeline& timeline = timelines.emplace_back(Timeline{loop->location});
    // An issuer has all of the tensor cores, as a single group would.
    const bool issues = std::ranges::count(all_ops(*loop->regions.back()), Opcode::Issue, &Op::opcode) > 0;
    const int warps = issues ? kWarpsInGroup : compute_warps;
    PassReader reader(*loop, warps, timeline);
    PassPlayer(std::move(reader.instructions), std::max(1, warps / kWarpsInGroup), timeline).play();
    if (issues) timeline.lanes.at(0).name = "issuer, tensor cores";
  }
  return timelines;
}

}  // namespace tilewright
