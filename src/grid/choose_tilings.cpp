#include "grid/choose_tilings.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "grid/find_coordinates.h"
#include "grid/narrow_operands.h"
#include "grid/price_tiling.h"
#include "grid/split_programs.h"
#include "passes/remove_dead_code.h"
#include "passes/unpack_operands.h"

namespace tilewright {
namespace {

using Kind = TilingStep::Kind;

/// Another variant must take this many sixteenths of the time or less, and save about 2 microseconds. The
/// price is rougher where dots are mixed with other work.
constexpr int64_t kShareOfTime = 14, kShareOfRoughTime = 11;
constexpr int64_t kLeastSaving = 3500;
/// A further candidate must beat those before it by this much.
constexpr double kLeastGainOverCandidate = 1.08;
constexpr size_t kMostCandidates = 4;

constexpr int64_t kMostMerged = 1024, kMostParts = 8, kMostJammed = 32, kMostDeepened = 8, kStages = 8,
                  kMostLimited = 16;
constexpr int kElementsInThread = 16, kMostAddedWarps = 16;
/// For a loop whose length the host cannot tell, and for the most that a price counts.
constexpr int64_t kUnknownTrips = 16, kMostCountedTrips = 1 << 16;
/// The programs that find the same sequence are taken to loop over it, one step for so many of them.
constexpr int64_t kProgramsForTrip = 16;

const TilingOption* option_of(Kind kind) {
  switch (kind) {
    case Kind::Split: return kTilingOptions.data();
    case Kind::Merge: return &kTilingOptions[1];
    case Kind::Transpose: return &kTilingOptions[3];
    case Kind::Warps: return nullptr;
    default: return &kTilingOptions[2];
  }
}

/// A typical launch: how many programs, along which coordinates, and how long their loops are.
struct Sample {
  double programs;
  Dependence::Set along;
  int64_t trips;
};

struct Priced {
  Tiling tiling;
  const Profile* profile;
  TilingPrice price;
};

class TilingChooser {
 public:
  TilingChooser(const Kernel& kernel, const NativeOptions& options)
      : options_(options), written_(kernel, {}), tiled_(written_) {
    find_coordinates(tiled_);
    narrow_operands(tiled_);
    if (!unpack_operands(tiled_.kernel).empty()) remove_dead_code(tiled_.kernel);
    choice_.selection = tiled_.host;
    whole_ = profile_of(tiled_, choice_.selection, options.merge == true);
    choice_.is_forced = std::ranges::any_of(
        kTilingOptions, [&](const TilingOption& each) { return options.*each.value == true; });
  }

  TilingChoice run() {
    if (const auto why = why_not_priced(); why && !choice_.is_forced) {
      choice_.remarks.push_back(
          {written_.kernel.location, "tiles", "keeps the tiles as written, because " + why->reason, true});
      return std::move(choice_);
    }
    list_merged();
    if (whole_.scopes.size() > 1 || options_.split == true) list_split();
    const TilingPrice own(whole_, {}, own_warps(), options_.target());
    for (const Sample& sample : samples()) {
      if (chosen_.size() < (choice_.is_forced ? 1 : kMostCandidates)) choose_for(sample, own);
    }
    if (choice_.is_forced && chosen_.empty()) fail();
    if (!choice_.is_forced) guard(own);
    explain_unshared();
    for (const Priced* each : chosen_) choice_.candidates.push_back(each->tiling);
    return std::move(choice_);
  }

 private:
  bool allows(Kind kind) const { return options_.*option_of(kind)->value != false; }

  /// The price takes a dot to have a ring, and a loop to wait for its loads. These have neither, and lose.
  std::optional<Declined> why_not_priced() const {
    if (whole_.has_dots() && whole_.scopes.size() == 1) return Declined{"its dots are in no loop"};
    if (!whole_.has_dots() && std::ranges::any_of(whole_.scopes, &Scope::reduces_its_state))
      return Declined{"its loop waits for its own sums, which more warps would only delay"};
    return std::nullopt;
  }

