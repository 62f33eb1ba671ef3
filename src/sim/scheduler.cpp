#include "sim/scheduler.h"

#include <utility>

namespace tilewright::sim {

namespace {
constexpr uint64_t kTurnsToAStall = 16;
}

Warp& Scheduler::take_warp() {
  std::swap(ready_[random_() % ready_.size()], ready_.back());
  Warp& warp = *ready_.back();
  ready_.pop_back();
  return warp;
}

void Scheduler::wake(Thread& thread) {
  Warp& warp = *thread.warp;
  if (warp.ready == 0) ready_.push_back(&warp);
  warp.ready |= 1U << thread.lane();
}

const std::vector<Thread*>& Scheduler::take_threads() {
  taken_.clear();
  if (ready_.empty()) return taken_;
  ++turn_;
  // A fair draw alone would never let one warp fall a whole iteration behind the others.
  if (ready_.size() > 1 && random_() % kTurnsToAStall == 0)
    complete_later([this, stalled = &take_warp()] { ready_.push_back(stalled); });
  Warp& warp = take_warp();
  const uint32_t ready = std::exchange(warp.ready, 0);
  const uint32_t shuffle = random_() % kLanes;
  for (uint32_t i = 0; i < kLanes; ++i)
    if ((ready >> (i ^ shuffle) & 1) != 0) taken_.push_back(&warp.lanes[i ^ shuffle]);
  return taken_;
}

void Scheduler::complete_later(std::function<void()> complete) {
  // Every order of magnitude is as likely, from at once to many trips around a pipelined loop.
  const uint64_t longest = uint64_t{1} << random_() % 12;
  operations_.emplace(turn_ + random_() % longest, std::move(complete));
}

void Scheduler::complete_operations() {
  while (!operations_.empty() && (operations_.begin()->first <= turn_ || ready_.empty())) {
    const auto operation = operations_.extract(operations_.begin());
    turn_ = std::max(turn_, operation.key());
    operation.mapped()();
  }
}

}  // namespace tilewright::sim
