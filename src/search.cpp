#include "search.h"

#include <algorithm>
#include <deque>
#include <future>

#include "guarded.h"
#include "layout/hardware_layouts.h"
#include "price/shape_classes.h"
#include "schedule/candidates.h"

namespace tilewright {
namespace {

/// With more in one step of a loop, their addresses spill.
constexpr int64_t kMostLoadsInThread = 64;

struct Search {
  Compilation best;
  ShapeClass shape_class;
};

/// Lowers the candidates that fit and meet the options, side by side, and keeps the cheapest for the
/// variant's class.
Search search(const Kernel& kernel, const NativeOptions& first_options, const NativeOptions& options) {
  std::deque<Compilation> lowered;
  const Compilation& first = lowered.emplace_back(lower(kernel, first_options, {}));
  const std::vector<Candidate> rivals = rivals_of(first.kernel, first.schedule, options);
  if (rivals.empty()) return {std::move(lowered[0])};

  std::vector<std::future<Compilation>> lowering;
  lowering.reserve(rivals.size());
  for (const Candidate& rival : rivals)
    lowering.push_back(std::async([&] { return lower(kernel, first_options, rival); }));
  std::string unmet;
  for (size_t i = 0; i < rivals.size(); ++i) {
    try {
      Compilation c = lowering[i].get();
      if (rivals[i].helper == nullptr || !c.decisions.does_without(*rivals[i].helper))
        lowered.push_back(std::move(c));
    } catch (const UserError&) {
      unmet += cat("; no plan ", rivals[i].name, " fits the SM and the options");
    }
  }
  const Traffic traffic(kernel);
  const Rates rates = options.target().rates(options.rates);
  std::vector<Quote> quotes;
  for (Compilation& c : lowered)
    guarded("price", c.kernel, [&] {
      const KernelWork work = count_work(c.kernel, c.layouts, c.team.warps);
      quotes.emplace_back(quotes.empty() ? name_of(c.schedule) : c.decisions.candidate.name,
                          Lowered{c.kernel, c.schedule, c.memory, work}, c.decisions.sums, traffic, rates);
    });
  ShapeClass chosen = choose_class(kernel, quotes, options);
  chosen.prices += unmet;
  return {std::move(lowered[chosen.quote]), std::move(chosen)};
}

}  // namespace

bool copies_too_much(const Kernel& kernel, const NativeOptions& options) {
  static const size_t kPasses = [] {
    const std::vector<std::string> names = native_passes();
    return std::ranges::find(names, "stage-operands") - names.begin() + 1;
  }();
  const Compilation c = lower(kernel, options, {}, {}, kPasses);
  int64_t loads = 0;
  for (const Stream& stream : c.streams)
    if (const Type& tile = stream.staged->result()->type;
        stream.copy_bytes != 0 && !stream.asynchronous && in_loop(*stream.staged))
      loads += tile.elements() * tile.element_bytes() / stream.copy_bytes;
  return loads > kMostLoadsInThread * kWarpSize * (c.team.roles ? kProducerWarps : c.team.warps);
}

Compilation schedule(const Kernel& kernel, const NativeOptions& options, size_t passes) {
  if (!has_sums(kernel)) return lower(kernel, options, {}, {}, passes);
  NativeOptions first_options = options;
  first_options.frugal = false;
  first_options.denied.clear();
  const bool is_first = !options.frugal && std::ranges::all_of(options.denied, [](const std::string& denied) {
    return std::ranges::count(kClassAssumptions, denied) > 0;
  });
  Search found = search(kernel, is_first ? options : first_options, options);
  const Decisions& first = found.best.decisions;
  Compilation c = is_first && passes == kAllPasses
                      ? std::move(found.best)
                      : lower(kernel, options, first.candidate, is_first ? SumOrder{} : first.sums, passes);
  guard_class(kernel, found.shape_class, c.decisions);
  if (!found.shape_class.prices.empty())
    c.decisions.note(kernel.location, "plan", "predicted times: " + found.shape_class.prices);
  return c;
}

}  // namespace tilewright
