#include "layout/conversion.h"

#include <algorithm>

namespace tilewright {
namespace {

using Bits = std::vector<uint32_t>;

constexpr int kMaxBufferBytes = 32 * 1024;
constexpr int kBankRowBytes = 128;

bool has(const Bits& bits, uint32_t bit) { return std::ranges::find(bits, bit) != bits.end(); }

void append_new(Bits& order, const Bits& bits) {
  for (uint32_t bit : bits)
    if (bit != 0 && !has(order, bit)) order.push_back(bit);
}

BitMap vector_first(const Bits& vector, const BitMap& registers) {
  Bits order = vector;
  append_new(order, registers.images);
  for (uint32_t& bit : order)
    bit = 1U << (std::ranges::find(registers.images, bit) - registers.images.begin());
  return {order};
}

}  // namespace

// An offset's bits select, from the lowest: the element of a vector, the bank, and the row of banks. The
// lanes that write together get the bank bits. Those that read together may then differ in row bits
// instead, and each of these also flips a bank bit that the readers leave alone.
Conversion plan_conversion(const LinearLayout& from, const LinearLayout& to, int element_bytes) {
  Bits common;
  for (uint32_t bit : from.registers.images)
    if (has(to.registers.images, bit)) common.push_back(bit);
  const auto vector_bits = std::min<size_t>(common.size(), log2_of(16 / element_bytes));
  Bits order(common.begin(), common.begin() + static_cast<std::ptrdiff_t>(vector_bits));

  Conversion conversion;
  conversion.vector = 1 << vector_bits;
  conversion.from_order = vector_first(order, from.registers);
  conversion.to_order = vector_first(order, to.registers);

  const int row_bits = log2_of(kBankRowBytes / element_bytes);
  const int together = std::min(from.lanes.bits(), row_bits - static_cast<int>(vector_bits));
  const Bits readers(to.lanes.images.begin(), to.lanes.images.begin() + together);
  append_new(order, Bits(from.lanes.images.begin(), from.lanes.images.begin() + together));
  append_new(order, readers);
  // Registers of both sides come last, where they choose the round at compile time.
  append_new(order, from.threads().images);
  append_new(order, to.threads().images);
  append_new(order, from.registers.images);

  conversion.offsets.images.resize(order.size());
  size_t bank = std::max<size_t>(vector_bits, log2_of(std::max(1, 4 / element_bytes)));
  for (size_t position = 0; position < order.size(); ++position) {
    uint32_t offset = 1U << position;
    if (static_cast<int>(position) >= row_bits && has(readers, order[position])) {
      while (static_cast<int>(bank) < row_bits && has(readers, order[bank])) ++bank;
      if (static_cast<int>(bank) < row_bits) offset |= 1U << bank++;
    }
    conversion.offsets.images[log2_of(order[position])] = offset * element_bytes;
  }
  const int bytes = element_bytes << order.size();
  conversion.buffer_bytes = std::min(bytes, kMaxBufferBytes);
  conversion.rounds = bytes / conversion.buffer_bytes;
  return conversion;
}

}  // namespace tilewright
