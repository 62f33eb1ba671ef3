// barriers.cpp: mbarriers and proxy fences, from src/device/copies.h.

#include <cstring>

#include "sim/machine.h"

namespace tilewright::sim {
namespace {

constexpr uint32_t kBarrierBytes = 8;
constexpr uint32_t kLargestCount = (1 << 20) - 1;

}  // namespace

Block& Machine::find_block(uint32_t rank) {
  std::vector<Block>& blocks = running_->block->cluster->blocks;
  if (rank >= blocks.size()) misuse("names block ", rank, " of a cluster of ", blocks.size());
  if (blocks[rank].running == 0)
    misuse("touches the shared memory of ", blocks[rank].name(), " after it has exited");
  return blocks[rank];
}

Barrier& Machine::find_barrier(Block& block, uint32_t address) {
  const uint32_t offset = running_->block->shared->offset_of(address, kBarrierBytes, kBarrierBytes);
  const auto found = block.barriers.find(offset);
  if (found == block.barriers.end())
    misuse("uses the mbarrier at offset ", offset, " of ", block.name(), " before any barrier_init");
  Barrier& barrier = found->second;
  if (!barrier.is_valid())
    misuse("uses the mbarrier at offset ", offset, " after ",
           barrier.init.call.describe(running_->call.rank));
  const bool is_local = &block == running_->block;
  if (!barrier.published && !(is_local && running_->clock.is_after(barrier.init.stamp)))
    misuse("races with ", barrier.init.call.describe(running_->call.rank), ". Between them it needs ",
           is_local ? "sync_threads" : "fence_barrier_init and sync_cluster");
  return barrier;
}

void Machine::arrive(Barrier& barrier) {
  if (barrier.pending == 0)
    misuse("is one arrival too many: phase ", barrier.phase, " has all of its ", barrier.arrivals,
           " and only waits for bytes");
  --barrier.pending;
  complete_phase_if_due(barrier);
}

void Machine::complete_phase_if_due(Barrier& barrier) {
  if (barrier.pending != 0 || barrier.pending_bytes != 0) return;
  ++barrier.phase;
  barrier.pending = barrier.arrivals;
  barrier.arrived.add(barrier.loads);
  ++barrier.loads.time;
  barrier.completed = barrier.arrived;
  for (Thread* waiter : barrier.waiters) scheduler_.wake(*waiter);
  barrier.waiters.clear();
}

void Machine::barrier_init(Site site, uint32_t address, uint32_t arrivals) {
  const Thread& thread = enter(Primitive::BarrierInit, site);
  if (arrivals < 1 || arrivals > kLargestCount)
    misuse("counts ", arrivals, " arrivals, not 1 to ", kLargestCount);
  Block& block = *thread.block;
  const uint32_t offset = block.shared->offset_of(address, kBarrierBytes, kBarrierBytes);
  Barrier& barrier = block.barriers[offset];
  if (barrier.is_valid())
    misuse("repeats ", barrier.init.call.describe(block.rank), " of the mbarrier at offset ", offset);
  block.shared->write(offset, kBarrierBytes, thread.access(), thread.clock);
  barrier.init = thread.access();
  barrier.arrivals = barrier.pending = static_cast<int>(arrivals);
  block.cluster->with_actor(barrier.loads);
}

void Machine::barrier_invalidate(Site site, uint32_t address) {
  const Thread& thread = enter(Primitive::BarrierInvalidate, site);
  Barrier& barrier = find_barrier(*thread.block, address);
  for (const auto& [actor, commit] : barrier.commits)
    if (!thread.clock.is_after(commit.stamp) && !job_.waivers.late_commits)
      misuse("races with the arrival of ", commit.call.describe(thread.call.rank));
  if (barrier.pending_bytes != 0) misuse("comes while the mbarrier still counts bytes");
  SharedMemory& shared = *thread.block->shared;
  shared.write(address - shared.base(), kBarrierBytes, thread.access(), thread.clock);
  for (Thread* waiter : barrier.waiters) scheduler_.wake(*waiter);
  barrier = {.init = thread.access(), .life = barrier.life + 1};
}

void Machine::fence_barrier_init() {
  for (auto& [offset, barrier] : running_->block->barriers)
    if (barrier.init.call.thread == running_->index) barrier.fenced = true;
}

void Machine::barrier_arrive(Site site, uint32_t address, uint32_t expected_bytes) {
  arrive_in(*enter(Primitive::BarrierArrive, site).block, address, expected_bytes);
}

void Machine::arrive_in(Block& block, uint32_t address, uint32_t expected_bytes) {
  Thread& thread = *running_;
  Barrier& barrier = find_barrier(block, address);
  if (&block != thread.block) block.visitors[thread.now.actor] = thread.access();
  if (expected_bytes > kLargestCount) misuse("expects ", expected_bytes, " bytes, more than ", kLargestCount);
  barrier.pending_bytes += expected_bytes;
  barrier.arrived.join(thread.clock);
  thread.tick();
  arrive(barrier);
}

void Machine::barrier_arrive_in_block(Site site, uint32_t address, uint32_t rank) {
  enter(Primitive::BarrierArriveInBlock, site);
  arrive_in(find_block(rank), address, 0);
}

void Machine::barrier_arrive_anywhere(Site site, uint32_t address, uint32_t expected_bytes) {
  const uint32_t own = SharedMemory::in_block(address, running_->block->rank);
  enter(own == address ? Primitive::BarrierArrive : Primitive::BarrierArriveInBlock, site);
  arrive_in(find_block(SharedMemory::rank_at(address)), own, expected_bytes);
}

void Machine::store_async(Site site, uint32_t address, uint32_t word, uint32_t barrier_address) {
  const Thread& thread = enter(Primitive::SendWord, site);
  Block& block = find_block(SharedMemory::rank_at(barrier_address));
  Barrier& barrier = find_barrier(block, SharedMemory::in_block(barrier_address, thread.block->rank));
  const Access access{thread.call, barrier.loads};
  block.shared->store(block.shared->offset_of(address, sizeof word, sizeof word), &word, sizeof word, access,
                      thread.clock);
  block.visitors[barrier.loads.actor] = access;
  barrier.pending_bytes -= sizeof word;
  complete_phase_if_due(barrier);
}

void Machine::send_word(Site site, uint32_t address, uint32_t word, uint32_t barrier, uint32_t rank) {
  const Thread& thread = enter(Primitive::SendWord, site);
  const uint32_t offset = thread.block->shared->offset_of(address, sizeof word, sizeof word);
  std::memcpy(find_block(rank).shared->write(offset, sizeof word, thread.access(), thread.clock), &word,
              sizeof word);
  barrier_arrive_in_block(site, barrier, rank);
}

void Machine::barrier_wait(Site site, uint32_t address, uint32_t parity) {
  Thread& thread = enter(Primitive::BarrierWait, site);
  if (parity > 1) misuse("waits for parity ", parity, ", not 0 or 1");
  Barrier& barrier = find_barrier(*thread.block, address);
  thread.awaited_barrier = address - thread.block->shared->base();
  // It looks again on waking. As on the card, a thread that sleeps through two phases has missed its own.
  for (const int life = barrier.life; barrier.phase % 2 == parity;) {
    barrier.waiters.push_back(&thread);
    sleep();
    if (barrier.life != life) misuse("is still waiting when its mbarrier is invalidated");
  }
  thread.clock.join(barrier.completed);
}

void Machine::fence_for_async() {
  running_->clock.fence();
  running_->tick();
}

}  // namespace tilewright::sim
