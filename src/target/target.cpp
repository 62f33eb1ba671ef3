#include "target/target.h"

#include <array>

namespace tilewright {
namespace {

constexpr int kKiB = 1024;

// clang-format off
constexpr std::array kTargets{
    //     sm   shared memory  fp8    wgmma  grid dependencies
    Target{80,  163 * kKiB,    false, false, false},
    Target{86,  99 * kKiB,     false, false, false},
    Target{87,  163 * kKiB,    false, false, false},
    Target{88,  99 * kKiB,     false, false, false},
    Target{89,  99 * kKiB,     true,  false, false},
    Target{90,  227 * kKiB,    true,  true,  true},
    Target{100, 227 * kKiB,    true,  false, true},
    Target{120, 99 * kKiB,     true,  false, true},
};
// clang-format on

}  // namespace

Target target_of(int sm) {
  Target nearest = kTargets[0];
  for (const Target& target : kTargets)
    if (target.sm <= sm) nearest = target;
  nearest.sm = sm;
  return nearest;
}

}  // namespace tilewright
