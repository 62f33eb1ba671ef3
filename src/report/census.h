// census.h: what the programs of one launch do, on average, from the indices of a sample of them.
#pragma once

#include "report/index_evaluator.h"

namespace tilewright {

constexpr double kSectorBytes = 32;

struct LoopCensus {
  double trips = 0;  ///< In a whole program.
  /// Of those, the ones in which `idle_mask` keeps nothing, so that the iteration changes no result.
  double idle_trips = 0;
  const Op* idle_mask = nullptr;
  bool idles_first = false, idles_last = false;  ///< Before and after the iterations that do something.
  bool is_guess = false;                         ///< Its length follows from data that the host cannot see.
};

struct AccessCensus {
  double bytes = 0;  ///< Those that it asks for in a whole program, without repeats within a tile.
  double waste = 1;  ///< The bytes of the sectors that hold them, for each of those.
  int64_t step = 0;  ///< The usual distance between its nearest elements, in bytes.
};

struct Census {
  std::unordered_map<const Op*, double> runs;  ///< How often a program runs each op.
  std::unordered_map<const Op*, LoopCensus> loops;
  std::unordered_map<const Op*, AccessCensus> accesses;
  /// For each quotient and loaded integer that is a scalar, the bits that any of its values has set.
  std::unordered_map<const Op*, uint64_t> set_bits;

  /// As if the loop ran `factor` times as long.
  void scale_loop(const Op& loop, double factor);
};

/// The result is the same each time: the sample is spread evenly, not drawn at random.
Census take_census(const Kernel& kernel, const Launch& launch, const ReadInteger& read);

}  // namespace tilewright
