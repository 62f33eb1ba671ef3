#include "sim/deadlock.h"

#include <algorithm>
#include <bit>

namespace tilewright::sim {
namespace {

constexpr int kMostLines = 24;

std::string describe_barrier(const Thread& thread) {
  const Barrier& barrier = thread.block->barriers.at(thread.awaited_barrier);
  return cat("phase ", barrier.phase, " of the mbarrier at offset ", thread.awaited_barrier, " has ",
             barrier.arrivals - barrier.pending, " of ", barrier.arrivals, " arrivals",
             barrier.pending_bytes > 0 ? cat(" and expects ", barrier.pending_bytes, " more bytes")
             : barrier.pending_bytes < 0
                 ? cat(" and ", -barrier.pending_bytes, " bytes that it does not expect")
                 : "");
}

std::string describe_named_barrier(const Thread& thread) {
  const auto& barriers = thread.block->named_barriers;
  for (size_t id = 0; id < barriers.size(); ++id)
    if (std::ranges::count(barriers[id].waiting, thread.warp) != 0)
      return cat("barrier ", id, " has ", barriers[id].warps.size() * kLanes, " of ", barriers[id].threads,
                 " threads");
  return "running";
}

std::string describe_cause(const Thread& thread) {
  const uint32_t gathered = thread.warp->gathered;
  if ((thread.warp->ready >> thread.lane() & 1) != 0) return "running";
  if ((gathered >> thread.lane() & 1) != 0)
    return cat("only ", std::popcount(gathered), " of the warp's 32 lanes are there");
  const Cluster& cluster = *thread.block->cluster;
  switch (thread.call.primitive) {
    case Primitive::BarrierWait: return describe_barrier(thread);
    case Primitive::SyncThreads: return describe_named_barrier(thread);
    case Primitive::SyncCluster:
      return cat(cluster.synchronizing.size(), " of ", cluster.running, " threads are there");
    case Primitive::GrowRegisters: return "other warps have not given up enough registers";
    default: return "running";
  }
}

std::string describe(const Thread& thread) {
  if (thread.exited) return "exited";
  return cat(name_of(thread.call.primitive), " at ", thread.call.place(), ": ", describe_cause(thread));
}

}  // namespace

std::string describe_deadlock(const std::string& kind, const std::vector<const Block*>& blocks,
                              int64_t unstarted_blocks) {
  std::string place;
  std::string text;
  int lines = 0;
  for (const Block* block : blocks) {
    for (auto first = block->threads.begin(); first != block->threads.end();) {
      const std::string state = describe(*first);
      const auto end = std::find_if(first, block->threads.end(),
                                    [&](const Thread& thread) { return describe(thread) != state; });
      const int last = std::prev(end)->index;
      if (place.empty() && !first->exited) place = first->call.place();
      if (++lines <= kMostLines)
        text +=
            cat("\n  ", block->name(),
                last == first->index ? ", thread " : cat(", threads ", first->index, "-"), last, ": ", state);
      first = end;
    }
  }
  if (lines > kMostLines) text += cat("\n  and ", lines - kMostLines, " more lines");
  if (unstarted_blocks > 0) text += cat("\n  ", unstarted_blocks, " more blocks wait for room on an SM");
  return cat(place, ": ", kind, text);
}

}  // namespace tilewright::sim
