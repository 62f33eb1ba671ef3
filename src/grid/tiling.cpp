#include "grid/tiling.h"

#include <algorithm>
#include <bit>

#include "analysis/dependence.h"
#include "grid/find_coordinates.h"
#include "grid/jam_iterations.h"
#include "grid/merge_programs.h"
#include "grid/narrow_operands.h"
#include "grid/split_programs.h"
#include "grid/transpose_dots.h"

namespace tilewright {
namespace {

using StepKind = TilingStep::Kind;

constexpr std::string_view kPrefix = "own-tiles";
constexpr std::array<std::string_view, 9> kStepNames{"split",  "merge",     "deepen",   "cut",  "jam",
                                                     "stages", "transpose", "resident", "warps"};
constexpr int64_t kLargestFactor = 1024;

bool has_axis(StepKind kind) { return kind == StepKind::Split || kind == StepKind::Merge; }

std::string carry_out(const TilingStep& step, const Tiling& tiling, TiledKernel& tiled) {
  const int64_t n = step.factor;
  switch (step.kind) {
    case StepKind::Split:
      split_programs(tiled, step.axis, n);
      return cat("splits each program into ", n, " along axis ", step.axis, " of the tile that it stores");
    case StepKind::Merge:
      merge_programs(tiled, step.axis, n);
      return cat("merges ", n, " neighbours along ", tiled.name(step.axis), " into one program");
    case StepKind::Deepen: deepen_dots(tiled, n); return cat("jams the dots of ", n, " iterations into one");
    case StepKind::Cut:
      cut_dots(tiled, n);
      return cat("takes each iteration's dots in ", n, " shallower steps");
    case StepKind::Jam:
      jam_loads(tiled, n, tiling.factor(StepKind::Stages));
      return cat("jams ", n, " iterations, so that their loads are in flight together");
    case StepKind::Stages:
      if (!tiling.has(StepKind::Jam)) jam_loads(tiled, 1, n);
      return cat("prefetches its loops without dots in ", n, " stages");
    case StepKind::Resident:
      return cat("lets an SM hold ", n, " programs, so that L2 keeps what they load twice");
    case StepKind::Transpose: transpose_dots(tiled); return "computes the transposes of its dots";
    case StepKind::Warps: return cat("asks for ", n, " warps to suit those tiles");
  }
  throw InternalError("a tiling has an unknown step");
}

/// So that L2 serves all but the first of them. Gives whether the user's order was another.
bool put_sharers_together(TiledKernel& tiled) {
  const Values ids = tiled.ids();
  const Dependence dependence(*tiled.kernel.body, ids);
  Dependence::Set apart = 0;
  walk(*tiled.kernel.body, [&](const Op& op) {
    if (op.opcode == Opcode::Dot) apart |= dependence.of(op.operands[0]) & dependence.of(op.operands[1]);
  });
  std::vector<int> order = tiled.order(), read = order;
  const auto shares = [&](int coordinate) { return (apart >> coordinate & 1) == 0; };
  std::erase_if(read, [&](int coordinate) { return ids[coordinate] == nullptr; });
  if (std::ranges::is_partitioned(read, shares)) return false;
  std::stable_partition(order.begin(), order.end(), shares);
  tiled.flatten(order);
  return true;
}

}  // namespace

int64_t Tiling::factor(StepKind kind, int axis) const {
  const auto found = std::ranges::find_if(
      steps, [&](const TilingStep& step) { return step.kind == kind && step.axis == axis; });
  return found == steps.end() ? 1 : found->factor;
}

bool Tiling::has(StepKind kind) const { return std::ranges::count(steps, kind, &TilingStep::kind) > 0; }

Tiling Tiling::with(StepKind kind, int64_t factor, int axis) const {
  Tiling longer = *this;
  if (factor > 1 || kind == StepKind::Warps)
    longer.steps.insert(std::ranges::upper_bound(longer.steps, kind, {}, &TilingStep::kind),
                        {kind, factor, axis});
  return longer;
}

bool Tiling::halve() {
  const auto rank = [](const TilingStep& step) {
    return std::pair(step.kind == StepKind::Deepen ? 2 : step.kind == StepKind::Merge ? 1 : 0, step.factor);
  };
  const auto first = std::ranges::max_element(steps, {}, rank);
  if (first == steps.end() || rank(*first).first == 0) return false;
  if ((first->factor /= 2) < 2) steps.erase(first);
  return true;
}

std::string Tiling::assumption() const {
  std::string text(kPrefix);
  for (const TilingStep& step : steps)
    text += cat(":", kStepNames[static_cast<size_t>(step.kind)], step.factor,
                has_axis(step.kind) ? cat("@", step.axis) : "");
  return text;
}

std::optional<Tiling> Tiling::named_by(const std::string& assumption) {
  if (!assumption.starts_with(kPrefix)) return std::nullopt;
  Tiling tiling;
  std::istringstream words(assumption.substr(kPrefix.size()));
  for (std::string word; std::getline(words, word, ':');) {
    const auto name =
        std::ranges::find_if(kStepNames, [&](std::string_view each) { return word.starts_with(each); });
    if (name == kStepNames.end()) continue;
    const auto kind = static_cast<StepKind>(name - kStepNames.begin());
    std::istringstream numbers(word.substr(name->size()));
    uint64_t factor = 0;
    int axis = 0;
    numbers >> factor;
    if (has_axis(kind)) numbers.ignore() >> axis;
    if (std::has_single_bit(factor) && factor <= kLargestFactor && axis >= 0)
      tiling = tiling.with(kind, static_cast<int64_t>(factor), axis);
  }
  if (tiling.assumption() != assumption) throw UserError(cat("'", assumption, "' names no tiling"));
  return tiling;
}

std::vector<Remark> apply(const Tiling& tiling, TiledKernel& tiled) {
  if (tiling.has(StepKind::Merge)) find_coordinates(tiled);
  narrow_operands(tiled);
  std::vector<Remark> remarks;
  for (const TilingStep& step : tiling.steps) {
    try {
      remarks.push_back({tiled.kernel.location, "tiles", carry_out(step, tiling, tiled)});
    } catch (const Refusal& refusal) {
      throw RefusedStep{step, refusal.reason};
    }
  }
  if (tiling.has(StepKind::Merge) && put_sharers_together(tiled))
    remarks.push_back(
        {tiled.kernel.location, "tiles", "runs the programs that share an operand one after another"});
  return remarks;
}

}  // namespace tilewright
