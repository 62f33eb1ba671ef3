#include "target/target.h"

#include <algorithm>
#include <array>

namespace tilewright {
namespace {

constexpr int kKiB = 1024;

// Fitted to nothing. docs/blackwell.md says where each is published.
constexpr Speeds kB200{.sms = 148, .tensor_peak = 2, .l2 = 1.36, .hbm = 1.49};
constexpr Speeds kB300{.sms = 148, .tensor_peak = 2, .special = 2, .l2 = 1.36, .hbm = 1.49};

// clang-format off
constexpr std::array kTargets{
    //     sm   shared memory  fp8    wgmma  grid dependencies  tensor memory  TMA    multicast  speeds
    Target{80,  163 * kKiB,    false, false, false,             false,         false, false},
    Target{86,  99 * kKiB,     false, false, false,             false,         false, false},
    Target{87,  163 * kKiB,    false, false, false,             false,         false, false},
    Target{88,  99 * kKiB,     false, false, false,             false,         false, false},
    Target{89,  99 * kKiB,     true,  false, false,             false,         false, false},
    Target{90,  227 * kKiB,    true,  true,  true,              false,         true,  true},
    Target{100, 227 * kKiB,    true,  false, true,              true,          true,  true,      kB200},
    Target{103, 227 * kKiB,    true,  false, true,              true,          true,  true,      kB300},
    Target{120, 99 * kKiB,     true,  false, true,              false,         true,  false},
    Target{121, 99 * kKiB,     true,  false, true,              false,         true,  false},
};
// clang-format on

}  // namespace

bool Target::can_run(const Target& other) const {
  constexpr std::array kFeatures{
      &Target::has_fp8_dots,      &Target::has_wgmma, &Target::has_grid_dependencies,
      &Target::has_tensor_memory, &Target::has_tma,   &Target::has_multicast};
  return shared_bytes >= other.shared_bytes &&
         std::ranges::all_of(kFeatures, [&](bool Target::*has) { return this->*has || !(other.*has); });
}

Rates Target::rates(Rates hopper) const {
  hopper.special_lanes *= speeds.special;
  hopper.l2_bytes *= speeds.l2;
  hopper.hbm_bytes *= speeds.hbm;
  // tcgen05 takes no registers, and is reported to reach its peak.
  if (has_tensor_memory) hopper.wgmma_share = 1;
  return hopper;
}

Target target_of(int sm) {
  for (const Target& target : kTargets)
    if (target.sm == sm) return target;
  const bool is_later = sm > 90;
  return {.sm = sm,
          .shared_bytes = 99 * kKiB,
          .has_fp8_dots = is_later,
          .has_grid_dependencies = is_later,
          .is_known = !is_later};
}

}  // namespace tilewright