  /// The scheduler gives more of them to tiles that crowd their threads.
  int own_warps() const {
    const double elements = std::ranges::max(whole_.tiles, {}, &Count::amount).amount / 32;
    int warps = options_.num_warps;
    if (whole_.has_dots() || options_.more_warps == false || elements / warps <= 2 * kElementsInThread)
      return warps;
    while (warps < kMostAddedWarps && elements / warps > kElementsInThread) warps *= 2;
    return warps;
  }

  // ---- Listing ----

  void list_merged() {
    std::vector<Tiling> merged{{}};
    for (int k = 0; k < tiled_.coordinates() && allows(Kind::Merge); ++k) {
      if (((whole_.read & ~whole_.unshared) >> k & 1) == 0) continue;
      const auto extent =
          static_cast<uint64_t>(choice_.selection.as_constant(whole_.extents[k]).value_or(kMostMerged));
      for (const Tiling& base : std::vector(merged)) {
        for (int64_t factor = 2;
             factor <= std::min<int64_t>(kMostMerged, std::bit_ceil(extent)) && base.steps.size() < 2;
             factor *= 2) {
          const Tiling tiling = base.with(Kind::Merge, factor, k);
          const bool is_needed = options_.merge == true && factor == 2 && base.steps.empty();
          if (!is_needed && !TilingPrice(whole_, tiling.with(Kind::Cut, 4), 8, options_.target()).fits() &&
              !TilingPrice(whole_, tiling, 8, options_.target()).fits())
            break;
          merged.push_back(tiling);
        }
      }
    }
    for (const Tiling& tiling : merged) list_loops(tiling, whole_);
  }

  void list_split() {
    const Op* store = main_store(tiled_.kernel);
    const int rank = store == nullptr || !allows(Kind::Split) ? 0 : store->operands[0]->type.rank();
    for (int axis = 0; axis < rank; ++axis) {
      TiledKernel halved = tiled_;
      try {
        const int parts = split_programs(halved, axis, 2);
        halved.host = choice_.selection;
        halved.redefine(parts, halved.host.constant(2), "");
        Profile& profile = halves_.emplace_back(profile_of(halved, halved.host));
        profile.parts = parts;
        // Its loops and its other coordinates are those of the whole.
        if (profile.scopes.size() != whole_.scopes.size()) continue;
        for (int64_t factor = 2; factor <= std::min(kMostParts, store->operands[0]->type.shape[axis]);
             factor *= 2)
          list_loops(Tiling{}.with(Kind::Split, factor, axis), profile);
      } catch (const Refusal& refusal) {
        reasons_.try_emplace(option_of(Kind::Split), refusal.reason);
      }
    }
  }

  void list_loops(const Tiling& base, const Profile& profile) {
    std::vector<Tiling> tilings{base};
    if (allows(Kind::Jam) && profile.has(Scope::Kind::ChainOfDots)) {
      for (int64_t factor = 2; factor <= kMostDeepened; factor *= 2)
        for (const Kind kind : {Kind::Deepen, Kind::Cut}) tilings.push_back(base.with(kind, factor));
    } else if (allows(Kind::Jam) && profile.has(Scope::Kind::RescaledProduct)) {
      tilings.push_back(base.with(Kind::Jam, 2));
    } else if (allows(Kind::Jam) && profile.has(Scope::Kind::StreamOfLoads) &&
               (!profile.has_dots() || options_.jam == true)) {
      for (int64_t factor = 2; factor <= kMostJammed; factor *= 2)
        for (const int64_t stages : {int64_t{1}, kStages})
          tilings.push_back(base.with(Kind::Jam, factor).with(Kind::Stages, stages));
    }
    for (const Tiling& tiling : tilings) {
      if (profile.has_dots()) {
        for (const Tiling& each : {tiling, tiling.with(Kind::Transpose, 2)})
          if (!each.has(Kind::Transpose) || (allows(Kind::Transpose) && may_transpose(profile)))
            list(each, TilingPrice::warps_for_dots(profile, each), profile);
      } else {
        list_rows(tiling, profile);
      }
    }
  }

