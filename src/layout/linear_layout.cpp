#include "layout/linear_layout.h"

#include <algorithm>
#include <bit>

#include "support/error.h"

namespace tilewright {
namespace {

/// The position of the lowest bit of `axis` in an element's number.
int shift_of(const Extents& shape, size_t axis) {
  int shift = 0;
  for (size_t later = axis + 1; later < shape.size(); ++later) shift += log2_of(shape[later]);
  return shift;
}

/// Moves the bits of each axis to `shift(axis)`, or drops them where that is negative.
template <class Shift>
BitMap move_axes(const Extents& shape, Shift shift) {
  BitMap map;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int to = shift(axis);
    for (int bit = 0; bit < log2_of(shape[axis]); ++bit) map.images.push_back(to < 0 ? 0 : 1U << (to + bit));
  }
  return map;
}

}  // namespace

uint32_t BitMap::operator()(uint32_t input) const {
  uint32_t output = 0;
  for (int bit = 0; bit < bits(); ++bit)
    if ((input >> bit & 1) != 0) output ^= images[bit];
  return output;
}

BitMap BitMap::then(const BitMap& next) const {
  BitMap composed = *this;
  for (uint32_t& image : composed.images) image = next(image);
  return composed;
}

uint32_t BitMap::reach() const {
  uint32_t all = 0;
  for (uint32_t image : images) all |= image;
  return all;
}

uint32_t BitMap::free_bits() const {
  uint32_t mask = 0;
  for (int bit = 0; bit < bits(); ++bit)
    if (images[bit] == 0) mask |= 1U << bit;
  return mask;
}

// Gaussian elimination, on pairs of an output and an input that gives it.
std::optional<uint32_t> BitMap::preimage(uint32_t output) const {
  std::vector<std::pair<uint32_t, uint32_t>> pivots;
  const auto reduce = [&](uint32_t out, uint32_t in) {
    for (const auto& [pivot, source] : pivots) {
      if ((out & std::bit_floor(pivot)) == 0) continue;
      out ^= pivot;
      in ^= source;
    }
    return std::pair(out, in);
  };
  for (int bit = 0; bit < bits(); ++bit)
    if (const auto row = reduce(images[bit], 1U << bit); row.first != 0) pivots.push_back(row);
  const auto [rest, input] = reduce(output, 0);
  return rest == 0 ? std::optional(input) : std::nullopt;
}

int log2_of(int64_t power_of_two) { return std::countr_zero(static_cast<uint64_t>(power_of_two)); }

BitMap identity_map(int bits) { return coordinate_map({int64_t{1} << bits}, 0); }

BitMap coordinate_map(const Extents& shape, int axis) {
  return move_axes(shape, [&](size_t each) { return static_cast<int>(each) == axis ? 0 : -1; });
}

BitMap transpose_map(const Extents& shape, const std::vector<int64_t>& order) {
  Extents permuted;
  for (int64_t axis : order) permuted.push_back(shape[axis]);
  return move_axes(shape, [&](size_t axis) {
    return shift_of(permuted, std::ranges::find(order, static_cast<int64_t>(axis)) - order.begin());
  });
}

BitMap projection_map(const Extents& shape, const Extents& smaller) {
  return move_axes(shape, [&](size_t axis) { return smaller[axis] == 1 ? -1 : shift_of(smaller, axis); });
}

BitMap LinearLayout::threads() const {
  BitMap map = lanes;
  map.images.insert(map.images.end(), warps.images.begin(), warps.images.end());
  return map;
}

LinearLayout LinearLayout::then(const BitMap& map) const {
  LinearLayout layout{registers.then(map), lanes.then(map), warps.then(map)};
  std::erase(layout.registers.images, 0);
  return layout;
}

int LinearLayout::run_along(const Extents& shape, int axis) const {
  const BitMap along = registers.then(coordinate_map(shape, axis));
  int bit = 0;
  while (bit < along.bits() && along.images[bit] == 1U << bit) ++bit;
  return 1 << bit;
}

int LinearLayout::fastest_axis(const Extents& shape) const {
  const int rank = static_cast<int>(shape.size());
  for (const BitMap* level : {&lanes, &registers, &warps}) {
    for (uint32_t image : level->images) {
      for (int axis = 0; axis < rank; ++axis) {
        // A vector that covers its whole axis leaves the lanes to the next one.
        const uint32_t step = coordinate_map(shape, axis)(image);
        if (step == 0) continue;
        for (int dense = 0; dense < rank && step == 1; ++dense)
          if (shape[dense] > 1 && run_along(shape, dense) == shape[dense]) return dense;
        return axis;
      }
    }
  }
  return -1;
}

std::string LinearLayout::str() const {
  const auto list = [](const BitMap& map) {
    std::string text;
    for (uint32_t image : map.images) text += cat(text.empty() ? "" : " ", image);
    return "[" + text + "]";
  };
  return cat("registers ", list(registers), " lanes ", list(lanes), " warps ", list(warps));
}

std::optional<BitMap> register_map(const LinearLayout& layout, const BitMap& map,
                                   const LinearLayout& source) {
  if (layout.threads().then(map) != source.threads()) return std::nullopt;
  BitMap result;
  for (uint32_t image : layout.registers.images) {
    const auto found = source.registers.preimage(map(image));
    if (!found) return std::nullopt;
    result.images.push_back(*found);
  }
  return result;
}

}  // namespace tilewright
