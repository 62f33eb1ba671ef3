// tidy.h: turns emitted text into what a person would have written, without changing its meaning.
//
//     TW_EACH(box, 1) load(tile_12 + 8192 * box);     becomes     load(tile);
//
// The emitters can then be general. They give every variable a number, and loop over whatever they have.
#pragma once

#include <map>
#include <string>

namespace tilewright {

/// The names that the emitter made up.
class Names {
 public:
  /// A name that no other has. Those of different `scope`s are never seen together; 0 is seen from all.
  std::string fresh(std::string_view wanted, int scope);

  /// Drops the number of each name that no other word of `text` then clashes with.
  std::string shorten(std::string_view text) const;

 private:
  struct Wish {
    std::string stem;
    int scope;
  };

  std::map<std::string, Wish, std::less<>> wishes_;
};

/// Writes each loop of one trip as its body, and drops terms that are zero and parentheses that are doubled.
std::string unroll_single_trips(std::string_view text);

}  // namespace tilewright
