// scheduler.h: decides, from the seed, which thread runs next and when asynchronous operations complete.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <vector>

#include "sim/cluster.h"

namespace tilewright::sim {

class Scheduler {
 public:
  explicit Scheduler(uint64_t seed) : random_(seed) {}

  bool flip_coin() { return (random_() & 1) != 0; }

  void wake(Thread& thread);
  /// Gives the lanes of one warp that can run, in the order in which to run them, and forgets them.
  /// Gives none if no thread can run.
  const std::vector<Thread*>& take_threads();

  /// Has `complete` called after a random delay.
  void complete_later(std::function<void()> complete);
  /// Completes the operations that are due, and more until a thread can run or none is left.
  void complete_operations();

 private:
  Warp& take_warp();

  std::mt19937_64 random_;
  uint64_t turn_ = 0;
  std::vector<Warp*> ready_;
  std::vector<Thread*> taken_;
  std::multimap<uint64_t, std::function<void()>> operations_;  ///< By the turn at which they are due.
};

}  // namespace tilewright::sim
