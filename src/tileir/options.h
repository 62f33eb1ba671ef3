// options.h: what a user may ask of the Tile IR backend.
#pragma once

#include <optional>
#include <set>
#include <string>

namespace tilewright {

struct TileOptions {
  int sm = 90;
  int minor_version = 3;  ///< Of the bytecode: 2 or 3.
  int occupancy = 0;      ///< Blocks on an SM. 0 leaves it to choose_occupancy.
  int num_ctas = 1;
  int num_warps = 4;
  int num_stages = 3;
  bool line_info = true;
  bool raise_views = true;
  std::optional<bool> chunk;  ///< Unset, the kernel decides.
  bool approximate = false;
  bool flush_to_zero = false;
  std::optional<bool> merge, split, jam, transpose;  ///< As in NativeOptions.
  std::set<std::string> denied;                      ///< The assumptions that this variant may not make.
};

}  // namespace tilewright
