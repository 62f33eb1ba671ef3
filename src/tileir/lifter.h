// lifter.h: the state that the parts of `lift` share.
#pragma once

#include "support/limits.h"
#include "tileir/lift.h"
#include "tileir/tiles.h"

namespace tilewright::tileir {

/// A tensor, or any view of it. Its extents and strides are i64.
struct Tensor {
  Value* base = nullptr;
  Values extents;
  Values strides;
};

struct Lifted {
  const Function& function;
  const std::string& file;
  LiftOptions options;
  Values values;  ///< By Id. Null for tokens and views.
  std::map<Id, Tensor> tensors;
  size_t depth = 0;      ///< What follows a jump out of a branch is nested in another.
  size_t constants = 0;  ///< A table of them takes an op for each element.
};

/// One instruction, and the place where its ops go.
struct Lifting {
  Lifted& state;
  const Instruction& op;
  Builder& builder;

  [[noreturn]] void fail(const std::string& what) const;
  [[noreturn]] void refuse(const std::string& what) const;
  void check(const Limit& limit, size_t amount) const;
  void require(bool holds, const char* what) const {
    if (!holds) fail(what);
  }

  const TileType& tile_type(Id id) const { return state.function.types[id]; }
  Type type_of(Id id) const;
  Term value(Id id) const;
  /// Leaves out the tokens.
  Values values(const std::vector<Id>& ids, size_t first = 0) const;
  Term operand(size_t index) const { return value(op.operands.at(index)); }
  Type result_type() const { return type_of(op.results.at(0)); }
  /// Binds the ids that are not tokens, which must have the types of `values`.
  void define(const std::vector<Id>& ids, const Values& values) const;
  /// Ends the launch unless every element of `condition` holds.
  void check(Value* condition, const std::string& message) const;
};

/// Each gives the results that are not tokens, or nothing for an op that is not its own.
std::optional<Values> lift_arithmetic(const Lifting& at);
std::optional<Values> lift_shapes(const Lifting& at);
std::optional<Values> lift_memory(const Lifting& at);

/// A scalar from its bits.
Term constant_of(Builder& builder, Number number);

}  // namespace tilewright::tileir
