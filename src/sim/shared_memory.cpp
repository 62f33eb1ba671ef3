#include "sim/shared_memory.h"

#include <bit>
#include <cstring>
#include <set>
#include <tuple>

namespace tilewright::sim {
namespace {

uint16_t mask_of(uint32_t offset, uint32_t bytes) {
  return ((1U << bytes) - 1) << offset % SharedMemory::kGranule;
}

bool reads_by_descriptor(Primitive primitive) {
  return primitive == Primitive::Wgmma || primitive == Primitive::TensorMma ||
         primitive == Primitive::TensorCopy;
}

bool in_async_proxy(Primitive primitive) {
  return primitive == Primitive::BulkLoad || primitive == Primitive::BulkStore ||
         reads_by_descriptor(primitive);
}

bool is_ordinary_write(Primitive primitive) {
  return !in_async_proxy(primitive) && primitive != Primitive::LoadShared &&
         primitive != Primitive::LoadMatrices;
}

/// What would have ordered a later access after one by `primitive`.
const char* remedy(Primitive primitive) {
  switch (primitive) {
    case Primitive::BulkLoad: return "a barrier_wait for the phase that counts its bytes";
    case Primitive::BulkStore: return "a bulk_wait_read in that thread, or a barrier after one";
    case Primitive::CopyAsync:
      return "a wait_for_copies, wait_for_copy_groups or barrier_arrive_after_copies, or a barrier after one";
    case Primitive::Wgmma: return "a wgmma_wait in that warp, and only then the release of the slot";
    case Primitive::TensorMma:
    case Primitive::TensorCopy: return "a tensor_commit in that thread, and a barrier_wait for it";
    default: return "a barrier";
  }
}

/// Of one actor's like accesses to the same bytes, whatever follows the last follows them all.
void drop_superseded(std::vector<Access>& accesses) {
  std::set<std::tuple<int32_t, uint16_t, Primitive>> seen;
  auto kept = accesses.end();
  for (auto access = accesses.rbegin(); access != accesses.rend(); ++access)
    if (seen.emplace(access->stamp.actor, access->bytes, access->call.primitive).second) *--kept = *access;
  accesses.erase(accesses.begin(), kept);
}

/// Adds an access that does not replace those of other actors.
void remember(std::vector<Access>& accesses, const Access& access, uint16_t mask) {
  // A search costs time in proportion to the readers, so only a full list gets one.
  if (accesses.size() >= 32 && accesses.size() == accesses.capacity()) {
    drop_superseded(accesses);
    accesses.reserve(4 * accesses.size());
  }
  accesses.emplace_back(access).bytes = mask;
}

}  // namespace

void SharedMemory::reset(int bytes, int rank, const Waivers& waivers) {
  rank_ = rank;
  waivers_ = waivers;
  data_.resize(bytes);
  granules_.resize((bytes + kGranule - 1) / kGranule);
  for (Granule& granule : granules_) {
    granule.writes.clear();
    granule.reads.clear();
  }
}

uint32_t SharedMemory::offset_of(uint32_t address, uint32_t bytes, uint32_t alignment) const {
  const int64_t offset = int64_t{address} - base();
  if (offset < 0 || offset + bytes > static_cast<int64_t>(data_.size()))
    misuse("is out of bounds: ", bytes, " bytes at offset ", offset, " of shared memory, which has ",
           data_.size());
  if ((offset & (alignment - 1)) != 0)
    misuse("is misaligned: offset ", offset, " of shared memory is no multiple of ", alignment);
  return offset;
}

bool SharedMemory::is_fence_waived(Primitive before, Primitive now) const {
  return now == Primitive::BulkLoad ? waivers_.fence_before_overwriting
                                    : before == Primitive::CopyAsync && waivers_.fence_after_copies;
}

inline void SharedMemory::check_order(uint32_t offset, const Access& earlier, const Access& access,
                                      const Clock& clock) const {
  const Primitive before = earlier.call.primitive;
  if (before == Primitive::BarrierInit && access.call.primitive != Primitive::BarrierInvalidate)
    misuse("touches offset ", offset, " of shared memory, which holds an mbarrier since ",
           earlier.call.describe(access.call.rank));
  if (!clock.is_after(earlier.stamp))
    misuse("races with ", earlier.call.describe(access.call.rank), ", at offset ", offset,
           " of shared memory. Between them it needs ", remedy(before));
  if (in_async_proxy(access.call.primitive) && is_ordinary_write(before) &&
      !clock.is_fenced_after(earlier.stamp) && !is_fence_waived(before, access.call.primitive))
    misuse("lacks a proxy fence after ", earlier.call.describe(access.call.rank), ", at offset ", offset,
           " of shared memory. Between them it needs fence_shared_for_async");
}

inline void SharedMemory::check_source(uint32_t offset, uint16_t mask, const Access& access,
                                       const Clock& clock) const {
  const Primitive now = access.call.primitive;
  uint16_t unwritten = mask;
  for (const Access& earlier : granules_[offset / kGranule].writes) {
    if ((earlier.bytes & mask) == 0) continue;
    const Primitive before = earlier.call.primitive;
    if (now == Primitive::AtomicAddShared && before == now) continue;
    unwritten &= ~earlier.bytes;
    check_order(offset, earlier, access, clock);
    if (reads_by_descriptor(now) && before == Primitive::BulkLoad && earlier.swizzle != access.swizzle)
      misuse("has a wrong descriptor: it reads offset ", offset, " of shared memory with a swizzle of ",
             int{access.swizzle}, " bytes, but ", earlier.call.describe(access.call.rank), " used ",
             int{earlier.swizzle});
  }
  if (unwritten != 0)
    misuse("reads offset ", offset / kGranule * kGranule + std::countr_zero(unwritten),
           " of shared memory, which nothing has written: a wait is missing, or the ",
           reads_by_descriptor(now) ? "descriptor" : "address", " is wrong");
}

const char* SharedMemory::read(uint32_t offset, uint32_t bytes, const Access& access, const Clock& clock) {
  const uint16_t mask = mask_of(offset, bytes);
  check_source(offset, mask, access, clock);
  remember(granules_[offset / kGranule].reads, access, mask);
  return &data_[offset];
}

char* SharedMemory::write(uint32_t offset, uint32_t bytes, const Access& access, const Clock& clock) {
  const uint16_t mask = mask_of(offset, bytes);
  Granule& granule = granules_[offset / kGranule];
  for (std::vector<Access>* accesses : {&granule.reads, &granule.writes}) {
    for (Access& earlier : *accesses) {
      if ((earlier.bytes & mask) != 0) check_order(offset, earlier, access, clock);
      earlier.bytes &= ~mask;
    }
    std::erase_if(*accesses, [](const Access& earlier) { return earlier.bytes == 0; });
  }
  granule.writes.emplace_back(access).bytes = mask;
  return &data_[offset];
}

void SharedMemory::store(uint32_t offset, const void* values, uint32_t bytes, const Access& access,
                         const Clock& clock) {
  if (waivers_.equal_stores && std::memcmp(&data_[offset], values, bytes) == 0)
    for (Access& earlier : granules_[offset / kGranule].writes)
      if (earlier.call.primitive == Primitive::StoreShared) earlier.bytes &= ~mask_of(offset, bytes);
  std::memcpy(write(offset, bytes, access, clock), values, bytes);
}

char* SharedMemory::update(uint32_t offset, uint32_t bytes, const Access& access, const Clock& clock) {
  const uint16_t mask = mask_of(offset, bytes);
  Granule& granule = granules_[offset / kGranule];
  check_source(offset, mask, access, clock);
  for (const Access& earlier : granule.reads)
    if ((earlier.bytes & mask) != 0) check_order(offset, earlier, access, clock);
  remember(granule.writes, access, mask);
  return &data_[offset];
}

char* SharedMemory::land(uint32_t offset, Stamp stamp) {
  // The load covers the granule, and any other access while it was in flight was a fault.
  granules_[offset / kGranule].writes.front().stamp = stamp;
  return &data_[offset];
}

}  // namespace tilewright::sim
