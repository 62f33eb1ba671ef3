// traffic.h: how many of the bytes that a program moves come from HBM, and not from L2. No plan changes that.
#pragma once

#include "price/price.h"

namespace tilewright {

/// A load whose address ignores some coordinate of the stored tile is taken to be shared along it.
class Traffic {
 public:
  explicit Traffic(const Kernel& kernel);

  /// For each program.
  double hbm_bytes(const LaunchShape& shape) const;

 private:
  struct Access {
    const Op* op;
    double bytes;
    bool is_shared;
  };

  std::vector<Access> accesses_;
};

}  // namespace tilewright