  void list_rows(const Tiling& tiling, const Profile& profile) {
    std::set warps{options_.num_warps, 4, 8};
    // Fewer give each thread a vector of a narrow tile, where the loop is long enough to make up for them.
    if (profile.scopes.size() > 1) warps.insert({1, 2});
    const auto loops = std::span(profile.scopes).subspan(1);
    // A tree would have more warps meet before a thread has added up its own elements, in each iteration.
    if (!tiling.has(Kind::Merge) &&
        std::ranges::any_of(loops, [](const Scope& loop) { return !loop.reductions.empty(); }))
      warps.erase(warps.upper_bound(options_.num_warps), warps.end());
    // Few programs on an SM cannot hide the waits of a loop that is not jammed.
    const bool reloads =
        std::ranges::any_of(
            loops,
            [](const Scope& loop) { return std::ranges::any_of(loop.accesses, &AccessProfile::repeats); }) &&
        std::ranges::all_of(loops, [](const Scope& loop) { return loop.kind == Scope::Kind::StreamOfLoads; });
    for (const int count : warps) {
      list(tiling, count, profile);
      for (int64_t resident = 2; reloads && tiling.has(Kind::Jam) && resident <= kMostLimited; resident *= 2)
        list(tiling.with(Kind::Resident, resident), count, profile);
    }
  }

  bool may_transpose(const Profile& profile) const {
    return options_.transpose == true ||
           (options_.target().has_wgmma && std::ranges::all_of(profile.scopes, [](const Scope& scope) {
              return scope.dots.empty() || (scope.parent >= 0 && scope.reductions.empty());
            }));
  }

  void list(const Tiling& steps, int warps, const Profile& profile) {
    const auto is_met = [&](const TilingOption& option) {
      return options_.*option.value != true || std::ranges::any_of(steps.steps, [&](const TilingStep& step) {
               return option_of(step.kind) == &option;
             });
    };
    if (steps.steps.empty() || !std::ranges::all_of(kTilingOptions, is_met)) return;
    const Tiling tiling = warps == options_.num_warps ? steps : steps.with(Kind::Warps, warps);
    TilingPrice price(profile, tiling, options_.num_warps, options_.target());
    const bool is_least =
        std::ranges::all_of(steps.steps, [](const TilingStep& step) { return step.factor == 2; });
    if (price.fits() || (choice_.is_forced && is_least))
      listed_.push_back({tiling, &profile, std::move(price)});
  }

  // ---- Choosing ----

  std::vector<Sample> samples() const {
    const Dependence::Set free = whole_.read & ~whole_.unshared, along = free != 0 ? free : whole_.read;
    if (!whole_.has_dots()) {
      const double many = (1 << 28) / std::ranges::max(whole_.tiles, {}, &Count::amount).amount;
      std::vector<Sample> samples{{many, along, 64}};
      for (int k = 0; k < tiled_.coordinates() && std::popcount(along) > 1; ++k)
        if ((along >> k & 1) != 0) samples.push_back({many, Dependence::Set{1} << k, 64});
      samples.insert(samples.end(), {{32, along, 512}, {many, along, 16}, {512, along, 128}});
      return samples;
    }
    double result = 1;
    for (const Scope& scope : whole_.scopes)
      for (const DotProfile& dot : scope.dots)
        result = std::max(result, dot.rows.amount * dot.columns.amount);
    // Results for many waves of programs, and for one wave of small tiles or of middling ones.
    std::vector<Sample> samples{
        {(1 << 26) / result, along, 128}, {(1 << 20) / result, along, 128}, {(1 << 21) / result, along, 128}};
    // Weights are quantized for the sake of launches with one row of tiles.
    for (const Scope& scope : whole_.scopes)
      for (const DotProfile& dot : scope.dots)
        if (dot.unpacks_second && (dot.columns.along & along) != 0)
          samples.push_back({(1 << 14) / dot.columns.amount, dot.columns.along & along, 128});
    return samples;
  }

