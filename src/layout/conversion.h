// conversion.h: how a tile gets from one layout to another, by shuffles or through shared memory.
#pragma once

#include "layout/shared_access.h"

namespace tilewright {

/// A thread fetches each of its elements from a lane of its own warp.
struct Shuffles {
  int elements = 1;  ///< That travel in one word.
  BitMap order;      ///< From a position to a register of the result. A word's positions are consecutive.
  BitMap lane;       ///< These two say where the source holds an element's number.
  BitMap source_register;
  BitMap choices;  ///< The source's register bits that differ between threads. All their sums are fetched.
  bool stays = false;  ///< Every thread has its elements already, and only has to choose.
  /// If any, the conversion only swaps these bits of the lane with bits of the register, and there are no
  /// choices.
  std::vector<int> traded;
};

/// Nothing if elements cross warps, or if shared memory is cheaper.
std::optional<Shuffles> plan_shuffles(const LinearLayout& from, const LinearLayout& to, int element_bytes);

/// For a gather, whose elements are those of `kept`, plus any of the bits in `along` that an index chooses.
/// Nothing if that may be in another warp, or in one of more than `most_choices` registers.
std::optional<Shuffles> plan_gather(const LinearLayout& from, const LinearLayout& kept, uint32_t along,
                                    int most_choices);

struct Conversion {
  /// Their offsets are `round * buffer_bytes + offset in the buffer`.
  SharedAccess store;
  SharedAccess load;
  int buffer_bytes = 0;  ///< The same on every GPU.
  int rounds = 1;        ///< A large tile uses the buffer several times.
};

constexpr int kConversionBufferBytes = 32 * 1024;

/// The two layouts hold the same elements, whose numbers may have gaps.
Conversion plan_conversion(const LinearLayout& from, const LinearLayout& to, int element_bytes, int sm = 90,
                           int most_bytes = kConversionBufferBytes);

}  // namespace tilewright
