// tensor_hardware.h: what a kernel asks of Blackwell's tensor cores and their memory.
#pragma once

#include "device/types.h"

namespace tw::sim {

/// How a warp's registers lie in tensor memory. PTX names these shapes 32x32b, 16x32bx2 and so on.
enum class TensorShape : u8 { Rows, HalfRows, Bits64, Bits128, Bits256 };

/// A tcgen05.ld or a tcgen05.st.
struct TensorMove {
  bool stores;
  TensorShape shape;
  u32 address;
  u32* words;
  int count;
  u32 second_half = 0;  ///< For HalfRows: how many columns further on lanes 16 to 31 begin.
  bool packs = false;   ///< A word stands for the low halves of two columns.
};

/// PTX's `.kind`, with the number of elements that share a scale.
enum class TensorKind : u8 { F16, TF32, F8, I8, ScaledF8, ScaledF4By32, ScaledF4By16 };

/// A tcgen05.mma.
struct TensorProduct {
  TensorKind kind;
  u32 accumulator;
  u64 a;  ///< A matrix descriptor, or an address in tensor memory.
  u64 b;
  u32 descriptor;  ///< Of the instruction.
  bool accumulate;
  bool a_in_tensor_memory = false;
  int blocks = 1;  ///< PTX's `.cta_group`.
  u32 a_scales = 0;
  u32 b_scales = 0;
};

}  // namespace tw::sim
