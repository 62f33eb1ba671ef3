// tensor_map.h: which bytes TMA moves for one box.
#pragma once

#include <cstdint>
#include <vector>

#include "launch/launch_plan.h"

namespace tilewright::sim {

/// Throws a KernelFault where cuTensorMapEncodeTiled would refuse `map`, which is the launch's `index`th.
void check_tensor_map(const TensorMapFields& map, int index);

/// Sixteen bytes of a box.
struct Chunk {
  uint64_t address;  ///< In global memory.
  uint32_t offset;   ///< In shared memory, after swizzling.
  uint32_t inside;   ///< How many of its bytes, from the first, lie within the tensor.
};

uint64_t box_bytes(const TensorMapFields& map);

/// The box at coordinates `at`, for a tile that starts at `offset` in shared memory.
std::vector<Chunk> chunks_of_box(const TensorMapFields& map, const int32_t* at, uint32_t offset);

}  // namespace tilewright::sim