  UserLaunch shape_of(const Sample& sample, const Profile& profile) const {
    UserLaunch shape;
    double programs = sample.programs;
    int open = 0;
    for (size_t k = 0; k < whole_.extents.size(); ++k) {
      const auto known = choice_.selection.as_constant(whole_.extents[k]);
      shape.extents.emplace_back(known.value_or((sample.along >> k & 1) != 0 ? 0 : 1));
      if (shape.extents.back().known() == 0) ++open;
      programs /= static_cast<double>(std::max<int64_t>(shape.extents.back().known(), 1));
    }
    for (const bool is_read : {true, false})
      for (size_t k = 0; k < shape.extents.size(); ++k) {
        const bool takes_rest = !is_read && programs > 1 && (whole_.read >> k & 1) != 0 &&
                                !choice_.selection.as_constant(whole_.extents[k]);
        if (shape.extents[k].known() != 0 && !takes_rest) continue;
        const double share = std::exp2(std::ceil(std::log2(std::max(programs, 1.0)) / std::max(open--, 1)));
        shape.extents[k] = std::llround(share);
        programs /= share;
      }
    if (profile.parts) shape.extents.emplace_back(2);
    for (const Scope& scope : whole_.scopes) {
      const auto known =
          scope.trips ? choice_.selection.as_constant(*scope.trips) : unknown_trips(shape).known();
      shape.trips.emplace_back(
          scope.parent < 0 ? 1 : std::clamp<int64_t>(known.value_or(sample.trips), 0, kMostCountedTrips));
    }
    return shape;
  }

  Amount unknown_trips(const UserLaunch& shape) const {
    if (!whole_.keys) return kUnknownTrips;
    return least(most(shape.extents[std::countr_zero(whole_.keyed)] / shape.keys / kProgramsForTrip, 1), 256);
  }

  Amount worth_a_variant(Amount own) const {
    const bool is_rough = std::ranges::any_of(whole_.scopes, [](const Scope& scope) {
      return !scope.dots.empty() && scope.kind == Scope::Kind::Other;
    });
    return least(own / 16 * (is_rough ? kShareOfRoughTime : kShareOfTime), own - kLeastSaving);
  }

  void choose_for(const Sample& sample, const TilingPrice& own) {
    std::map<const Profile*, UserLaunch> shapes;
    const auto price = [&](const Priced& each) {
      if (!shapes.contains(each.profile)) shapes[each.profile] = shape_of(sample, *each.profile);
      return each.price.of(shapes[each.profile]).known();
    };
    auto limit = static_cast<double>(
        choice_.is_forced ? INT64_MAX : worth_a_variant(own.of(shape_of(sample, whole_))).known());
    for (const Priced* each : chosen_)
      limit = std::min(limit, static_cast<double>(price(*each)) / kLeastGainOverCandidate);
    std::vector<std::tuple<bool, int64_t, size_t>> ranked;
    for (size_t i = 0; i < listed_.size(); ++i)
      if (const int64_t cycles = price(listed_[i]); static_cast<double>(cycles) < limit)
        ranked.emplace_back(!listed_[i].price.fits(), cycles, i);
    std::ranges::sort(ranked);
    for (const auto& entry : ranked)
      if (const Priced& each = listed_[std::get<2>(entry)]; can_build(each.tiling))
        return chosen_.push_back(&each);
  }

