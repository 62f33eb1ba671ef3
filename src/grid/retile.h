// retile.h: compiles a kernel with the tiles that suit a launch, whatever block sizes its author chose.
//
// The first variant keeps the user's tiles, and has a guard for each tiling that some launch would gain from.
// A launch that fails one gets the variant that denies it, which is re-tiled so. docs/retiling.md has the
// whole story.
#pragma once

#include "grid/choose_tilings.h"

namespace tilewright {

struct BackendLimits {
  int64_t most_programs = INT32_MAX;  ///< Along x.
  /// Whether it follows trees (fix_sum_trees.h), and can be told a dot's unit. If not, a kernel whose bits
  /// depend on those keeps its tiles.
  bool fixes_sums = true;
  bool shares_dots = true;  ///< Between two blocks, where the GPU can.
  /// Gives the sums of a kernel without dots the trees that its own layouts have, in place of a guess.
  void (*fit_trees)(Kernel&, const NativeOptions&) = nullptr;
  /// Whether this variant would copy more of its tiles by elements than its threads can hold. The price takes
  /// them to be aligned, which only a launch can tell.
  bool (*copies_too_much)(const Kernel&, const NativeOptions&) = nullptr;
};

/// What one variant hands to a backend, and what must be added to the backend's result.
class Retiling {
 public:
  Retiling(const Kernel& kernel, const NativeOptions& options, BackendLimits limits = {});

  /// `backend` is called with a kernel and options, and gives something that has a `launch` and `remarks`.
  template <class Backend>
  auto compile(const Backend& backend) {
    auto program = [&] {
      try {
        return backend(tiled_ ? tiled_->kernel : written_, tiled_ ? tiled_options_ : options_);
      } catch (const OutOfResources& lack) {
        if (!tiled_) throw;
        keep_own_tiles(cat("the new ones run ", lack.what()));
        return backend(written_, options_);
      }
    }();
    finish(program.launch, program.remarks);
    return program;
  }

 private:
  void build(const Tiling& tiling, int64_t most_programs);
  void build_within(Tiling tiling, const BackendLimits& limits);
  /// Gives whether it has changed the grid.
  bool lay_out_for_pairs(int64_t most_programs);
  void keep_own_tiles(const std::string& reason);
  void finish(LaunchPlan& plan, std::vector<Remark>& remarks);

  Kernel written_;
  NativeOptions options_, tiled_options_;
  std::optional<TiledKernel> tiled_;
  std::optional<Assumptions> selection_;
  std::vector<Remark> remarks_;
  int least_shared_bytes_ = 0;
};

/// What a kernel does to its data, without the arithmetic on indices. Kernels that were written for different
/// block sizes have one outline if they were re-tiled alike.
std::string outline_of(const Kernel& kernel);

}  // namespace tilewright
