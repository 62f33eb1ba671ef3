#include "sim/machine.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "sim/deadlock.h"
#include "sim/ptx_kernel.h"

namespace tilewright::sim {
namespace {

constexpr int kCallsPerTurn = 2000;
constexpr uint32_t kTripsPerPause = 4096;
constexpr auto kPollInterval = std::chrono::milliseconds(100);

// Threads that have polled global memory this often and for this long, with no change in sight, spin forever.
constexpr int64_t kMostIdlePolls = 1000;
constexpr int64_t kMostIdleTurns = 5'000'000;

KernelFault fault_in(const Call& call, const Block& block, const std::string& what) {
  return KernelFault(cat(call.place(), ": ", name_of(call.primitive), " by thread ", call.thread, " of ",
                         block.name(), " ", what));
}

void check_thread_exit(const Thread& thread) {
  if (!thread.stores.empty() && thread.stores.back()->group > thread.stores_read)
    throw fault_in(thread.stores.back()->call, *thread.block,
                   "may still be reading shared memory when the thread exits. It needs bulk_commit and "
                   "bulk_wait_read<0>");
  if (!thread.warp->in_flight.empty())
    throw fault_in(thread.warp->in_flight.front().call, *thread.block,
                   "is still in flight when the thread exits. It needs wgmma_commit and wgmma_wait");
}

void check_block_exit(const Block& block) {
  if (const std::optional<Call> leak = block.tensor.leak())
    throw fault_in(*leak, block, "has no tensor_free before the block exits");
  for (const Warpgroup& warpgroup : block.warpgroups)
    if (!warpgroup.steps.empty())
      throw fault_in(warpgroup.steps.front().call, block, "is not made by all four warps of the warpgroup");
  for (const auto& [actor, visit] : block.visitors) {
    const auto has_waited = [stamp = visit.stamp](const Thread& thread) {
      return thread.clock.is_after(stamp);
    };
    if (std::ranges::none_of(block.threads, has_waited))
      throw fault_in(visit.call, block.cluster->blocks[visit.call.rank],
                     cat("may touch the shared memory of ", block.name(),
                         " after it has exited: no thread there waits for it"));
  }
}

}  // namespace

Machine::Machine(Job job, GlobalMemory global, uint64_t seed)
    : job_(std::move(job)), global_(std::move(global)), scheduler_(seed), seats_(job_.resident_clusters) {}

void Machine::run() {
  for (uint64_t round = 0; refill_seats(); ++round) {
    scheduler_.complete_operations();
    const std::vector<Thread*>& threads = scheduler_.take_threads();
    if (threads.empty() && !has_free_seat_) report_deadlock("deadlock");
    for (Thread* thread : threads) take_turn(*thread);

    idle_turns_ = idle_polls_ == 0 ? 0 : idle_turns_ + std::ssize(threads);
    if (idle_polls_ > kMostIdlePolls && idle_turns_ > kMostIdleTurns)
      report_deadlock("deadlock, spinning on global memory that nothing changes");
    if (round % 64 == 0) poll_if_due();
  }
  if (next_ticket_ != 0)
    throw KernelFault(
        cat("the launch leaves its counter of programs at ", next_ticket_, ", so the next would skip some"));
}

void Machine::take_turn(Thread& thread) {
  running_ = &thread;
  calls_left_ = kCallsPerTurn;
  for (thread.fiber->resume(); std::exchange(is_paused_, false); thread.fiber->resume()) poll_if_due();
  if (fault_) std::rethrow_exception(fault_);
}

void Machine::poll_if_due() {
  if (!job_.poll || std::chrono::steady_clock::now() - last_poll_ < kPollInterval) return;
  job_.poll();
  last_poll_ = std::chrono::steady_clock::now();
}

void Machine::next_trip() {
  if (++trips_ % kTripsPerPause != 0) return;
  is_paused_ = true;
  sleep();
}

bool Machine::refill_seats() {
  if (!std::exchange(has_free_seat_, false)) return true;
  const int64_t clusters = job_.grid[0] * job_.grid[1] * job_.grid[2] / job_.entry->cluster;
  for (Seat& seat : seats_) {
    if (seat.cluster && seat.cluster->running == 0 && seat.cluster->operations == 0) seat.cluster.reset();
    if (!seat.cluster && started_clusters_ < clusters) start_cluster(seat, started_clusters_++);
  }
  return std::ranges::any_of(seats_, [](const Seat& seat) { return seat.cluster != nullptr; });
}

void Machine::try_cancel(Site site, uint32_t answer, uint32_t barrier_address) {
  const Thread& thread = enter(Primitive::TryCancel, site);
  Block& block = *thread.block;
  if (block.cluster->was_refused) misuse("asks again after a refusal");
  if (job_.grid[1] * job_.grid[2] > 1)
    throw Unsupported({site.file, site.line}, "the simulator cancels clusters only in a grid of one axis");
  const int64_t first = started_clusters_ * job_.entry->cluster;
  block.cluster->was_refused =
      first >= job_.grid[0] || (job_.may_refuse && scheduler_.flip_coin() && scheduler_.flip_coin());
  std::array<uint64_t, 2> halves{};
  if (!block.cluster->was_refused) halves = {static_cast<uint64_t>(first), 1}, ++started_clusters_;

  // It lands as a bulk load does.
  Barrier& barrier = find_barrier(block, barrier_address);
  const uint32_t offset = block.shared->offset_of(answer, sizeof halves, sizeof halves);
  block.shared->write(offset, sizeof halves, {thread.call, {barrier.loads.actor, Stamp::kNever}},
                      thread.clock);
  block.visitors[barrier.loads.actor] = {thread.call, barrier.loads};
  complete_later([this, &block, &barrier, offset, halves] {
    std::memcpy(block.shared->land(offset, barrier.loads), halves.data(), sizeof halves);
    barrier.pending_bytes -= sizeof halves;
    complete_phase_if_due(barrier);
  });
}

void Machine::start_cluster(Seat& seat, int64_t index) {
  const int blocks = job_.entry->cluster;
  if (seat.fibers.empty()) {
    seat.fibers = std::vector<Fiber>(static_cast<size_t>(blocks) * job_.threads);
    seat.memories.resize(blocks);
  }
  seat.cluster = std::make_unique<Cluster>();
  seat.cluster->blocks.resize(blocks);
  seat.cluster->running = blocks * job_.threads;
  for (int rank = 0; rank < blocks; ++rank) start_block(seat, index * blocks + rank, rank);
}

void Machine::start_block(Seat& seat, int64_t index, int rank) {
  Block& block = seat.cluster->blocks[rank];
  block.cluster = seat.cluster.get();
  block.rank = rank;
  for (int axis = 0; axis < 3; ++axis) {
    block.id[axis] = static_cast<int32_t>(index % job_.grid[axis]);
    index /= job_.grid[axis];
  }
  block.shared = &seat.memories[rank];
  block.shared->reset(job_.shared_bytes, rank, job_.waivers);
  block.running = job_.threads;
  block.threads.resize(job_.threads);
  block.warps.resize(job_.threads / kLanes);
  block.warpgroups.resize((job_.threads + kWarpgroupThreads - 1) / kWarpgroupThreads);

  for (int i = 0; i < job_.threads; ++i) {
    Thread& thread = block.threads[i];
    thread.block = &block;
    thread.index = i;
    thread.warp = &block.warps[i / kLanes];
    if (thread.lane() == 0) *thread.warp = {.lanes = &thread, .registers = job_.registers};
    thread.call.thread = i;
    thread.call.rank = rank;
    block.cluster->with_actor(thread.now);
    thread.tick();
    thread.fiber = &seat.fibers[rank * job_.threads + i];
    thread.fiber->start([](void* machine) { static_cast<Machine*>(machine)->run_thread(); }, this);
    scheduler_.wake(thread);
  }
}

void Machine::run_thread() noexcept {
  Thread& thread = *running_;
  try {
    if (job_.ptx != nullptr)
      job_.ptx->run(*this, job_, thread);
    else
      job_.entry->call(this, job_.arguments.data());
    exit_thread(thread);
  } catch (const Misuse& misuse) {
    fault_ = std::make_exception_ptr(fault_in(thread.call, *thread.block, misuse.what()));
  } catch (...) {
    fault_ = std::current_exception();
  }
}

void Machine::exit_thread(Thread& thread) {
  check_thread_exit(thread);
  thread.exited = true;
  idle_polls_ = 0;
  Cluster& cluster = *thread.block->cluster;
  if (--cluster.running == 0) has_free_seat_ = true;
  finish_sync_cluster(cluster);
  if (--thread.block->running == 0) check_block_exit(*thread.block);
}

void Machine::yield() {
  scheduler_.wake(*running_);
  sleep();
}

void Machine::complete_later(std::function<void()> complete) {
  Block& block = *running_->block;
  ++block.cluster->operations;
  scheduler_.complete_later([this, &block, call = running_->call, complete = std::move(complete)] {
    try {
      complete();
    } catch (const Misuse& misuse) {
      throw fault_in(call, block, misuse.what());
    }
    if (--block.cluster->operations == 0 && block.cluster->running == 0) has_free_seat_ = true;
  });
}

void Machine::report_deadlock(const char* kind) const {
  std::vector<const Block*> blocks;
  for (const Seat& seat : seats_)
    if (seat.cluster)
      for (const Block& block : seat.cluster->blocks) blocks.push_back(&block);
  const int64_t unstarted =
      job_.grid[0] * job_.grid[1] * job_.grid[2] - started_clusters_ * job_.entry->cluster;
  throw KernelFault(describe_deadlock(kind, blocks, unstarted));
}

}  // namespace tilewright::sim
