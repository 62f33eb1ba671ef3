#include "price/shape_classes.h"

#include <cmath>
#include <numbers>

#include "schedule/choose_grid.h"
#include "schedule/cost_model.h"

namespace tilewright {
namespace {

/// A later candidate must be cheaper by more than the model can tell.
constexpr double kLeastGain = 1.02;
/// With a producer come an order of programs that suits L2 and even rounds, which no price counts. And a
/// further role takes registers that the others may miss.
constexpr double kLeastGainOverRoles = 1.085;
/// A class costs its launches a second compile.
constexpr double kLeastGainOfClass = 1.08;

/// For each axis, a half-open range of the priced launches.
using Region = std::array<std::pair<size_t, size_t>, 2>;
constexpr Region kAllLaunches{{{0, kPricedTrips.size()}, {0, kPricedProgramsPerSm.size()}}};

double size_of(const Region& region) {
  return static_cast<double>((region[0].second - region[0].first) * (region[1].second - region[1].first));
}

/// The geometric mean, which prefers the plan that is never much worse.
double mean_price(const Quote& quote, const Region& region, bool frugal = false) {
  double sum = 0;
  for (size_t trips = region[0].first; trips < region[0].second; ++trips)
    for (size_t programs = region[1].first; programs < region[1].second; ++programs)
      sum += (frugal ? quote.frugal_logs : quote.logs)[trips][programs];
  return std::exp(sum / size_of(region));
}

/// The first loop of dots whose length is an argument, and not a constant or a loaded value.
const Op* loop_of_launch(const Kernel& kernel) {
  for (const Op* op : all_ops(*kernel.body)) {
    const Op* loop = op->opcode == Opcode::Dot ? loop_around(*op) : nullptr;
    if (loop == nullptr || trip_count(*loop)) continue;
    const bool is_known = loop->opcode == Opcode::For &&
                          std::all_of(loop->operands.begin(), loop->operands.begin() + kLoopBounds,
                                      [](const Value* bound) { return is_launch_constant(*bound); });
    return is_known ? loop : nullptr;
  }
  return nullptr;
}

class Classifier {
 public:
  Classifier(const Kernel& kernel, const std::vector<Quote>& quotes)
      : quotes_(quotes), eligible_(quotes.size(), true) {
    const Quote& typical = quotes[cheapest(kAllLaunches)];
    for (size_t i = 0; i < quotes.size(); ++i)
      eligible_[i] = give_same_bits(kernel, quotes[i].sums, typical.sums);
  }

  size_t cheapest(const Region& region, bool frugal = false) const {
    std::optional<size_t> best;
    for (size_t i = 0; i < quotes_.size(); ++i) {
      if (!eligible_[i] || (frugal && quotes_[i].has_helper)) continue;
      const bool is_bold =
          best && (quotes_[i].has_helper ||
                   (quotes_[*best].has_roles && !quotes_[*best].has_helper && !quotes_[i].has_roles));
      // An issuer takes nothing from the other roles, so it needs no margin.
      const double margin = is_bold ? kLeastGainOverRoles : quotes_[i].has_issuer ? 1 : kLeastGain;
      if (!best ||
          margin * mean_price(quotes_[i], region, frugal) < mean_price(quotes_[*best], region, frugal))
        best = i;
    }
    return best ? *best : cheapest(region);  // Only plans with a further role give these bits.
  }

  /// The first index of the upper part, if a cut along `axis` is worth making.
  std::optional<size_t> best_cut(const Region& region, size_t axis) const {
    const Quote& uncut = quotes_[cheapest(region)];
    std::optional<size_t> best;
    double most = 0;
    for (size_t cut = region[axis].first + 1; cut < region[axis].second; ++cut) {
      double saved = 0;
      bool is_worth_it = false;
      for (const Region& part : {below(region, axis, cut), above(region, axis, cut)}) {
        const double gain = mean_price(uncut, part) / mean_price(quotes_[cheapest(part)], part);
        saved += size_of(part) * std::log(gain);
        is_worth_it |= gain >= kLeastGainOfClass;
      }
      if (is_worth_it && saved > most) best = cut, most = saved;
    }
    return best;
  }

