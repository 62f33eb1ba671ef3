// tensor_memory.h: one block's tensor memory, which checks each access against the earlier ones.
//
// It has 128 lanes of 512 columns of 32 bits. An address is `lane << 16 | column`.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "sim/call.h"
#include "sim/clock.h"

namespace tilewright::sim {

struct TensorAccess {
  Call call;
  Stamp stamp;
  /// For a product: its accumulator, shape and kind. A thread's products run in order if these are equal.
  uint64_t chain = 0;
};

class TensorMemory {
 public:
  static constexpr uint32_t kRows = 128;
  static constexpr uint32_t kColumns = 512;
  /// Every instruction touches whole groups of this many lanes.
  static constexpr uint32_t kBand = 16;

  struct Region {
    uint32_t lane;
    uint32_t lanes;
    uint32_t column;
    uint32_t columns;
  };

  uint32_t allocate(uint32_t columns, const Call& call);
  void stop_allocating() { may_allocate_ = false; }
  void free(uint32_t address, uint32_t columns, const TensorAccess& access, const Clock& clock);
  /// The call that made an allocation which has not been freed.
  std::optional<Call> leak() const;

  /// These check and record an access by threads that are all ordered after `clock`.
  void read(const Region& region, const TensorAccess& access, const Clock& clock);
  void write(const Region& region, const TensorAccess& access, const Clock& clock);
  uint32_t& cell(uint32_t lane, uint32_t column) { return cells_[lane * kColumns + column]; }

 private:
  struct Allocation {
    uint32_t columns;
    Call call;
  };
  /// Of one column of one band.
  struct History {
    TensorAccess write;
    std::vector<TensorAccess> reads;  ///< Each actor's last since then.
  };

  template <class Visit>
  void for_each_history(const Region& region, Visit visit);

  std::vector<uint32_t> cells_;
  std::vector<History> histories_;
  std::map<uint32_t, Allocation> allocations_;  ///< By first column.
  bool may_allocate_ = true;
};

}  // namespace tilewright::sim
