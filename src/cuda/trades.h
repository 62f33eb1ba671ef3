// trades.h: changes of layout in which lanes swap halves of their words.
#pragma once

#include "cuda/emitter.h"
#include "layout/conversion.h"

namespace tilewright {

/// A tile's registers as 32-bit words, which are in the result's order once they have been traded.
class Trades {
 public:
  Trades(const LinearLayout& from, const LinearLayout& to, const Shuffles& plan);

  /// Fills the array `words` from `source`.
  void pack(Emitter& e, const Value& source, const std::string& words) const;
  /// Trades within `count` words from the pointer `words`. The traded bits must be below that count.
  void trade(Emitter& e, const std::string& words, int count) const;

 private:
  const Shuffles plan_;
  BitMap sources_;                                    ///< From a position to the source's register.
  std::vector<std::pair<uint32_t, uint32_t>> swaps_;  ///< A bit of the word's index, and one of the lane's.
};

}  // namespace tilewright
