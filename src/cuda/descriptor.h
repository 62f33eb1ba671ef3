// descriptor.h: how tensor cores find an operand in shared memory.
#pragma once

#include "cuda/emitter.h"

namespace tilewright {

/// A shared operand of wgmma or tcgen05. `depth_axis` is the one that the dot sums over.
class Descriptor {
 public:
  Descriptor(const Value& tile, int depth_axis)
      : layout_(shared_layout_of(tile.type)), depth_axis_(depth_axis) {}

  bool transposed() const { return layout_.inner_axis != depth_axis_; }

  /// `groups` maps the warp to its group's first index along the axis that is not summed over.
  std::string make(const std::string& address, const BitMap& groups) const {
    const std::string offset = mapping(bytes(groups, 1 - depth_axis_, 1), "warp");
    return cat("matrix_descriptor(", address, offset == "0" ? "" : " + " + offset, ", ", layout_.row_bytes,
               ", ", transposed() ? layout_.panel_bytes() : 0, ")");
  }

  /// Where the hardware ignores the distance between panels, this writes what CuTe does.
  std::string make_for_tcgen05(const std::string& address) const {
    const int panel_bytes = !transposed() ? 16 : layout_.panels > 1 ? layout_.panel_bytes() : 0;
    return cat("tensor_descriptor(", address, ", ", layout_.row_bytes, ", ", panel_bytes, ")");
  }

  /// What to add to it for step `k` of the sum and for `block` along the other axis.
  std::string moved(const BitMap& steps, const BitMap& blocks, const std::string& block) const {
    return mapping(bytes(steps, depth_axis_, 16), "k", bytes(blocks, 1 - depth_axis_, 16), block);
  }

 private:
  BitMap bytes(BitMap indices, int axis, int unit) const {
    for (uint32_t& image : indices.images) {
      const auto index = static_cast<int>(image);
      image = (axis == layout_.inner_axis ? layout_.plain_offset(0, index) : layout_.plain_offset(index, 0)) /
              unit;
    }
    return indices;
  }

  SharedLayout layout_;
  int depth_axis_;
};

/// From a loop index to `first * index`, for the indices whose image is below `limit`.
inline BitMap multiples(int64_t first, int64_t limit) {
  BitMap map;
  for (int64_t step = first; step < limit; step *= 2) map.images.push_back(static_cast<uint32_t>(step));
  return map;
}

}  // namespace tilewright
