#include "sim/tensor_map.h"

#include <algorithm>
#include <bit>

#include "sim/call.h"
#include "sim/shared_memory.h"

namespace tilewright::sim {

void check_tensor_map(const TensorMapFields& map, int index) {
  const auto require = [&](bool holds, const auto&... what) {
    if (!holds) throw KernelFault(cat("tensor map ", index, " cannot be encoded: ", what...));
  };
  require(map.rank >= 2 && map.rank <= 5, "it has ", map.rank, " axes, not 2 to 5");
  require(std::has_single_bit<unsigned>(map.element_bytes) && map.element_bytes <= 8, "its elements have ",
          map.element_bytes, " bytes");
  require(map.address % 16 == 0, "its address is no multiple of 16");
  for (int axis = 0; axis < map.rank; ++axis) {
    require(map.extents[axis] >= 1 && map.extents[axis] <= uint64_t{1} << 32, "the extent of axis ", axis,
            " is ", map.extents[axis], ", not 1 to 2^32");
    require(map.box[axis] >= 1 && map.box[axis] <= 256, "the box has ", map.box[axis], " elements on axis ",
            axis, ", not 1 to 256");
    if (axis == 0) continue;
    const uint64_t stride = map.strides[axis - 1];
    require(stride % 16 == 0 && stride < uint64_t{1} << 40, "the stride of axis ", axis, " is ", stride,
            ", not a multiple of 16 below 2^40");
  }
  const int row = static_cast<int>(map.box[0]) * map.element_bytes;
  const int swizzle = map.swizzle_bytes;
  require(row % 16 == 0, "a row of the box has ", row, " bytes, not a multiple of 16");
  require(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128, "there is no swizzle of ",
          swizzle, " bytes");
  require(swizzle == 0 || row <= swizzle, "a row of the box has ", row, " bytes, more than the swizzle's ",
          swizzle);
  require(box_bytes(map) <= 228 * 1024, "the box has ", box_bytes(map), " bytes, more than shared memory");
  if (row < swizzle)
    throw Unsupported(
        cat("tensor map ", index, ": the simulator has no model of rows narrower than the swizzle"));
}

uint64_t box_bytes(const TensorMapFields& map) {
  uint64_t bytes = map.element_bytes;
  for (int axis = 0; axis < map.rank; ++axis) bytes *= map.box[axis];
  return bytes;
}

std::vector<Chunk> chunks_of_box(const TensorMapFields& map, const int32_t* at, uint32_t offset) {
  const int64_t first_byte = int64_t{at[0]} * map.element_bytes;
  if (first_byte % 16 != 0)
    misuse("starts its box ", first_byte, " bytes into a row, which is no multiple of 16");
  const int64_t row_bytes = int64_t{map.box[0]} * map.element_bytes;
  const auto tensor_row_bytes = static_cast<int64_t>(map.extents[0] * map.element_bytes);

  const uint64_t bytes = box_bytes(map);
  std::vector<Chunk> chunks;
  chunks.reserve(bytes / 16);
  for (uint64_t row = 0; row < bytes / row_bytes; ++row) {
    uint64_t address = map.address;  // It wraps around 2^64, as on the card.
    bool row_inside = true;
    uint64_t rest = row;
    for (int axis = 1; axis < map.rank; ++axis) {
      const uint64_t index = int64_t{at[axis]} + rest % map.box[axis];
      rest /= map.box[axis];
      row_inside = row_inside && index < map.extents[axis];
      address += index * map.strides[axis - 1];
    }
    for (int64_t byte = first_byte; byte < first_byte + row_bytes; byte += 16, offset += 16) {
      const uint32_t inside =
          row_inside && byte >= 0 ? std::clamp<int64_t>(tensor_row_bytes - byte, 0, 16) : 0;
      chunks.push_back({address + byte, swizzled(offset, map.swizzle_bytes), inside});
    }
  }
  return chunks;
}

}  // namespace tilewright::sim
