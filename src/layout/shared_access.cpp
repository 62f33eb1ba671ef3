#include "layout/shared_access.h"

#include <algorithm>
#include <span>

namespace tilewright {
namespace {

using Images = std::vector<uint32_t>;

constexpr int kBankBytes = 4;
constexpr int kLaneBits = 5;

int rank_of(std::span<const uint32_t> images, uint32_t mask) {
  BitMap basis;
  for (const uint32_t image : images)
    if (!basis.preimage(image & mask)) basis.images.push_back(image & mask);
  return basis.bits();
}

/// The cycles that accesses take which are served together, and lie apart by any sum of `steps`.
int bank_cycles(std::span<const uint32_t> steps) {
  return 1 << (rank_of(steps, ~(kBankBytes - 1U)) - rank_of(steps, kBankRowBytes - kBankBytes));
}

class AccessPlanner {
 public:
  AccessPlanner(const LinearLayout& layout, const BitMap& offsets, int bytes, const AccessLimits& limits)
      : registers_(layout.registers.then(offsets)),
        threads_(layout.threads().then(offsets)),
        bytes_(bytes),
        limits_(limits),
        movable_(std::min(limits.fixed_from, registers_.bits())) {}

  SharedAccess vectors() const {
    SharedAccess access{.order = identity_map(registers_.bits()), .threads = threads_};
    int bits = 0;
    while (bytes_ << bits < kChunkBytes && is_unshared(bytes_ << bits) &&
           bring_forward(access.order, bits, bytes_ << bits))
      ++bits;
    const int together = std::min(kLaneBits, log2_of(kBankRowBytes / bytes_) - bits);
    finish(access, bits, bank_cycles(std::span(threads_.images).first(together)) << (kLaneBits - together));
    return access;
  }

  // The 16 bytes of a matrix's row are the word and the four lanes of a quad, and the quads are the rows. In
  // a transposed matrix it is the other way around.
  std::optional<SharedAccess> matrices(bool transposed) const {
    if (transposed ? bytes_ != 2 : bytes_ > kBankBytes) return std::nullopt;
    const int word_bits = log2_of(kBankBytes / bytes_);
    if (movable_ < word_bits) return std::nullopt;
    SharedAccess access{
        .kind = transposed ? SharedAccess::Kind::TransposedMatrices : SharedAccess::Kind::Matrices,
        .order = identity_map(registers_.bits()),
        .threads = threads_};
    Images in_quad;
    for (int bit = 0; bit < word_bits; ++bit) {
      if (!transposed && !bring_forward(access.order, bit, bytes_ << bit)) return std::nullopt;
      in_quad.push_back(registers_(access.order.images[bit]));
    }
    in_quad.insert(in_quad.end(), threads_.images.begin(), threads_.images.begin() + 2);
    const Images across_quads(threads_.images.begin() + 2, threads_.images.begin() + kLaneBits);
    uint32_t next = bytes_;
    for (const uint32_t image : transposed ? across_quads : in_quad) {
      if (image != next || !is_unshared(next)) return std::nullopt;
      next *= 2;
    }

    Images rows = transposed ? in_quad : across_quads;
    const int cycles = bank_cycles(rows);
    int bits = word_bits;
    for (int bit = word_bits; bit < movable_ && 1 << (bits - word_bits) < kMostMatrices; ++bit) {
      const uint32_t offset = registers_(access.order.images[bit]);
      if (offset >= limits_.window) continue;
      rows.push_back(offset);
      std::swap(access.order.images[bits++], access.order.images[bit]);
    }
    if (1 << (bits - word_bits) < limits_.least_matrices || BitMap{rows}.reach() >= limits_.window)
      return std::nullopt;
    rows.resize(kLaneBits);
    std::ranges::copy(rows, access.threads.images.begin());
    finish(access, bits, cycles << (bits - word_bits));
    return access;
  }

 private:
  /// Whether at most one bit of the layout touches this bit of the offset.
  bool is_unshared(uint32_t bit) const {
    const auto touches = [&](uint32_t image) { return (image & bit) != 0; };
    return std::ranges::count_if(registers_.images, touches) +
               std::ranges::count_if(threads_.images, touches) <=
           1;
  }

  /// Moves the register bit with that offset to `place`, if there is one.
  bool bring_forward(BitMap& order, int place, uint32_t offset) const {
    const auto end = order.images.begin() + movable_;
    const auto found = std::ranges::find(order.images.begin(), end, offset, registers_);
    if (found != end) std::rotate(order.images.begin() + place, found, found + 1);
    return found != end;
  }

  void finish(SharedAccess& access, int bits, int cycles) const {
    access.elements = 1 << bits;
    access.positions = access.order.then(registers_);
    std::fill_n(access.positions.images.begin(), bits, 0);
    access.cost = (1 + cycles) << (registers_.bits() - bits);
  }

  BitMap registers_;
  BitMap threads_;
  int bytes_;
  AccessLimits limits_;
  int movable_;
};

}  // namespace

AccessLimits store_limits(const LinearLayout& layout, int sm) {
  return {.least_matrices = sm >= 90 && layout.lanes.free_bits() == 0 ? kMostMatrices : kMostMatrices + 1};
}

SharedAccess plan_access(const LinearLayout& layout, const BitMap& offsets, int element_bytes,
                         const AccessLimits& limits) {
  const AccessPlanner planner(layout, offsets, element_bytes, limits);
  SharedAccess best = planner.vectors();
  for (const bool transposed : {false, true})
    if (const auto access = planner.matrices(transposed); access && access->cost < best.cost) best = *access;
  return best;
}

}  // namespace tilewright
