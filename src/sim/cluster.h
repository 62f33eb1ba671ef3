// cluster.h: the state of the threads, warps and blocks that are on the simulated GPU.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sim/call.h"
#include "sim/clock.h"
#include "sim/fiber.h"
#include "sim/kernel/hardware.h"
#include "sim/shared_memory.h"
#include "sim/tensor_memory.h"

namespace tilewright::ptx {
class Interpreter;
}

namespace tilewright::sim {

inline constexpr int kLanes = 32;
inline constexpr int kWarpgroupThreads = 128;

struct Block;
struct Cluster;
struct Thread;
struct Warp;

/// An mbarrier.
struct Barrier {
  Access init;             ///< Or its invalidation.
  int life = 0;            ///< How often it has been invalidated.
  bool fenced = false;     ///< By fence_barrier_init.
  bool published = false;  ///< To the other blocks, by a sync_cluster after that fence.
  int arrivals = 0;        ///< That each phase needs.
  int pending = 0;         ///< That this phase still needs.
  int64_t pending_bytes = 0;
  uint32_t phase = 0;
  Stamp loads{-1, 1};  ///< For the bulk loads that land in this phase.
  Clock arrived;       ///< What all arrivals so far released.
  Clock completed;     ///< `arrived`, as of the end of the last phase.
  std::vector<Thread*> waiters;
  std::map<int32_t, Access> commits;  ///< By actor, the last tensor_commit.

  bool is_valid() const { return init.call.primitive == Primitive::BarrierInit; }
};

struct NamedBarrier {
  uint32_t threads = 0;
  Call first;                  ///< Of those that have arrived.
  std::vector<Warp*> warps;    ///< Those that have arrived.
  std::vector<Warp*> waiting;  ///< Those among them that did not go on.
  Clock released;
};

/// A cp.async that has not landed.
struct Copy {
  char* to;
  const void* from;
  int live;  ///< The bytes after these are zero.
  int bytes;
  int32_t time;
};

/// A bulk store that has read shared memory, and may have yet to write global memory.
struct BulkStore {
  struct Piece {
    uint64_t address;
    std::array<char, 16> bytes;
  };

  Call call;
  int32_t group = 0;
  std::vector<Piece> pieces;
};

struct Thread {
  Block* block = nullptr;
  Warp* warp = nullptr;
  Fiber* fiber = nullptr;
  int index = 0;
  bool exited = false;
  Call call;  ///< The latest, in which it may be waiting.

  Clock clock;
  Stamp now;
  Clock tensor_clock;         ///< What its accesses to tensor memory are ordered after.
  Stamp tensor_group{-1, 1};  ///< For its products and copies there.

  /// Its part in a call that the whole warp makes.
  const void* operands = nullptr;
  uint32_t result = 0;
  uint32_t awaited_barrier = 0;  ///< The offset, during a barrier_wait.

  Stamp copy_group{-1, 1};  ///< These two stamp the next operation. They get an actor on first use.
  Stamp store_group{-1, 1};
  std::vector<Copy> copies;
  std::vector<Stamp> committed_copies;                          ///< The groups that it has not waited for.
  std::vector<std::shared_ptr<BulkStore>> stores;               ///< Those not known to have been written.
  int32_t stores_read = 0;                                      ///< The last group known to have been read.
  bool has_released_maps = false;                               ///< Since its last store to global memory.
  std::map<const tw::TensorMap*, tw::TensorMap> acquired_maps;  ///< Each as it was then.
  std::map<uint64_t, int32_t> maps_in_use;                      ///< By address, the last group to read each.
  std::shared_ptr<ptx::Interpreter> interpreter;                ///< Of its PTX, or its latest inline piece.

  int lane() const { return index % kLanes; }
  template <class T>
  const T& operands_as() const {
    return *static_cast<const T*>(operands);
  }
  /// For an access that the thread makes itself, in its current call.
  Access access() const { return {call, now}; }
  /// Follows each release of its clock, so that what it does next is not released too.
  void tick() {
    ++now.time;
    clock.add(now);
  }
};

/// The registers that a warp's wgmmas accumulate into.
struct Accumulator {
  Call call;          ///< The last wgmma.
  int32_t group = 0;  ///< The group of that wgmma.
  int n = 0;
  std::array<float*, kLanes> registers;  ///< Of each lane.
  std::vector<float> values;             ///< 16 rows of n.
};

struct Warp {
  Thread* lanes = nullptr;
  uint32_t ready = 0;     ///< A bit for each lane that can run.
  uint32_t gathered = 0;  ///< A bit for each lane that waits for the others in a warp-wide call.
  int registers = 0;

  size_t warpgroup_calls = 0;  ///< How many it has made.
  bool wgmma_fenced = false;
  Stamp wgmma_group{-1, 1};
  std::vector<Accumulator> in_flight;
  std::vector<Accumulator> unfenced;  ///< What waits have delivered since the last wgmma_fence.

  std::array<Stamp, 2> tensor_groups{
      {{-1, 1}, {-1, 1}}};  ///< For its loads from tensor memory, and its stores.
};

/// The calls that some warps of a warpgroup have made, and the others must make too.
struct Warpgroup {
  struct Step {
    Call call;
    std::array<uint64_t, 3> operands;
    int warps;
  };

  std::deque<Step> steps;
  size_t finished = 0;  ///< The steps before those.
};

struct Block {
  Cluster* cluster = nullptr;
  std::array<int32_t, 3> id{};
  int rank = 0;
  int running = 0;  ///< Threads that have not exited.
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  std::vector<Warpgroup> warpgroups;

  SharedMemory* shared = nullptr;
  TensorMemory tensor;
  std::map<uint32_t, Barrier> barriers;  ///< By offset.
  std::array<NamedBarrier, 16> named_barriers;
  /// By actor, the last access from outside its threads. The block must not exit before any of them.
  std::map<int32_t, Access> visitors;

  int spare_registers = 0;  ///< For one thread of one warp.
  std::vector<Thread*> waiting_for_registers;

  std::string name() const { return cat("block (", id[0], ", ", id[1], ", ", id[2], ")"); }
};

/// Blocks that start together and share one set of actors. Without TW_CLUSTER, it is one block.
struct Cluster {
  std::vector<Block> blocks;
  int running = 0;                     ///< Threads that have not exited.
  int operations = 0;                  ///< Asynchronous ones that have not completed.
  std::vector<Thread*> synchronizing;  ///< The threads in sync_cluster.
  Clock released;                      ///< To those, if the barrier is one that orders memory.
  int32_t actors = 0;
  bool was_refused = false;  ///< By try_cancel.

  /// Gives `stamp` an actor of its own, if it has none.
  Stamp with_actor(Stamp& stamp) {
    if (stamp.actor < 0) stamp.actor = actors++;
    return stamp;
  }
};

}  // namespace tilewright::sim
