// loaded_epilogues.h: finds arithmetic after dots that is better done in the layout of memory.
//
// A dot's result passes its layout on to all that it meets, and each loaded tile is then converted. Where
// those outnumber the results, it is cheaper to convert the results.
#pragma once

#include <unordered_set>

#include "analysis/uses.h"

namespace tilewright {

/// For each op of such an epilogue, the load whose layout it takes. `recomputed` tiles are free in any
/// layout.
std::unordered_map<const Op*, const Op*> find_loaded_epilogues(
    const std::vector<Op*>& ops, const Uses& uses, const std::unordered_set<const Value*>& recomputed);

}  // namespace tilewright
