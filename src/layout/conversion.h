// conversion.h: how a tile gets from one layout to another, by shuffles or through shared memory.
#pragma once

#include "layout/shared_access.h"

namespace tilewright {

/// A thread fetches each of its elements from a lane of its own warp.
struct Shuffles {
  int elements = 1;  ///< That travel in one word.
  BitMap order;      ///< From a position to a register of the result. A word's positions are consecutive.
  /// Where an element's number is found in the source. If a thread's index takes part in choosing the
  /// register, every register that it could choose is fetched.
  BitMap lane;
  BitMap source_register;
  bool stays = false;  ///< Every thread has its elements already, and only has to choose.
};

/// Nothing if elements cross warps, or if shared memory is cheaper.
std::optional<Shuffles> plan_shuffles(const LinearLayout& from, const LinearLayout& to, int element_bytes);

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
