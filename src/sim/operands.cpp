#include "sim/operands.h"

#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "support/minifloat.h"

namespace tilewright::sim {
namespace {

constexpr int kChunkElements = 8;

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
  std::vector<float> table(1 << 16);
  for (unsigned bits = 0; bits < table.size(); ++bits) table[bits] = format.decode(bits);
  return table;
}

}  // namespace

const float* widening_table(bool is_bf16) {
  static const std::vector<float> f16 = make_table(kF16);
  static const std::vector<float> bf16 = make_table(kBF16);
  return is_bf16 ? bf16.data() : f16.data();
}

void read_operand(SharedMemory& shared, const Operand& operand, int first, int count, Access access,
                  const Clock& clock, float* values) {
  const Tile tile(operand.descriptor);
  access.swizzle = tile.width;
  const float* widen = widening_table(operand.is_bf16);
  const auto read_chunk = [&](int row, int element, float* to, ptrdiff_t step) {
    std::array<uint16_t, kChunkElements> chunk{};
    const uint32_t offset = shared.offset_of_matrix(tile.address(row, 2 * element));
    std::memcpy(chunk.data(), shared.read(offset, sizeof chunk, access, clock), sizeof chunk);
    for (int i = 0; i < kChunkElements; ++i) to[i * step] = widen[chunk[i]];
  };

  if (operand.transposed) {
    for (int k = 0; k < kDepth; ++k)
      for (int i = 0; i < count; i += kChunkElements) read_chunk(k, first + i, &values[k * count + i], 1);
  } else {
    for (int i = 0; i < count; ++i)
      for (int k = 0; k < kDepth; k += kChunkElements)
        read_chunk(first + i, k, &values[k * count + i], count);
  }
}

void multiply_add(float* __restrict d, const float* __restrict a, const float* __restrict b, int n) {
  for (int row = 0; row < kWarpRows; ++row) {
    for (int column = 0; column < n; ++column) {
      float sum = 0;
      for (int k = 0; k < kDepth; ++k) sum += a[k * kWarpRows + row] * b[k * n + column];
      d[row * n + column] += sum;
    }
  }
}

}  // namespace tilewright::sim
