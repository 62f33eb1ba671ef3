// target.h: what each GPU has.
#pragma once

#include "target/rates.h"

namespace tilewright {

/// How a GPU differs from the Hopper to which the rates were fitted. The factors are for one SM and cycle.
struct Speeds {
  int sms = kPricedSms;
  double tensor_peak = 1;
  double special = 1;
  double l2 = 1;
  double hbm = 1;
};

struct Target {
  int sm = 90;
  int shared_bytes = 0;  ///< The most that one block may have.
  bool has_fp8_dots = false;
  bool has_wgmma = false;
  bool has_grid_dependencies = false;
  bool has_tensor_memory = false;  ///< And with it, tcgen05.
  bool has_tma = false;            ///< And with it, roles that trade registers.
  bool has_multicast = false;
  Speeds speeds;
  bool is_known = true;

  /// Whether this GPU has all that code for `other` may use.
  bool can_run(const Target& other) const;
  /// Its own rates, given Hopper's. It waits as long as Hopper does.
  Rates rates(Rates hopper = {}) const;
};

/// Any GPU from sm_80 on. A later one than Hopper that is not listed gets only what all the others have.
Target target_of(int sm);

}  // namespace tilewright
