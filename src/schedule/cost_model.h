// cost_model.h: rough prices, in cycles of one Hopper SM and in registers of one thread.
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// In a cycle, the tensor cores multiply this many bytes of either operand, whatever their type.
constexpr int64_t kTensorBytes = 4096;

/// How long an op keeps each unit of the SM busy. Its regions are not counted, except a combiner.
struct Cycles {
  int64_t tensor = 0;
  int64_t special = 0;  ///< Exponentials, logarithms, roots and divisions.
  int64_t arithmetic = 0;

  Cycles& operator+=(const Cycles& other);
  /// The time for which tensor cores would idle if nothing overlapped it.
  int64_t off_tensor() const { return std::max(special, arithmetic); }
};

Cycles cycles_of(const Op& op);
/// One pass through `block`, counting every op at any depth once.
Cycles cycles_of(const Block& block);

/// If the bounds of this `for` are constants.
std::optional<int64_t> trip_count(const Op& loop);

int registers_of(const Type& tile, int warps);
/// What a thread holds while the dots in `block` run: their sums, their register operands, and indices.
int register_pressure(const Block& block, int warps);
/// The most that any loop of the kernel needs, or its code outside loops.
int register_pressure(const Kernel& kernel, int warps);
/// The most that it needs at a reduction or a scan outside loops, where many tiles may be live.
int pressure_of_sums(const Kernel& kernel, int warps);
/// Whether a kernel without dots holds more loaded or carried data at once than its threads have registers
/// for.
bool outgrows_registers(const Kernel& kernel, int warps);

}  // namespace tilewright
