// tiling.h: one way to re-tile a kernel, as a value.
#pragma once

#include "grid/tiled_kernel.h"

namespace tilewright {

struct TilingStep {
  /// In the order in which they apply.
  enum class Kind : uint8_t {
    Split,      ///< Along `axis` of the main store.
    Merge,      ///< Along the coordinate `axis`.
    Deepen,     ///< Jams the iterations of chains of dots.
    Cut,        ///< The reverse.
    Jam,        ///< Jams those of loops without dots.
    Stages,     ///< And prefetches them through a ring.
    Transpose,  ///< Its factor means nothing.
    Resident,   ///< The most programs that an SM may hold at once.
    Warps,
  };

  Kind kind = Kind::Merge;
  int64_t factor = 1;
  int axis = 0;

  auto operator<=>(const TilingStep&) const = default;
};

/// Without steps, it is the user's own.
struct Tiling {
  std::vector<TilingStep> steps;

  /// 1 if it has no such step.
  int64_t factor(TilingStep::Kind kind, int axis = 0) const;
  bool has(TilingStep::Kind kind) const;
  /// Itself if `factor` is 1, but for a number of warps.
  Tiling with(TilingStep::Kind kind, int64_t factor, int axis = 0) const;

  /// Halves its depth, or else its largest merge. False if it enlarges nothing.
  bool halve();

  /// That the user's tiles are as good, such as "own-tiles:merge2@0:merge4@1:warps8". Denying it asks for
  /// this tiling.
  std::string assumption() const;
  /// Nothing for an assumption of another kind.
  static std::optional<Tiling> named_by(const std::string& assumption);

  auto operator<=>(const Tiling&) const = default;
};

/// A Refusal, and the step that met it.
struct RefusedStep {
  TilingStep step;
  std::string reason;
};

/// Gives a remark for each step. Throws a RefusedStep.
std::vector<Remark> apply(const Tiling& tiling, TiledKernel& tiled);

}  // namespace tilewright
