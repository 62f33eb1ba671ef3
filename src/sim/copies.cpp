// copies.cpp: cp.async and TMA, from src/device/copies.h.
//
// A copy is checked against other accesses to shared memory when it is issued, with a stamp that only its
// wait can pass on. It touches global memory at a random later moment.

#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/machine.h"
#include "sim/tensor_map.h"

namespace tilewright::sim {
namespace {

constexpr uint32_t kChunkBytes = SharedMemory::kGranule;
constexpr uint32_t kBoxAlignment = 128;

void land(const Copy& copy) {
  if (copy.live > 0) std::memcpy(copy.to, copy.from, copy.live);
  std::memset(copy.to + copy.live, 0, copy.bytes - copy.live);
}

void land_copies(Thread& thread, int32_t until) {
  const auto end = std::ranges::find_if(thread.copies, [&](const Copy& copy) { return copy.time > until; });
  std::for_each(thread.copies.begin(), end, land);
  thread.copies.erase(thread.copies.begin(), end);
}

/// Gives the stamp of all the thread's cp.asyncs so far, and none of its later ones.
Stamp close_copy_group(Thread& thread) {
  const Stamp group = thread.block->cluster->with_actor(thread.copy_group);
  ++thread.copy_group.time;
  return group;
}

void* host_pointer(uint64_t address) { return reinterpret_cast<void*>(address); }

void land_box(SharedMemory& shared, const std::vector<Chunk>& chunks, Stamp stamp) {
  for (const Chunk& chunk : chunks) {
    char* to = shared.land(chunk.offset, stamp);
    std::memset(to, 0, kChunkBytes);
    if (chunk.inside != 0) std::memcpy(to, host_pointer(chunk.address), chunk.inside);
  }
}

std::vector<Chunk> place_box(const GlobalMemory& global, const SharedMemory& shared, uint32_t address,
                             const TensorMapFields& map, const int32_t* at) {
  std::vector<Chunk> chunks =
      chunks_of_box(map, at, shared.offset_of(address, box_bytes(map), kBoxAlignment));
  // A swizzle can carry the chunks of a partial line past the end of the box.
  shared.offset_of(shared.base() + std::ranges::max(chunks, {}, &Chunk::offset).offset, kChunkBytes,
                   kChunkBytes);
  // One fault on a card suggests that a box with no element still needs the map's own address mapped.
  if (std::ranges::max(chunks, {}, &Chunk::inside).inside == 0) global.check(map.address, 1, 1, false);
  return chunks;
}

}  // namespace

// ---- cp.async ----

void Machine::copy_async(Site site, uint32_t to, const void* from, int bytes, int live) {
  Thread& thread = enter(Primitive::CopyAsync, site);
  if (live > 0) global_.check(reinterpret_cast<uint64_t>(from), live, bytes, false);
  idle_polls_ = 0;
  SharedMemory& shared = *thread.block->shared;
  const Access access{thread.call, thread.block->cluster->with_actor(thread.copy_group)};
  const Copy copy{shared.write(shared.offset_of(to, bytes, bytes), bytes, access, thread.clock), from, live,
                  bytes, access.stamp.time};
  if (scheduler_.flip_coin())
    land(copy);
  else
    thread.copies.push_back(copy);
}

void Machine::commit_copies() { running_->committed_copies.push_back(close_copy_group(*running_)); }

void Machine::wait_for_copy_groups(int pending) {
  std::vector<Stamp>& groups = running_->committed_copies;
  if (std::ssize(groups) <= pending) return;
  const Stamp last = groups[groups.size() - 1 - pending];
  groups.erase(groups.begin(), groups.end() - pending);
  land_copies(*running_, last.time);
  running_->clock.add(last);
}

void Machine::barrier_arrive_after_copies(Site site, uint32_t address) {
  Thread& thread = enter(Primitive::BarrierArriveAfterCopies, site);
  Barrier& barrier = find_barrier(*thread.block, address);
  // PTX promises that it orders the copies, and says nothing of the thread's other accesses.
  complete_later([this, &thread, &barrier, group = close_copy_group(thread)] {
    land_copies(thread, group.time);
    barrier.arrived.add(group);
    arrive(barrier);
  });
}

// ---- TMA ----

void Machine::bulk_load(Site site, uint32_t to, const tw::TensorMap& handle, const int32_t* at, int rank,
                        uint32_t barrier_address, const uint16_t* blocks) {
  const Thread& thread = enter(Primitive::BulkLoad, site);
  const TensorMapFields map = use_tensor_map(handle, rank);
  const std::vector<Chunk> chunks = place_box(global_, *thread.block->shared, to, map, at);
  for (const Chunk& chunk : chunks)
    if (chunk.inside != 0) global_.check(chunk.address, chunk.inside, kChunkBytes, false);
  idle_polls_ = 0;

  const uint32_t targets = blocks != nullptr ? *blocks : 1U << thread.block->rank;
  for (uint32_t target = 0; targets >> target != 0; ++target) {
    if ((targets >> target & 1) == 0) continue;
    Block& block = find_block(target);
    Barrier& barrier = find_barrier(block, barrier_address);
    // It belongs to the phase that it lands in. Until then, every access to its bytes is a race.
    const Access access{
        thread.call, {barrier.loads.actor, Stamp::kNever}, static_cast<uint8_t>(map.swizzle_bytes)};
    for (const Chunk& chunk : chunks) block.shared->write(chunk.offset, kChunkBytes, access, thread.clock);
    block.visitors[barrier.loads.actor] = {thread.call, barrier.loads};
    complete_later([this, &block, &barrier, chunks, call = thread.call] {
      if (block.running == 0) misuse("touches the shared memory of ", block.name(), " after it has exited");
      land_box(*block.shared, chunks, barrier.loads);
      block.visitors[barrier.loads.actor] = {call, barrier.loads};
      barrier.pending_bytes -= std::ssize(chunks) * kChunkBytes;
      complete_phase_if_due(barrier);
    });
  }
}

void Machine::bulk_store(Site site, const tw::TensorMap& handle, const int32_t* at, int rank, uint32_t from) {
  Thread& thread = enter(Primitive::BulkStore, site);
  const TensorMapFields map = use_tensor_map(handle, rank);
  if (std::any_of(at, at + rank, [](int32_t coordinate) { return coordinate < 0; }))
    misuse("has a negative coordinate, which only loads may have");
  SharedMemory& shared = *thread.block->shared;
  const Access access{thread.call, thread.block->cluster->with_actor(thread.store_group)};
  const auto store = std::make_shared<BulkStore>(BulkStore{thread.call, access.stamp.time});
  for (const Chunk& chunk : place_box(global_, shared, from, map, at)) {
    if (chunk.inside == 0) continue;
    // The card writes whole chunks, even where a row of the tensor ends inside one.
    global_.check(chunk.address, kChunkBytes, kChunkBytes, true);
    BulkStore::Piece& piece = store->pieces.emplace_back(BulkStore::Piece{chunk.address});
    std::memcpy(piece.bytes.data(), shared.read(chunk.offset, kChunkBytes, access, thread.clock),
                kChunkBytes);
  }
  thread.stores.push_back(store);
  complete_later([this, store] { write_back(*store); });
}

void Machine::write_back(BulkStore& store) {
  for (const BulkStore::Piece& piece : std::exchange(store.pieces, {}))
    std::memcpy(host_pointer(piece.address), piece.bytes.data(), kChunkBytes);
  idle_polls_ = 0;
}

void Machine::bulk_commit() { ++running_->store_group.time; }

void Machine::bulk_wait(int pending, bool written) {
  Thread& thread = *running_;
  thread.stores_read = std::max(thread.stores_read, thread.store_group.time - 1 - pending);
  finish_reading_maps();
  if (thread.store_group.actor < 0) return;
  thread.clock.add({thread.store_group.actor, thread.stores_read});
  for (const auto& store : thread.stores)
    if (written && store->group <= thread.stores_read) write_back(*store);
  std::erase_if(thread.stores, [&](const auto& store) {
    return store->group <= thread.stores_read && store->pieces.empty();
  });
}

}  // namespace tilewright::sim
