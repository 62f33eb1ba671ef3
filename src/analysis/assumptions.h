// assumptions.h: facts about a launch that the compiler relies on and the host checks.
//
// launch/launch_plan.h explains guards and variants. This is the compiler's side: it turns IR values
// into host expressions, and collects the guards of the variant being compiled.
#pragma once

#include <set>
#include <tuple>

#include "ir/ir.h"
#include "launch/launch_plan.h"

namespace tilewright {

/// The values that are the same throughout a launch, and that the host can compute. It remembers its answers.
class LaunchConstants {
 public:
  bool contains(const Value& value);

 private:
  std::unordered_map<const Value*, bool> known_;
};

inline bool is_launch_constant(const Value& value) { return LaunchConstants().contains(value); }

class Assumptions {
 public:
  explicit Assumptions(std::set<std::string> denied) : denied_(std::move(denied)) {}

  /// False in the variants that are compiled because a guard of `assumption` failed. Denying "all" gives a
  /// kernel that any launcher can start: whatever needs the host's help must ask here first.
  bool allows(const std::string& assumption) const {
    return !denied_.contains(assumption) && !denied_.contains("all");
  }
  void add(Guard guard);

  ExprId constant(int64_t number) { return intern({HostExpr::Kind::Constant, number}); }
  ExprId grid_size(int axis) { return intern({HostExpr::Kind::GridSize, axis}); }
  ExprId combine(HostExpr::Kind kind, ExprId lhs, ExprId rhs);
  ExprId divide_up(ExprId dividend, int64_t divisor);
  /// The greatest value that `range` takes.
  ExprId greatest(ExprId range) { return intern({HostExpr::Kind::Upper, 0, range}); }
  std::optional<int64_t> as_constant(ExprId id) const;
  /// Bounds every element of an integer, or gives a pointer parameter's address. Nothing if the value
  /// depends on memory, or on an op that the host cannot follow.
  std::optional<ExprId> range_of(const Value& value);

  /// For a kernel that is launched otherwise than the user asked: from now on, this size of its grid or this
  /// argument is `value`, an expression of the user's launch.
  void bind(HostExpr::Kind grid_size_or_argument, int64_t number, ExprId value) {
    bound_[{grid_size_or_argument, number}] = value;
  }
  /// Starts again for the user's own launch. Only the expressions stay.
  void forget() {
    bound_.clear();
    guards_.clear();
    checked_.clear();
  }
  /// Takes over the guards and expressions of `plan`, that of such a kernel, for `finish` to give them back.
  void absorb(LaunchPlan& plan);

  /// Moves the guards into `plan`, with just the expressions that they and the rest of it need.
  void finish(LaunchPlan& plan);

 private:
  using Cache = std::unordered_map<const Value*, std::optional<ExprId>>;

  ExprId intern(const HostExpr& expr);
  std::optional<ExprId> range_of(const Value& value, Cache& cache);
  std::optional<ExprId> compute_range(const Value& value, Cache& cache);

  std::set<std::string> denied_;
  std::vector<HostExpr> exprs_;
  std::map<HostExpr, ExprId> ids_;
  std::map<HostExpr, ExprId> bound_;
  std::vector<Guard> guards_;
  std::set<std::tuple<Guard::Kind, ExprId, int64_t, int64_t, std::string>> checked_;  ///< By those guards.
};

}  // namespace tilewright
