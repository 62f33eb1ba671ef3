#include "layout/conversion.h"

#include <algorithm>
#include <bit>

namespace tilewright {
namespace {

/// Bits of an element's number.
using Bits = std::vector<uint32_t>;

constexpr int kWordBytes = 4;
/// What the barriers around shared memory cost, in shuffles.
constexpr int kBarrierShuffles = 8;

bool has(const Bits& bits, uint32_t bit) { return std::ranges::find(bits, bit) != bits.end(); }

/// Each bit once, where it first appears, and at most `limit` of them.
Bits united(std::initializer_list<Bits> lists, int limit = 32) {
  Bits all;
  for (const Bits& bits : lists)
    for (const uint32_t bit : bits)
      if (bit != 0 && !has(all, bit) && std::ssize(all) < limit) all.push_back(bit);
  return all;
}

Bits some_of(const BitMap& map, int first, int end) {
  return {map.images.begin() + std::min(first, map.bits()), map.images.begin() + std::min(end, map.bits())};
}

Bits common_registers(const LinearLayout& a, const LinearLayout& b) {
  Bits common = a.registers.images;
  std::erase_if(common, [&](uint32_t bit) { return !has(b.registers.images, bit); });
  return common;
}

/// From an element's number to the input of `level` that it needs.
BitMap inverse_of(const BitMap& level, uint32_t elements) {
  BitMap inverse;
  for (uint32_t bit = 1; bit <= elements; bit *= 2) inverse.images.push_back(level.preimage(bit).value_or(0));
  return inverse;
}

Bits in_quad(const LinearLayout& layout, int bytes) {
  return united(
      {some_of(layout.registers, 0, log2_of(std::max(1, kWordBytes / bytes))), some_of(layout.lanes, 0, 2)});
}
Bits across_quads(const LinearLayout& layout) { return united({some_of(layout.lanes, 2, 5)}); }

/// The bits in which accesses differ that the banks serve together, if `vector` lies lowest in memory.
Bits served_together(const LinearLayout& layout, const Bits& vector, int bytes, bool matrices) {
  if (matrices && bytes << vector.size() == kChunkBytes) {
    if (bytes <= kWordBytes && vector == in_quad(layout, bytes)) return across_quads(layout);
    if (bytes == 2 && vector == across_quads(layout)) return in_quad(layout, bytes);
  }
  const auto own =
      std::ranges::find_if_not(vector, [&](uint32_t bit) { return has(layout.registers.images, bit); });
  return some_of(layout.lanes, 0, log2_of(kBankRowBytes / bytes) - static_cast<int>(own - vector.begin()));
}

// An offset's bits select, from the lowest: the element of a vector, the bank, and the row of banks. The
// writers that go together get the bank bits. The readers that go together may then differ in row bits
// instead, and each of these also flips a bank bit that the readers leave alone.
BitMap arrange(const LinearLayout& from, const LinearLayout& to, const Bits& vector, int bytes,
               bool stores_matrices) {
  const Bits readers = served_together(to, vector, bytes, true);
  // Registers of both sides come last, where they choose the round at compile time.
  const Bits order =
      united({vector, served_together(from, vector, bytes, stores_matrices), readers, from.lanes.images,
              to.lanes.images, from.warps.images, to.warps.images, from.registers.images});
  const auto row_bits = static_cast<size_t>(log2_of(kBankRowBytes / bytes));
  size_t bank = std::max<size_t>(vector.size(), log2_of(std::max(1, kWordBytes / bytes)));
  BitMap offsets{Bits(std::bit_width(BitMap{order}.reach()))};
  for (size_t position = 0; position < order.size(); ++position) {
    uint32_t offset = 1U << position;
    if (position >= row_bits && has(readers, order[position])) {
      while (bank < row_bits && has(readers, order[bank])) ++bank;
      if (bank < row_bits) offset |= 1U << bank++;
    }
    offsets.images[log2_of(order[position])] = offset * bytes;
  }
  return offsets;
}

}  // namespace

std::optional<Shuffles> plan_gather(const LinearLayout& from, const LinearLayout& kept, uint32_t along,
                                    int most_choices) {
  for (int bit = 0; bit < from.warps.bits(); ++bit)
    if (from.warps.images[bit] != 0 && from.warps.images[bit] != kept.warps.images[bit]) return std::nullopt;
  const uint32_t elements = from.registers.reach() | from.threads().reach();
  Shuffles plan{.lane = inverse_of(from.lanes, elements),
                .source_register = inverse_of(from.registers, elements)};
  plan.choices.images = from.registers.images;
  std::erase_if(plan.choices.images,
                [&](uint32_t bit) { return (bit & (along | kept.threads().reach())) == 0; });
  plan.choices = plan.choices.then(plan.source_register);
  return 1 << plan.choices.bits() <= most_choices ? std::optional(plan) : std::nullopt;
}

/// Each costs a shuffle for every second word. Nothing if the layouts differ in any other way, or in more
/// than two.
static std::vector<int> traded_lane_bits(const LinearLayout& from, const LinearLayout& to) {
  std::vector<int> traded;
  if (from.warps != to.warps || from.register_count() != to.register_count()) return traded;
  for (int bit = 0; bit < from.lanes.bits(); ++bit) {
    if (from.lanes.images[bit] == to.lanes.images[bit]) continue;
    if ((from.lanes.images[bit] & to.registers.reach()) == 0 ||
        (to.lanes.images[bit] & from.registers.reach()) == 0 || traded.size() == 2)
      return {};
    traded.push_back(bit);
  }
  return traded;
}

std::optional<Shuffles> plan_shuffles(const LinearLayout& from, const LinearLayout& to, int element_bytes) {
  const std::optional<Shuffles> found = plan_gather(from, to, 0, from.register_count());
  if (!found) return std::nullopt;
  Shuffles plan = *found;
  plan.stays = true;
  for (int bit = 0; bit < from.lanes.bits(); ++bit)
    plan.stays &= from.lanes.images[bit] == 0 || from.lanes.images[bit] == to.lanes.images[bit];

  const Bits word = united({common_registers(to, from)}, log2_of(std::max(1, kWordBytes / element_bytes)));
  plan.elements = 1 << word.size();
  plan.order =
      BitMap{united({word, to.registers.images})}.then(inverse_of(to.registers, to.registers.reach()));

  if (auto traded = traded_lane_bits(from, to);
      !traded.empty() && plan.elements * element_bytes == kWordBytes) {
    plan.traded = std::move(traded);
    plan.choices = {};
    return plan;
  }

  const auto words = [&](const LinearLayout& layout) {
    return layout.register_count() * element_bytes / kWordBytes;
  };
  const int choices = 1 << plan.choices.bits();
  const int shuffles =
      to.register_count() / plan.elements * choices * std::max(1, element_bytes / kWordBytes);
  return plan.stays || shuffles <= words(from) + words(to) + kBarrierShuffles ? std::optional(plan)
                                                                              : std::nullopt;
}

// What lies lowest in memory decides the instructions of both sides. This tries what suits either one.
Conversion plan_conversion(const LinearLayout& from, const LinearLayout& to, int element_bytes, int sm,
                           int most_bytes) {
  const int bytes = element_bytes << std::popcount(from.registers.reach() | from.threads().reach());
  Conversion best{.buffer_bytes = std::min(bytes, most_bytes)};
  best.rounds = bytes / best.buffer_bytes;
  AccessLimits storing = store_limits(from, sm);
  AccessLimits loading;
  storing.window = loading.window = best.buffer_bytes;

  const Bits common = common_registers(from, to);
  for (const Bits& lowest :
       {common, united({common, to.registers.images}), united({common, from.registers.images}),
        in_quad(from, element_bytes), in_quad(to, element_bytes), across_quads(from), across_quads(to)}) {
    const Bits vector = united({lowest}, log2_of(kChunkBytes / element_bytes));
    const BitMap offsets = arrange(from, to, vector, element_bytes, storing.least_matrices <= kMostMatrices);
    SharedAccess store = plan_access(from, offsets, element_bytes, storing);
    SharedAccess load = plan_access(to, offsets, element_bytes, loading);
    if (best.store.cost != 0 && store.cost + load.cost >= best.store.cost + best.load.cost) continue;
    best.store = std::move(store);
    best.load = std::move(load);
  }
  return best;
}

}  // namespace tilewright
