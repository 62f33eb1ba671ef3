// footprint.h: a set of bytes of global memory for each way of touching them.
#pragma once

#include <array>

#include "cpu/observer.h"

namespace tilewright::cpu {

class Footprint {
 public:
  /// Each is a bit, so that a set of them is a number. kUpdate is an atomic's.
  enum Touch : uint8_t { kRead = 1, kWrite = 2, kUpdate = 4 };

  void add(Touch touch, Run run);
  void add(const Footprint& other);
  void clear() { pages_.clear(), last_ = nullptr; }

  bool has(unsigned touches, uint64_t address) const;
  /// Whether some byte has one of `touches` here, and one of `others` in `other`.
  bool overlaps(unsigned touches, const Footprint& other, unsigned others) const;
  /// Calls `visit` on the bytes that have one of `touches`, in no order.
  void for_each(unsigned touches, const std::function<void(Run)>& visit) const;

  /// As `add`, and keeps what the bytes hold, unless they have been written or updated before.
  void save(Touch touch, Run run);
  /// What a saved byte held.
  std::byte saved(uint64_t address) const;
  /// Puts the saved bytes back into memory.
  void restore() const;

 private:
  static constexpr uint64_t kPageBytes = 1024, kWords = kPageBytes / 64;

  struct Page {
    std::array<std::array<uint64_t, kWords>, 3> bits{};
    std::unique_ptr<std::array<std::byte, kPageBytes>> saved;

    uint64_t word(unsigned touches, size_t index) const;
  };

  template <class Visit>
  void for_words(Run run, const Visit& visit);

  std::unordered_map<uint64_t, Page> pages_;  ///< By number.
  Page* last_ = nullptr;
  uint64_t last_number_ = 0;
};

}  // namespace tilewright::cpu
