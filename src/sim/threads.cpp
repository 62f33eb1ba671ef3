// threads.cpp: the primitives of src/device/threads.h.

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "sim/machine.h"

namespace tilewright::sim {
namespace {

/// Adds whatever the warp's lanes have done to `clock`.
void release_lanes(const Warp& warp, Clock& clock) {
  for (Thread& lane : std::span(warp.lanes, kLanes)) {
    clock.join(lane.clock);
    lane.tick();
  }
}

/// Orders whatever the lanes do next after `clock`, to which they have just released.
void acquire_lanes(const Warp& warp, const Clock& clock) {
  for (Thread& lane : std::span(warp.lanes, kLanes)) {
    lane.clock = clock;
    lane.clock.add(lane.now);
  }
}

void check_register_count(int registers) {
  if (registers < 24 || registers > 256 || registers % 8 != 0)
    misuse("asks for ", registers, " registers, not a multiple of 8 from 24 to 256");
}

}  // namespace

int32_t Machine::thread_index() { return running_->index; }
int32_t Machine::block_index(int axis) { return running_->block->id[axis]; }
int32_t Machine::block_count(int axis) { return static_cast<int32_t>(job_.grid[axis]); }
uint32_t Machine::shared_base() { return running_->block->shared->base(); }

bool Machine::gather(const void* operands) {
  Thread& thread = *running_;
  Warp& warp = *thread.warp;
  if (warp.gathered != 0) {
    const Call& other = warp.lanes[std::countr_zero(warp.gathered)].call;
    // Only these two may be reached from different branches. The others are `.aligned` in PTX.
    const bool may_diverge = other.primitive == Primitive::SyncWarp || other.primitive == Primitive::Shuffle;
    if (other.primitive != thread.call.primitive || (other.line != thread.call.line && !may_diverge))
      misuse("diverges from ", other.describe(other.rank), ": all lanes of a warp must make the same call");
  }
  thread.operands = operands;
  warp.gathered |= 1U << thread.lane();
  if (warp.gathered != ~0U) {
    sleep();
    return false;
  }
  warp.gathered = 0;
  return true;
}

void Machine::release(Warp& warp) {
  for (Thread& lane : std::span(warp.lanes, kLanes))
    if (&lane != running_) scheduler_.wake(lane);
}

void Machine::match_warpgroup(const std::array<uint64_t, 3>& operands) {
  const Call& call = running_->call;
  Warpgroup& warpgroup = running_->block->warpgroups[running_->index / kWarpgroupThreads];
  const size_t position = running_->warp->warpgroup_calls++ - warpgroup.finished;
  if (position == warpgroup.steps.size()) warpgroup.steps.push_back({call, operands, 0});
  Warpgroup::Step& step = warpgroup.steps[position];
  if (step.call.primitive != call.primitive || step.operands != operands)
    misuse("differs from ", step.call.describe(call.rank),
           ": all warps of a warpgroup must make the same calls, with the same operands");
  if (++step.warps == kWarpgroupThreads / kLanes) {
    warpgroup.steps.pop_front();
    ++warpgroup.finished;
  }
}

void Machine::sync_warp(Site site) {
  Thread& thread = enter(Primitive::SyncWarp, site);
  if (!gather()) return;
  Clock all;
  release_lanes(*thread.warp, all);
  acquire_lanes(*thread.warp, all);
  release(*thread.warp);
}

uint32_t Machine::shuffle(Site site, uint32_t word, int lane) {
  struct Offer {
    uint32_t word;
    int lane;
  };
  const Offer offer{word, lane & (kLanes - 1)};
  Thread& thread = enter(Primitive::Shuffle, site);
  if (gather(&offer)) {
    const std::span lanes(thread.warp->lanes, kLanes);
    for (Thread& taker : lanes)
      taker.result = lanes[taker.operands_as<Offer>().lane].operands_as<Offer>().word;
    release(*thread.warp);
  }
  return thread.result;
}

bool Machine::elect_one(Site site) {
  Thread& thread = enter(Primitive::ElectOne, site);
  if (gather()) release(*thread.warp);
  return thread.lane() == 0;
}

void Machine::sync_threads(Site site, uint32_t id, uint32_t threads) {
  enter(Primitive::SyncThreads, site);
  join_named_barrier(id, threads, true);
}

void Machine::arrive_threads(Site site, uint32_t id, uint32_t threads) {
  enter(Primitive::ArriveThreads, site);
  join_named_barrier(id, threads, false);
}

void Machine::join_named_barrier(uint32_t id, uint32_t threads, bool waits) {
  const Thread& thread = *running_;
  Warp& warp = *thread.warp;
  const std::pair operands{id, threads};
  if (!gather(&operands)) return;
  for (const Thread& lane : std::span(warp.lanes, kLanes))
    if (lane.operands_as<decltype(operands)>() != operands)
      misuse("has another id or count than lane ", lane.lane(), " of its warp");
  if (id >= thread.block->named_barriers.size()) misuse("names barrier ", id, ", and there are 16");
  if (threads == 0 || threads % kLanes != 0)
    misuse("counts ", threads, " threads, which are not whole warps");

  NamedBarrier& barrier = thread.block->named_barriers[id];
  if (barrier.warps.empty()) barrier.threads = threads, barrier.first = thread.call;
  if (barrier.threads != threads)
    misuse("counts ", threads, " threads on barrier ", id, ", but ", barrier.first.describe(thread.call.rank),
           " counts ", barrier.threads);
  if (std::ranges::count(barrier.warps, &warp) != 0)
    misuse("comes to barrier ", id, " again, before the other warps have come once");
  barrier.warps.push_back(&warp);
  release_lanes(warp, barrier.released);
  if (waits)
    barrier.waiting.push_back(&warp);
  else
    release(warp);
  if (barrier.warps.size() * kLanes < threads) {
    if (waits) sleep();
    return;
  }
  for (Warp* waiter : barrier.waiting) {
    acquire_lanes(*waiter, barrier.released);
    release(*waiter);
  }
  barrier.warps.clear();
  barrier.waiting.clear();
  barrier.released.clear();
}

void Machine::sync_cluster(Site site) {
  Thread& thread = enter(Primitive::SyncCluster, site);
  thread.block->cluster->synchronizing.push_back(&thread);
  finish_sync_cluster(*thread.block->cluster);
  sleep();
}

void Machine::release_to_cluster() {
  running_->block->cluster->released.join(running_->clock);
  running_->tick();
}

void Machine::finish_sync_cluster(Cluster& cluster) {
  // Threads that have exited count as having arrived.
  if (cluster.synchronizing.empty() || std::ssize(cluster.synchronizing) < cluster.running) return;
  for (Block& block : cluster.blocks) {
    for (auto& [offset, barrier] : block.barriers) barrier.published = barrier.fenced;
    std::erase_if(block.visitors, [&](const auto& visit) {
      return block.running > 0 && visit.second.call.primitive == Primitive::BarrierArriveInBlock;
    });
  }
  for (Thread* thread : cluster.synchronizing) {
    thread->clock.join(cluster.released);
    scheduler_.wake(*thread);
  }
  cluster.released.clear();
  cluster.synchronizing.clear();
}

void Machine::shrink_registers(Site site, int registers) {
  Thread& thread = enter(Primitive::ShrinkRegisters, site);
  if (!gather()) return;
  check_register_count(registers);
  match_warpgroup({static_cast<uint64_t>(registers)});
  Warp& warp = *thread.warp;
  if (registers > warp.registers)
    misuse("asks for ", registers, " registers, more than its ", warp.registers);
  thread.block->spare_registers += std::exchange(warp.registers, registers) - registers;
  for (Thread* waiter : std::exchange(thread.block->waiting_for_registers, {})) scheduler_.wake(*waiter);
  release(warp);
}

void Machine::grow_registers(Site site, int registers) {
  Thread& thread = enter(Primitive::GrowRegisters, site);
  if (!gather()) return;
  check_register_count(registers);
  match_warpgroup({static_cast<uint64_t>(registers)});
  Warp& warp = *thread.warp;
  if (registers < warp.registers)
    misuse("asks for ", registers, " registers, fewer than its ", warp.registers);
  while (thread.block->spare_registers < registers - warp.registers) {
    thread.block->waiting_for_registers.push_back(&thread);
    sleep();
  }
  thread.block->spare_registers -= registers - std::exchange(warp.registers, registers);
  release(warp);
}

uint32_t Machine::draw_ticket(Site site, uint32_t counter, uint32_t last) {
  enter(Primitive::DrawTicket, site);
  if (counter != 0) misuse("uses counter ", counter, ", which the launch was not given");
  yield();
  const uint32_t ticket = next_ticket_;
  next_ticket_ = ticket >= last ? 0 : ticket + 1;
  return ticket;
}

void Machine::fail_assert(Site site, const char* message) {
  enter(Primitive::Assert, site);
  misuse("failed: ", message);
}

void Machine::fail_division(Site site, const char* what) {
  enter(Primitive::Division, site);
  misuse(what, ", which is undefined. Put it under an `if`: tl.where computes both of its sides");
}

}  // namespace tilewright::sim
