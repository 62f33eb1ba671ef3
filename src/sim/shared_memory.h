// shared_memory.h: one block's shared memory, which checks each access against the earlier ones.
#pragma once

#include <cstdint>
#include <vector>

#include "sim/call.h"
#include "sim/clock.h"
#include "sim/waivers.h"

namespace tilewright::sim {

/// Where byte `offset` of a tile lands under a swizzle of `width` bytes, or none if that is 0: the
/// index of its 128-byte line is xor-ed into that of its 16-byte chunk.
inline uint32_t swizzled(uint32_t offset, uint32_t width) {
  return width == 0 ? offset : offset ^ (offset >> 3 & (width - 16));
}

struct Access {
  Call call;
  Stamp stamp;
  uint8_t swizzle = 0;  ///< For TMA and wgmma: the width with which they see the tile.
  uint16_t bytes = 0;   ///< Which bytes of a granule it touched. SharedMemory fills this in.
};

/// Every access lies within one granule: 16 aligned bytes.
class SharedMemory {
 public:
  static constexpr uint32_t kGranule = 16;

  /// Forgets everything, for a new block.
  void reset(int bytes, int rank, const Waivers& waivers);

  /// As on the card, the first kilobyte is reserved and the high bits hold the block's rank in its cluster.
  uint32_t base() const { return kReserved | rank_ << 24; }
  static uint32_t rank_at(uint32_t address) { return address >> 24; }
  /// The same place in block `rank` of the cluster.
  static uint32_t in_block(uint32_t address, uint32_t rank) { return (address & 0xFF'FFFF) | rank << 24; }
  /// Checks the alignment and bounds of `bytes` at `address`.
  uint32_t offset_of(uint32_t address, uint32_t bytes, uint32_t alignment) const;
  /// The same for an address in a matrix descriptor, which has no rank.
  uint32_t offset_of_matrix(uint32_t address) const {
    return offset_of(address | rank_ << 24, kGranule, kGranule);
  }

  /// These check and record an access by a thread whose clock is `clock`, and give the bytes to move.
  const char* read(uint32_t offset, uint32_t bytes, const Access& access, const Clock& clock);
  char* write(uint32_t offset, uint32_t bytes, const Access& access, const Clock& clock);
  void store(uint32_t offset, const void* values, uint32_t bytes, const Access& access, const Clock& clock);
  /// A read and a write at once. Atomics do not race with each other.
  char* update(uint32_t offset, uint32_t bytes, const Access& access, const Clock& clock);
  /// Gives its real stamp to the bulk load that has been writing this granule.
  char* land(uint32_t offset, Stamp stamp);

 private:
  static constexpr uint32_t kReserved = 1024;

  struct Granule {
    std::vector<Access> writes;  ///< The last write of each byte, and the atomics since.
    std::vector<Access> reads;   ///< Those since the last write.
  };

  void check_order(uint32_t offset, const Access& earlier, const Access& access, const Clock& clock) const;
  bool is_fence_waived(Primitive before, Primitive now) const;
  void check_source(uint32_t offset, uint16_t mask, const Access& access, const Clock& clock) const;

  std::vector<char> data_;
  std::vector<Granule> granules_;
  int rank_ = 0;
  Waivers waivers_;
};

}  // namespace tilewright::sim
