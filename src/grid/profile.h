// profile.h: counts of a program's bytes and operations, and the coordinates that each of them depends on.
//
// Merging multiplies just the counts that depend on the merged coordinate. So one profile prices every
// tiling, and only the winners need be built.
#pragma once

#include "analysis/dependence.h"
#include "grid/tiled_kernel.h"

namespace tilewright {

/// An amount for one program, and the coordinates along which neighbours need their own.
struct Count {
  double amount = 0;
  Dependence::Set along = 0;
};

/// Elementwise ops on tiles of one size.
struct Arithmetic {
  Count elements;
  double ops = 0;
};

struct AccessProfile {
  Count elements;
  int element_bytes = 0;
  int vector = 1;  ///< The most elements that one instruction can move.
  Count run;       ///< Bytes that are contiguous, and the coordinates along which neighbours continue them.
  bool run_goes_on = false;  ///< The next iteration continues them too.
  bool is_load = false;
  bool is_gather = false;  ///< Its addresses are loaded.
  bool in_branch = false;  ///< No jam starts it early.
  bool repeats = false;    ///< An earlier loop of the program has loaded from the same argument.
};

struct DotProfile {
  Count rows, columns;
  double depth = 0;
  int element_bytes = 0;
  bool on_tensor_cores = true;
  /// Whether each operand could not go from memory straight to wgmma's shared memory.
  std::array<bool, 2> needs_registers{};
  bool unpacks_second = false;  ///< That operand is quantized.
};

/// One pass through a loop, or through the code outside loops, without the loops in it.
struct Scope {
  enum class Kind : uint8_t { Other, ChainOfDots, StreamOfLoads, RescaledProduct };

  Kind kind = Kind::Other;
  int parent = -1;
  std::optional<ExprId> trips;  ///< One value in a launch. Nothing if the host cannot tell.
  Dependence::Set length = 0;   ///< What its length depends on.
  Dependence::Set turns = 0;    ///< Along these, merged programs take turns for their last iterations.
  std::vector<AccessProfile> accesses;
  std::vector<DotProfile> dots;
  std::vector<Arithmetic> arithmetic;
  std::vector<Count> reductions;  ///< The elements of their results.
  std::vector<Count> held;        ///< Bytes of accumulators and other tiles that are live throughout.
  int scalar_ops = 0;
  bool reduces_its_state = false;  ///< Each iteration sums a tile that the one before gave.
};

struct Profile {
  std::vector<Scope> scopes;     ///< The first is the code outside loops.
  std::vector<ExprId> extents;   ///< By coordinate.
  Dependence::Set read = 0;      ///< The coordinates that the kernel reads.
  Dependence::Set unshared = 0;  ///< Those along which neighbours share neither operand of some dot.
  const Op* unshared_dot = nullptr;
  /// Those along which they share one only if they agree on keys (find_sharing.h), and those along which they
  /// do so or take turns. The counts take them to agree.
  Dependence::Set keyed = 0, provisional = 0;
  /// About how many sets of programs agree, judging by the range that they search.
  std::optional<ExprId> keys;
  std::vector<Count> tiles{{1}};  ///< The elements of each tile.
  /// For a profile of programs that are split in two, the coordinate of the parts.
  std::optional<int> parts;

  bool has_dots() const;
  bool has(Scope::Kind kind) const;
};

/// Its expressions are those of `host`, which must extend that of `tiled`. Nothing tells how many neighbours
/// load the same key, so those are taken to agree only if `loads_agree`.
Profile profile_of(const TiledKernel& tiled, Assumptions& host, bool loads_agree = false);

}  // namespace tilewright