  static Region below(Region region, size_t axis, size_t cut) { return region[axis].second = cut, region; }
  static Region above(Region region, size_t axis, size_t cut) { return region[axis].first = cut, region; }

 private:
  const std::vector<Quote>& quotes_;
  std::vector<bool> eligible_;
};

}  // namespace

Quote::Quote(std::string name, const Lowered& lowered, const SumOrder& sums, const Traffic& traffic,
             const Rates& rates)
    : name(std::move(name)),
      has_roles(lowered.schedule.team.roles),
      has_helper(lowered.schedule.team.transforms || lowered.schedule.team.epilogue),
      has_issuer(lowered.schedule.team.issuer),
      sums(sums) {
  for (size_t trips = 0; trips < kPricedTrips.size(); ++trips) {
    const ProgramPrice program(lowered, kPricedTrips[trips], rates);
    for (size_t programs = 0; programs < kPricedProgramsPerSm.size(); ++programs) {
      const LaunchShape shape{kPricedProgramsPerSm[programs], kPricedTrips[trips]};
      const auto log_of = [&](const ProgramPrice& price) {
        return std::log(price.of_launch(shape.programs_per_sm, traffic.hbm_bytes(shape)));
      };
      logs[trips][programs] = log_of(program);
      frugal_logs[trips][programs] = has_roles ? log_of(program.alone()) : logs[trips][programs];
    }
  }
}

ShapeClass choose_class(const Kernel& kernel, const std::vector<Quote>& quotes,
                        const NativeOptions& options) {
  const Classifier classifier(kernel, quotes);
  ShapeClass chosen;
  Region region = kAllLaunches;
  for (size_t axis = 0; axis < region.size() && options.shape_classes != false; ++axis) {
    const auto cut =
        axis == 0 && loop_of_launch(kernel) == nullptr ? std::nullopt : classifier.best_cut(region, axis);
    if (!cut) continue;
    const bool is_denied = options.denied.contains(kClassAssumptions[axis]);
    region = (is_denied ? Classifier::below : Classifier::above)(region, axis, *cut);
    const double first = axis == 0 ? kPricedTrips[*cut] : kPricedProgramsPerSm[*cut] * kPricedSms;
    if (!is_denied) chosen.least[axis] = std::lround(std::ceil(first / std::numbers::sqrt2));
  }
  chosen.quote = classifier.cheapest(region, options.frugal);
  for (const Quote& quote : quotes)
    chosen.prices += cat(chosen.prices.empty() ? "" : ", ",
                         std::lround(100 * mean_price(quote, region, options.frugal) /
                                     mean_price(quotes[chosen.quote], region, options.frugal)),
                         "% ", quote.name);
  return chosen;
}

void guard_class(const Kernel& kernel, const ShapeClass& chosen, Decisions& decisions) {
  Assumptions& host = decisions.assumptions;
  const auto guard = [&](size_t axis, ExprId expr, const Location& where, const std::string& claim) {
    decisions.note(where, "classes", "another plan takes a launch unless " + claim);
    host.add({Guard::Kind::Within, expr, chosen.least[axis], INT64_MAX - 1, kClassAssumptions[axis],
              where.prefix() + claim, true, true});
  };
  if (const Op* loop = chosen.least[0] == 0 ? nullptr : loop_of_launch(kernel)) {
    const auto bound = [&](size_t operand) { return host.range_of(*loop->operands[operand]).value_or(-1); };
    const ExprId length = host.combine(HostExpr::Kind::Sub, bound(1), bound(0));
    guard(0, host.combine(HostExpr::Kind::Div, length, bound(2)), loop->location,
          cat("the loop runs ", chosen.least[0], " times or more"));
  }
  if (chosen.least[1] != 0)
    guard(1, count_programs(host), kernel.location, cat("there are ", chosen.least[1], " programs or more"));
}

}  // namespace tilewright
