#include "assign/search_layouts.h"

#include <algorithm>

#include "layout/hardware_layouts.h"

namespace tilewright {
namespace {

/// Over all trials. Each goes through every op of the kernel.
constexpr int64_t kOpsInSearch = 5000;
/// Prices are rough, so a rival must be clearly cheaper.
constexpr double kLeastSaving = 0.05;

/// Likeliest first: what suits one of the accesses, and then the same with fewer lanes along its axis.
std::vector<LinearLayout> rivals_for(const Shape& shape, const std::vector<Op*>& ops, int warps,
                                     const Alignment& alignment, const Steps& steps) {
  std::set<std::pair<int, int>, std::greater<>> vectors;  // With their axes.
  bool reduces = false;
  for (const Op* op : ops) {
    if (op->operands.empty() || !op->operands[0]->type.is_tensor() ||
        squeezed(op->operands[0]->type.shape) != shape)
      continue;
    reduces |= op->opcode == Opcode::Reduce || op->opcode == Opcode::Scan;
    if (!is_access(*op)) continue;
    const Value& pointers = *op->operands[0];
    const int axis = steps.nearest_axis(pointers);
    const Shape& whole = pointers.type.shape;
    if (whole[axis] > 1)
      vectors.emplace(alignment.vector_width(pointers, mask_of_access(*op), axis),
                      axis - std::count(whole.begin(), whole.begin() + axis, 1));
  }
  if (vectors.empty()) vectors.emplace(1, shape.size() - 1);

  std::vector<LinearLayout> rivals;
  const auto add = [&](const LinearLayout& rival) {
    if (std::ranges::count(rivals, rival) == 0) rivals.push_back(rival);
  };
  for (const auto& [vector, axis] : vectors) add(coalesced_layout(shape, axis, vector, warps));
  if (shape.size() == 1 || (!reduces && rivals.size() == 1)) return rivals;
  for (const int lanes : {8, 4, 16, 32, 2, 1})
    for (const auto& [vector, axis] : vectors) add(blocked_layout(shape, axis, vector, lanes, warps));
  return rivals;
}

/// Such tensors must keep their pairs in one thread.
bool is_joined(const Shape& shape, const std::vector<Op*>& ops) {
  return std::ranges::any_of(ops, [&](const Op* op) {
    return (op->opcode == Opcode::Split || op->opcode == Opcode::Join) &&
           (squeezed(op->result()->type.shape) == shape || squeezed(op->operands[0]->type.shape) == shape);
  });
}

}  // namespace

LayoutChoices search_layouts(const std::vector<Op*>& ops, int warps, const Alignment& alignment,
                             const LayoutPricer& pricer,
                             const std::function<LayoutChoices(const PinnedLayouts&)>& choose) {
  PinnedLayouts pins;
  LayoutChoices best = choose(pins);
  int64_t trials = std::max<int64_t>(2, kOpsInSearch / std::ssize(ops));
  LayoutPrice price = pricer.of_kernel(ops, best);
  for (std::set<Shape> tried{Shape()}; trials > 0;) {
    std::erase_if(price.waste, [&](const auto& entry) { return tried.contains(entry.first); });
    const auto worst =
        std::ranges::max_element(price.waste, {}, [](const auto& entry) { return entry.second; });
    if (worst == price.waste.end() || worst->second < kLeastSaving * price.total) break;
    const Shape shape = worst->first;
    tried.insert(shape);
    if (is_joined(shape, ops)) continue;

    PinnedLayouts trial = pins;
    double to_beat = (1 - kLeastSaving) * price.total;
    for (const LinearLayout& rival : rivals_for(shape, ops, warps, alignment, pricer.steps)) {
      if (trials-- <= 0) break;
      trial[shape] = rival;
      LayoutChoices choices = choose(trial);
      LayoutPrice its = pricer.of_kernel(ops, choices);
      if (its.total >= to_beat) continue;
      to_beat = its.total;
      best = std::move(choices);
      price = std::move(its);
      pins = trial;
    }
  }
  return best;
}

}  // namespace tilewright
