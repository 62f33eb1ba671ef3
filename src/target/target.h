// target.h: what each GPU has.
#pragma once

namespace tilewright {

struct Target {
  int sm = 90;
  int shared_bytes = 0;  ///< The most that one block may have.
  bool has_fp8_dots = false;
  bool has_wgmma = false;  ///< And with it, roles and TMA.
  bool has_grid_dependencies = false;
};

/// Any GPU from sm_80 on. One that is not listed is taken to be like the nearest before it.
Target target_of(int sm);

}  // namespace tilewright
