// price_tiling.h: how long a launch takes under a tiling, in cycles.
//
// A launch ends when its busiest SM does, and no sooner than memory can move its bytes. An SM is held up
// either by its units, which all of its programs share, or by the latency of each, which those that are
// resident together hide from one another.
#pragma once

#include "grid/amount.h"
#include "grid/profile.h"
#include "grid/tiling.h"
#include "target/target.h"

namespace tilewright {

/// Of a launch, in the user's programs and iterations.
struct UserLaunch {
  std::vector<Amount> extents;  ///< By coordinate.
  std::vector<Amount> trips;    ///< By scope.
  Amount keys = 1;              ///< See Profile.
};

class TilingPrice {
 public:
  /// `warps` are those that the user asked for.
  TilingPrice(const Profile& profile, const Tiling& tiling, int warps, const Target& target);

  /// Whether its tiles leave room in registers and shared memory.
  bool fits() const { return fits_; }
  Amount of(const UserLaunch& shape) const;
  /// The warps that suit the dots of this tiling.
  static int warps_for_dots(const Profile& profile, const Tiling& tiling);

 private:
  /// For one pass through a scope.
  struct Pass {
    int64_t iterations = 1;  ///< Of the user's loop.
    double busy = 0;         ///< The SM's busiest unit.
    double latency = 0;      ///< Of a program by itself.
    double remainder = 0;    ///< Likewise, for an iteration that fills no whole pass.
  };

  /// What the dots of one pass ask of the SM: cycles of three units, and bytes of registers.
  struct DotLoad {
    double tensor = 0, banks = 0, arithmetic = 0, operand_bytes = 0;
  };

  double scaled(const Count& count) const;
  double registers_in_epilogue() const;
  double deepening(const Scope& scope) const;
  double moved_bytes(const AccessProfile& access, const Scope& scope) const;
  double waste(const AccessProfile& access, const Scope& scope) const;
  void add_dot(const DotProfile& dot, const Scope& scope, DotLoad& load);
  Pass price_dots(const Scope& scope);
  Pass price_rows(const Scope& scope);
  Amount memory_time(const UserLaunch& shape, const std::vector<Amount>& trips, Amount programs) const;

  const Profile& profile_;
  Tiling tiling_;
  int warps_;
  Target target_;
  std::vector<double> factors_;  ///< By coordinate: how many of the profile's programs make one.
  std::vector<Pass> passes_;
  int64_t resident_ = 1;
  int64_t percent_ = 100;  ///< One more for each doubling, so that of two equals the smaller wins.
  bool fits_ = true;
};

}  // namespace tilewright
