#include "sim/operands.h"

#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <vector>

#include "support/minifloat.h"

namespace tilewright::sim {
namespace {

constexpr int kChunkWords = 4;
constexpr int kDepthWords = 8;

/// A tile is made of panels, each of rows `width` bytes long. Rows come in groups of 8.
struct Tile {
  uint32_t start;
  uint32_t width;
  uint32_t panel_stride;  ///< PTX's leading dimension byte offset.
  uint32_t group_stride;  ///< PTX's stride dimension byte offset.

  explicit Tile(uint64_t descriptor)
      : start((descriptor & 0x3FFF) << 4),
        width(256 >> (descriptor >> 62)),
        panel_stride((descriptor >> 16 & 0x3FFF) << 4),
        group_stride((descriptor >> 32 & 0x3FFF) << 4) {
    if ((descriptor & ~0xC000'3FFF'3FFF'3FFFULL) != 0)
      misuse("has a wrong descriptor, ", hex(descriptor), ": a reserved bit or the base offset is set");
    if (descriptor >> 62 == 0) misuse("has a wrong descriptor, ", hex(descriptor), ": it names no swizzle");
  }

  /// The hardware swizzles the finished address, which is why a descriptor can step along a row.
  uint32_t address(uint32_t row, uint32_t byte) const {
    return swizzled(start + row / 8 * group_stride + row % 8 * width +
                        (byte >> std::countr_zero(width)) * panel_stride + (byte & (width - 1)),
                    width);
  }
};

std::vector<float> make_table(const Minifloat& format) {
  std::vector<float> table(2 * size_t{format.sign()});
  for (unsigned bits = 0; bits < table.size(); ++bits) table[bits] = format.decode(bits);
  return table;
}

template <const Minifloat& Format>
void unpack_floats(uint32_t word, int index, float* values, ptrdiff_t step) {
  static const std::vector<float> table = make_table(Format);
  constexpr int bits = 1 + Format.exponent_bits + Format.mantissa_bits;
  for (int i = 0; i < 32 / bits; ++i)
    values[(index * (32 / bits) + i) * step] = table[word >> i * bits & ((1 << bits) - 1)];
}

template <int Depth, class Add>
void for_each_sum(float* __restrict d, const float* __restrict a, const float* __restrict b, int n, Add add) {
  for (int row = 0; row < kWarpRows; ++row) {
    for (int column = 0; column < n; ++column) {
      float sum = 0;
      for (int k = 0; k < Depth; ++k) sum += a[k * kWarpRows + row] * b[k * n + column];
      d[row * n + column] = add(d[row * n + column], sum);
    }
  }
}

}  // namespace

int elements_in_word(Element type) {
  switch (type) {
    case Element::TF32: return 1;
    case Element::F16:
    case Element::BF16: return 2;
    case Element::F4E2M1: return 8;
    default: return 4;
  }
}

void unpack_word(Element type, uint32_t word, int index, float* values, ptrdiff_t step) {
  static constexpr std::array kE2M1{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
  switch (type) {
    case Element::F4E2M1:
      for (int i = 0; i < 8; ++i, word >>= 4)
        values[(index * 8 + i) * step] = (word & 8) != 0 ? -kE2M1[word % 8] : kE2M1[word % 8];
      return;
    case Element::F16: return unpack_floats<kF16>(word, index, values, step);
    case Element::BF16: return unpack_floats<kBF16>(word, index, values, step);
    case Element::F8E4M3: return unpack_floats<kF8E4M3>(word, index, values, step);
    case Element::F8E5M2: return unpack_floats<kF8E5M2>(word, index, values, step);
    case Element::TF32: values[index * step] = std::bit_cast<float>(word & ~0x1FFFU); return;
    case Element::I8:
      for (int i = 0; i < 4; ++i) values[(index * 4 + i) * step] = static_cast<int8_t>(word >> 8 * i);
  }
}

void read_operand(SharedMemory& shared, const Operand& operand, int first, int count, Access access,
                  const Clock& clock, float* values) {
  const Tile tile(operand.descriptor);
  access.swizzle = tile.width;
  const auto read_chunk = [&](int row, int byte, int first_word, float* to, ptrdiff_t step) {
    std::array<uint32_t, kChunkWords> chunk{};
    const uint32_t offset = shared.offset_of_matrix(tile.address(row, byte));
    std::memcpy(chunk.data(), shared.read(offset, sizeof chunk, access, clock), sizeof chunk);
    for (int i = 0; i < kChunkWords; ++i) unpack_word(operand.type, chunk[i], first_word + i, to, step);
  };

  if (operand.transposed) {
    const int packed = elements_in_word(operand.type);
    if (count % (packed * kChunkWords) != 0)
      misuse("transposes an operand whose rows are not whole chunks of 16 bytes");
    for (int k = 0; k < packed * kDepthWords; ++k)
      for (int i = 0; i < count; i += packed * kChunkWords)
        read_chunk(k, 4 * (first + i) / packed, 0, &values[k * count + i], 1);
  } else {
    for (int i = 0; i < count; ++i)
      for (int word = 0; word < kDepthWords; word += kChunkWords)
        read_chunk(first + i, 4 * word, word, &values[i], count);
  }
}

void read_words(SharedMemory& shared, uint64_t descriptor, uint32_t row, Access access, const Clock& clock,
                uint32_t* words) {
  const Tile tile(descriptor);
  access.swizzle = tile.width;
  for (int word = 0; word < kDepthWords; word += kChunkWords) {
    const uint32_t offset = shared.offset_of_matrix(tile.address(row, 4 * word));
    std::memcpy(words + word, shared.read(offset, SharedMemory::kGranule, access, clock),
                SharedMemory::kGranule);
  }
}

void multiply_add(Element type, float* d, const float* a, const float* b, int n) {
  // One instruction's sum of i8 products is exact as a float.
  const auto add_integers = [](float bits, float sum) {
    return std::bit_cast<float>(std::bit_cast<uint32_t>(bits) + static_cast<int32_t>(sum));
  };
  switch (type) {
    case Element::TF32: return for_each_sum<8>(d, a, b, n, std::plus{});
    case Element::F16:
    case Element::BF16: return for_each_sum<16>(d, a, b, n, std::plus{});
    case Element::F8E4M3:
    case Element::F8E5M2: return for_each_sum<32>(d, a, b, n, std::plus{});
    case Element::I8: return for_each_sum<32>(d, a, b, n, add_integers);
    case Element::F4E2M1: throw InternalError("only tcgen05 multiplies fp4");
  }
}

}  // namespace tilewright::sim
