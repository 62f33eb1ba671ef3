// linear_layout.h: which thread holds which element of a tile, and in which register.
//
// Number a tile's elements in row-major order. Because extents are powers of two, each bit of that
// number belongs to one axis. A layout says, for each bit of the register index, the lane and the warp,
// which bits of the element's number it flips. Take a 4x8 tile, whose numbers are (row << 3) | column:
//
//     registers = {1, 16}         register bit 0 moves one column, and bit 1 two rows
//     lanes     = {2, 4, 8, 0, 0} lane bits 0 and 1 move columns, bit 2 moves one row
//
// Register 3 of lane 5 holds element (1 ^ 16) ^ (2 ^ 8) = 27: row 3, column 3. A zero means that threads
// which differ in that bit hold copies, which is how small tiles and broadcasts are expressed. The map runs
// from the hardware to the tile for that reason: the other direction is not a function.
//
// The map is linear over GF(2), and so is nearly everything that happens to a tile. A reshape changes
// nothing. A transpose permutes bits. A broadcast or a reduction adds or deletes an axis's bits. A swizzled
// shared-memory address is a linear map of the element's number. So each is a BitMap, and the emitter gets
// every index that it needs by composing two of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tilewright {

/// A linear map over GF(2), as the image of each input bit.
struct BitMap {
  std::vector<uint32_t> images;

  int bits() const { return static_cast<int>(images.size()); }
  uint32_t operator()(uint32_t input) const;
  /// First this map, then `next`.
  BitMap then(const BitMap& next) const;
  /// The union of the images.
  uint32_t reach() const;
  /// The input bits that change nothing.
  uint32_t free_bits() const;
  /// An input that gives `output`, with as many high bits clear as possible.
  std::optional<uint32_t> preimage(uint32_t output) const;

  auto operator<=>(const BitMap&) const = default;
};

using Extents = std::vector<int64_t>;

int log2_of(int64_t power_of_two);

/// From an element's number to its index along `axis`.
BitMap coordinate_map(const Extents& shape, int axis);
/// From an element's number to its number after a transpose whose axis i is the old order[i].
BitMap transpose_map(const Extents& shape, const std::vector<int64_t>& order);
/// From an element's number to that in `smaller`, which has the same rank and extent 1 on some axes.
BitMap projection_map(const Extents& shape, const Extents& smaller);

/// Every image is zero or one bit, each bit of the tile appears exactly once, and no register is a copy.
struct LinearLayout {
  BitMap registers;
  BitMap lanes;
  BitMap warps;

  int register_count() const { return 1 << registers.bits(); }
  /// From a thread's index in its role: lanes, then warps.
  BitMap threads() const;
  /// The layout of the tile whose elements `map` numbers. Registers that become copies are dropped.
  LinearLayout then(const BitMap& map) const;
  /// How many consecutive registers hold neighbours along `axis`.
  int run_along(const Extents& shape, int axis) const;
  /// The axis along which neighbouring registers or lanes move; -1 if every thread holds one same element.
  int fastest_axis(const Extents& shape) const;
  std::string str() const;

  auto operator<=>(const LinearLayout&) const = default;
};

/// For each register of `layout`, the register of `source` that holds the element which `map` sends it to.
/// Nothing unless every thread has all those elements itself.
std::optional<BitMap> register_map(const LinearLayout& layout, const BitMap& map, const LinearLayout& source);

BitMap identity_map(int bits);

}  // namespace tilewright
