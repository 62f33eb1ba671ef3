// cubin.h: what a cubin says about its kernels, whichever compiler made it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

/// The widths of one kind of access, summed over the code. ptxas counts spills so, and not as they run.
struct AccessBytes {
  int64_t stores = 0;
  int64_t loads = 0;
};

struct CubinKernel {
  std::string name;
  int registers = 0;
  int64_t static_shared_bytes = 0;  ///< A launch may add more.
  int64_t frame_bytes = 0;          ///< A thread's local memory: spills and arrays together.
  AccessBytes local_spills;
  AccessBytes shared_spills;
  AccessBytes local_arrays;   ///< Every access to local memory that is no spill.
  AccessBytes local_unknown;  ///< Spills and arrays that a list of over 8191 spills leaves mixed.
  std::vector<int> parameter_bytes;
  int max_threads = 0;  ///< In a block. 0 if the kernel sets no bound.
};

struct Cubin {
  int sm = 0;
  bool is_tile = false;  ///< Assembled from Tile IR.
  std::vector<CubinKernel> kernels;
};

/// Throws UserError, naming `file`, if `bytes` are no whole cubin for sm_70 or later.
Cubin read_cubin(std::string_view bytes, const std::string& file);

}  // namespace tilewright
