// launch_plan.h: all that the host must do to launch one compiled variant of a kernel.
//
// The compiler may assume facts about a launch, such as "this stride is a multiple of 16 bytes" or "this
// offset never leaves int32". Each becomes guards: tests on a small program of HostExprs, which is
// evaluated at every launch. An expression stands for every value that something takes anywhere in
// the grid, so it evaluates to an interval. If a guard fails, the launcher compiles the kernel again
// with that guard's assumption denied. A variant that assumes nothing has no guards.
//
// A guard that `selects` chooses among shapes of the kernel, such as its tilings. The plan's other guards say
// nothing of the shape that it leads to, so the first such guard that fails is denied alone.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/launch.h"

namespace tilewright {

/// An index into LaunchPlan::exprs. Operands come before their users.
using ExprId = int;

struct HostExpr {
  /// Arithmetic is exact. Bounds that leave int64 make the interval unbounded, which fails every guard.
  enum class Kind : uint8_t {
    Constant,  ///< `number`
    Argument,  ///< the integer or address in argument `number`
    GridSize,  ///< the user's grid along axis `number`
    Add,
    Sub,
    Mul,
    Div,  ///< truncates; unbounded if the divisor may be zero
    Rem,  ///< has the dividend's sign; unbounded if the divisor may be zero
    Min,
    Max,
    Union,  ///< whatever lhs or rhs may be
    Span,   ///< from the least lhs to the greatest rhs; just the least lhs if that would be empty
    Upper,  ///< the greatest lhs
    Wrap,   ///< lhs if all of it fits a signed integer of `number` bits, else that type's whole range
  };

  Kind kind = Kind::Constant;
  int64_t number = 0;
  ExprId lhs = -1;
  ExprId rhs = -1;

  auto operator<=>(const HostExpr&) const = default;
};

struct Guard {
  enum class Kind : uint8_t {
    Within,    ///< all of `expr` is in [a, b]
    Multiple,  ///< `expr` is one value, and a multiple of a
    Disjoint,  ///< the bytes that the kernel can reach through arguments a and b do not overlap
  };

  Kind kind = Kind::Within;
  ExprId expr = -1;
  int64_t a = 0;
  int64_t b = 0;
  std::string assumption;  ///< What to deny if it fails. It holds no comma or space.
  std::string claim;       ///< For people: "mm.py:12: the row stride is a multiple of 16 bytes".
  bool selects = false;    ///< Such guards come first in a plan, and depend on no pointer.
  bool is_advice = false;  ///< It selects a faster variant, and this one would be right without it.
  /// For Disjoint, `expr` holds the offsets of all bytes that are reached from a, and this those from b.
  /// Where either is missing or unbounded, the argument's whole storage counts.
  ExprId other = -1;
};

/// The arguments of cuTensorMapEncodeTiled. Axes are innermost first. Where the guards hold, each
/// expression is one value. Elements outside the extents read as zero.
struct TensorMapRecipe {
  ExprId address = -1;
  int element_bytes = 0;
  std::vector<ExprId> extents;
  std::vector<ExprId> strides;  ///< In bytes, for every axis but the first.
  std::vector<int> box;
  int swizzle_bytes = 0;  ///< 0, 32, 64 or 128.
};

/// With more rounds than this, evening them saves few blocks.
inline constexpr int kMostEvenRounds = 4;

/// The entry point takes the user's arguments, then the added ones, then the tensor maps by value, then, if
/// it is persistent, its grid as three i32 and the number of its counter (see program_counters.h).
struct LaunchPlan {
  std::string entry;
  std::vector<std::string> parameters;  ///< The user's: "ptr", or a scalar type such as "i32" or "bf16".
  int threads = 0;
  int shared_bytes = 0;
  int cluster = 1;  ///< Blocks in a cluster, along x. The kernel declares it too.
  /// Launch only as many blocks, along x, as can be resident at once in whole clusters, and no more
  /// than there are programs. Otherwise launch a block for each program.
  bool persistent = false;
  /// If those blocks need up to kMostEvenRounds rounds, launch the fewest that need no more. The last
  /// round is then as full as the others, and they have fewer blocks to share the memory system with.
  bool even_rounds = false;
  /// Its blocks can take over those that have not started. So launch one for each program, and count on no
  /// counter, unless some SMs are to stay free.
  bool takes_over = false;
  /// The kernel makes pointers out of loaded values, so it may reach memory that no argument points to.
  bool loads_pointers = false;
  int64_t most_programs = INT32_MAX;  ///< Along x. Only Tile IR allows fewer than the driver does.
  std::vector<HostExpr> exprs;
  std::vector<Guard> guards;
  std::vector<TensorMapRecipe> tensor_maps;
  /// For a re-tiled kernel, the three sizes of the grid that runs in place of the user's.
  std::vector<ExprId> grid;
  std::vector<ExprId> added_arguments;  ///< Each an i32, such as a size of the user's grid.
};

/// A TensorMapRecipe with its expressions evaluated.
struct TensorMapFields {
  uint64_t address = 0;
  int element_bytes = 0;
  int rank = 0;
  std::array<uint64_t, 5> extents{};
  std::array<uint64_t, 4> strides{};
  std::array<uint32_t, 5> box{};
  int swizzle_bytes = 0;
};

}  // namespace tilewright
