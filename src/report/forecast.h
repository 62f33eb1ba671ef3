// forecast.h: how long one launch takes, how long it must take, and what holds it up.
//
// The scheduler prices a plan for launches in general. This gives the same model what only one launch shows:
// the lengths of its loops, the sectors that its accesses touch, and the sizes of its tensors.
#pragma once

#include "price/price.h"
#include "report/census.h"

namespace tilewright {

/// The variant that a launch selects, scheduled.
struct PlannedLaunch {
  Kernel tiled;   ///< What the scheduler was given.
  Launch launch;  ///< The grid and arguments of `tiled`.
  Kernel lowered;
  Schedule schedule;
  SharedMemory memory;
  KernelWork work;
  Target target;
};

/// What a kernel's IR and its arguments' bits do not say of a launch.
struct LaunchData {
  /// By parameter, the bytes from a tensor's first element to its last. 0 if that is unknown.
  std::vector<double> spans;
  ReadInteger read;
};

struct Forecast {
  double microseconds = 0;
  /// What its distinct bytes and its dots would take at the card's best rates.
  double roofline_microseconds = 0;
  /// The resource of which more would help most: "memory", "l2", "tensor", "arithmetic", "shared", "latency",
  /// "atomics", "launch", or "programs" if most SMs have none.
  std::string bound;
  double programs = 0;
  int sms = kPricedSms;
  bool is_guess = false;  ///< A loop's length follows from data that the host cannot see.
};

/// That of a kernel that does nothing.
double launch_microseconds();

double programs_in(const Launch& launch);

/// `census` is of `planned.tiled`. The number of programs is apart from it, so that advice can try others.
Forecast forecast(const PlannedLaunch& planned, const Census& census, double programs,
                  const LaunchData& data);

}  // namespace tilewright
