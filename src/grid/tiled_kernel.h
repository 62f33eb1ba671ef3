// tiled_kernel.h: a kernel on a virtual grid, while it is being re-tiled.
//
// The virtual grid may have any number of axes, the tile coordinates. `program_id {axis = k}` gives
// coordinate k, and the host knows its extent as an expression of the user's launch. At first they are the
// user's three axes. What the kernel needs to know of a grid, the user's own included, comes in added
// parameters.
#pragma once

#include <array>

#include "analysis/assumptions.h"
#include "ir/builder.h"
#include "support/remark.h"

namespace tilewright {

/// What every re-tiled variant assumes. Without it, the kernel keeps the user's tiles.
inline constexpr const char* kRetilable = "retilable";

/// Thrown by a transformation that does not apply. The kernel that it worked on is then of no use.
struct Refusal {
  std::string reason;
};

/// " on line N", for reasons.
std::string on_line(const Op& op);

class TiledKernel {
 public:
  TiledKernel(const Kernel& user, std::set<std::string> denied);
  TiledKernel(const TiledKernel& other);
  TiledKernel& operator=(const TiledKernel&) = delete;
  TiledKernel(TiledKernel&&) = default;
  TiledKernel& operator=(TiledKernel&&) = default;
  ~TiledKernel() = default;

  Kernel kernel;
  Assumptions host;

  int coordinates() const { return static_cast<int>(names_.size()); }
  /// For people, such as "program_id(0) // 4".
  const std::string& name(int coordinate) const { return names_[coordinate]; }
  ExprId extent(int coordinate) const { return extents_[coordinate]; }
  /// The value of each coordinate, or null where nothing reads it.
  Values ids() const;

  /// Inserts ahead of all other ops.
  Builder at_start() const { return Builder::before(*kernel.body->ops.front()); }
  Value* make_id(Builder& builder, int coordinate) const;
  /// An i32 that equals `expr`, which is one value in a launch.
  Value* value_of(Builder& builder, ExprId expr);

  void redefine(int coordinate, ExprId extent, std::string name);
  /// Adds a coordinate that counts faster than `slower`, along the same axis of the real grid.
  int add_coordinate(int slower, ExprId extent, std::string name);
  /// The coordinates, fastest first.
  std::vector<int> order() const;
  /// Has them count in that order along x alone.
  void flatten(std::vector<int> order) { order_ = {std::move(order), {}, {}}; }
  /// Has that one count along x alone, the next along y, and the others along z.
  void put_along_x(int coordinate);
  /// Adds a guard of kRetilable.
  void require(ExprId expr, int64_t low, int64_t high, const std::string& claim);

  /// Computes the coordinates from real program ids, with at most `most_programs` along x.
  void lay_on_grid(int64_t most_programs);
  /// Makes the plan of that kernel one for the user's launch.
  void finish(LaunchPlan& plan);

 private:
  std::vector<std::string> names_;
  std::vector<ExprId> extents_;
  std::array<std::vector<int>, 3> order_;  ///< The coordinates along each real axis, fastest first.
  std::vector<ExprId> added_;
  std::vector<ExprId> grid_;
};

}  // namespace tilewright