  bool can_build(const Tiling& tiling) {
    const auto is_refused = [&](const TilingStep& step) {
      return std::ranges::any_of(refused_, [&](const TilingStep& other) {
        return other.kind == step.kind && other.axis == step.axis &&
               (step.kind != Kind::Split || step.factor >= other.factor);
      });
    };
    if (std::ranges::any_of(tiling.steps, is_refused)) return false;
    try {
      TiledKernel trial = written_;
      apply(tiling, trial);
      return true;
    } catch (const RefusedStep& refusal) {
      refused_.push_back(refusal.step);
      const TilingOption* option = option_of(refusal.step.kind);
      reasons_[option] = refusal.reason;
      if (refusal.step.kind != Kind::Split || refusal.step.factor == 2) decline(*option, refusal.reason);
      return false;
    }
  }

  void guard(const TilingPrice& own) {
    Assumptions& host = choice_.selection;
    host.forget();
    UserLaunch shape;
    for (const ExprId extent : whole_.extents)
      shape.extents.push_back(least(most(Amount(host, extent), 1), INT32_MAX));
    if (whole_.keys) shape.keys = least(most(Amount(host, *whole_.keys), 1), INT32_MAX);
    for (const Scope& scope : whole_.scopes) {
      const Amount trips = scope.trips        ? Amount(host, *scope.trips)
                           : scope.parent < 0 ? 1
                                              : unknown_trips(shape);
      shape.trips.push_back(least(most(trips, 0), kMostCountedTrips));
    }
    // The first guard that fails selects, so each need only beat those after it.
    std::vector<Guard> guards;
    Amount best_other = worth_a_variant(own.of(shape));
    shape.extents.emplace_back(2);
    for (auto each = chosen_.rbegin(); each != chosen_.rend(); ++each) {
      const Amount price = (*each)->price.of(shape);
      guards.push_back(
          {Guard::Kind::Within, (price - best_other).on(host), 1, INT64_MAX, (*each)->tiling.assumption(),
           tiled_.kernel.location.prefix() + "other tiles would not make this launch much faster", true,
           true});
      best_other = least(best_other, price);
    }
    for (auto each = guards.rbegin(); each != guards.rend(); ++each) host.add(*each);
  }

  // ---- Saying why not ----

  void decline(const TilingOption& option, const std::string& reason) {
    choice_.remarks.push_back(
        {tiled_.kernel.location, "tiles", cat("does without ", option.what, ", because ", reason), true});
  }

  std::string why_unshared() const {
    return cat("neighbours share neither operand of the dot", on_line(*whole_.unshared_dot),
               ", as far as the arithmetic on program_id can be followed");
  }

  void explain_unshared() {
    if (whole_.unshared_dot == nullptr || (whole_.read & ~whole_.unshared) != 0 || !allows(Kind::Merge))
      return;
    if (whole_.unshared_dot->result()->type.elements() < 128 * 128)
      decline(*option_of(Kind::Merge), why_unshared());
  }

  [[noreturn]] void fail() {
    if (whole_.unshared_dot != nullptr) reasons_.try_emplace(option_of(Kind::Merge), why_unshared());
    const auto is_forced = [&](const TilingOption& each) { return options_.*each.value == true; };
    const auto* option = std::ranges::find_if(kTilingOptions, [&](const TilingOption& each) {
      return is_forced(each) && reasons_.contains(&each);
    });
    if (option == kTilingOptions.end()) option = std::ranges::find_if(kTilingOptions, is_forced);
    reasons_.try_emplace(option, "the kernel has nothing that it applies to, beside what else is forced");
    throw UserError(tiled_.kernel.location,
                    cat("tw_", option->name, "=True cannot be met, because ", reasons_[option]));
  }

  const NativeOptions& options_;
  const TiledKernel written_;
  TiledKernel tiled_;  ///< With its coordinates found, and its operands as the scheduler will unpack them.
  Profile whole_;
  std::list<Profile> halves_;
  std::vector<Priced> listed_;
  std::vector<const Priced*> chosen_;
  std::vector<TilingStep> refused_;
  std::map<const TilingOption*, std::string> reasons_;
  TilingChoice choice_;
};

}  // namespace

TilingChoice choose_tilings(const Kernel& kernel, const NativeOptions& options) {
  return TilingChooser(kernel, options).run();
}

}  // namespace tilewright
