// operands.h: reads the operands of an mma or a wgmma, and multiplies them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/kernel/hardware.h"
#include "sim/shared_memory.h"

namespace tilewright::sim {

using tw::sim::Element;

/// One warp's share of a product is kWarpRows x K times K x N, where K is 32 bytes deep.
inline constexpr int kWarpRows = 16;
inline constexpr int kLargestDepth = 32;
inline constexpr int kLargestN = 256;

/// A matrix descriptor, with what the instruction says about its operand.
struct Operand {
  uint64_t descriptor;
  bool transposed;  ///< Dense along M or N, not along K.
  Element type;
};

int elements_in_word(Element type);

/// Puts word `index` of the eight along K at values[k * step], for each k that it holds.
void unpack_word(Element type, uint32_t word, int index, float* values, ptrdiff_t step);

/// Reads indices [first, first + count) along M or N, as values[k * count + index - first].
void read_operand(SharedMemory& shared, const Operand& operand, int first, int count, Access access,
                  const Clock& clock, float* values);

/// Reads the eight words along K of one row of a tile.
void read_words(SharedMemory& shared, uint64_t descriptor, uint32_t row, Access access, const Clock& clock,
                uint32_t* words);

/// d[row * n + column] += a[k * kWarpRows + row] * b[k * n + column]. For I8, `d` holds the bits of integers.
void multiply_add(Element type, float* d, const float* a, const float* b, int n);

}  // namespace tilewright::sim
