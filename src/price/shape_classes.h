// shape_classes.h: which candidate a launch gets, by the length of its loops and the size of its grid.
//
// Each candidate is priced over a range of launches. Where short loops or few programs would gain enough
// by another candidate that gives the same bits, a guard sends them to a variant of their own. What the host
// cannot know, such as a loaded length, is averaged over.
#pragma once

#include "price/price.h"
#include "price/traffic.h"

namespace tilewright {

constexpr std::array kPricedTrips{2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0};
constexpr std::array kPricedProgramsPerSm{1.0, 2.0, 4.0, 8.0, 16.0, 32.0};

/// What the guards of the two axes assume.
constexpr std::array kClassAssumptions{"long_loops", "many_programs"};

/// One candidate's prices.
struct Quote {
  Quote(std::string name, const Lowered& lowered, const SumOrder& sums, const Traffic& traffic,
        const Rates& rates);

  std::string name;
  bool has_roles;
  bool has_helper;
  bool has_issuer;
  SumOrder sums;
  /// The logarithm of its cycles, by trips and then by programs. A frugal plan with roles gives up a second
  /// block for more registers.
  std::array<std::array<double, kPricedProgramsPerSm.size()>, kPricedTrips.size()> logs{}, frugal_logs{};
};

struct ShapeClass {
  size_t quote = 0;  ///< The candidate that this variant takes.
  std::string prices;
  /// By axis, the least that the guard lets pass; 0 if there is none.
  std::array<int64_t, 2> least{};
};

/// `quotes` are in order of preference. The variant's class follows from what `options` deny.
ShapeClass choose_class(const Kernel& kernel, const std::vector<Quote>& quotes, const NativeOptions& options);

/// Adds the guards of `chosen`, and says what they are for.
void guard_class(const Kernel& kernel, const ShapeClass& chosen, Decisions& decisions);

}  // namespace tilewright
