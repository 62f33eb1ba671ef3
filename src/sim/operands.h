// operands.h: reads the operands of a wgmma, and multiplies them.
#pragma once

#include <cstdint>

#include "sim/shared_memory.h"

namespace tilewright::sim {

/// One warp's share of a wgmma is kWarpRows x kDepth times kDepth x N.
inline constexpr int kWarpRows = 16;
inline constexpr int kDepth = 16;
inline constexpr int kLargestN = 256;

/// A matrix descriptor, with what the instruction says about its operand.
struct Operand {
  uint64_t descriptor;
  bool transposed;  ///< Dense along M or N, not along K.
  bool is_bf16;
};

/// Gives the values of all 65536 f16 or bf16 numbers.
const float* widening_table(bool is_bf16);

/// Reads indices [first, first + count) along M or N, as values[k * count + index - first].
void read_operand(SharedMemory& shared, const Operand& operand, int first, int count, Access access,
                  const Clock& clock, float* values);

/// d[row * n + column] += a[k * kWarpRows + row] * b[k * n + column]
void multiply_add(float* d, const float* a, const float* b, int n);

}  // namespace tilewright::sim
