// sample_tiles.h: computes chosen elements of a tile of indices, pointers or masks, without the tile.
#pragma once

#include "ir/builder.h"

namespace tilewright {

/// Whether `tile` follows from ranges and scalars alone.
bool can_sample(const Value& tile);

class TileSampler {
 public:
  /// `coordinates` has an i32 for each axis of the tiles. They are all scalars, or vectors of one length.
  TileSampler(Builder& builder, Values coordinates)
      : builder_(builder), coordinates_(std::move(coordinates)) {}

  /// The elements at those coordinates.
  Value* of(Value* tile) { return at(tile, coordinates_); }

 private:
  /// An axis of extent 1 may have null for its coordinate.
  Value* at(Value* value, const Values& coordinates);
  Value* recompute(const Op& op, const Values& coordinates);

  Builder& builder_;
  Values coordinates_;
  std::map<std::pair<const Value*, Values>, Value*> sampled_;
};

}  // namespace tilewright
