// lowerer.h: the state that the parts of `lower` share.
#pragma once

#include "analysis/alignment.h"
#include "tileir/lower.h"

namespace tilewright::tileir {

class Lowerer {
 public:
  Lowerer(const Kernel& kernel, const TokenPlan& plan, const TileOptions& options)
      : kernel_(kernel),
        plan_(plan),
        options_(options),
        alignment_(kernel),
        tokens_(plan.waits_for.size(), kNone) {}

  Function run();

 private:
  using Ids = std::vector<Id>;

  // ---- Appending to the current region ----

  /// Gives the results.
  Ids add(Instruction instruction, const std::vector<TileType>& results);
  Id add_one(Instruction instruction, const TileType& result) {
    return add(std::move(instruction), {result})[0];
  }
  TileType type_of(Id id) const { return function_.types[id]; }
  /// A constant is made afresh at each use.
  Id id_of(const Value* value);
  Ids ids_of(const Values& values);
  Id constant(const Type& type, uint64_t bits);
  Id reshape(Id id, const Shape& shape);
  Id permute(Id id, const Shape& order);
  Id assume(Id id, const Claim& claim);
  void bind(const Value* value, Id id);

  // ---- lower.cpp ----

  Ids lower(Op& op);
  /// Lowers `block` into the current region, and gives what its terminator hands on, then the tokens.
  Ids lower_block(const Block& block, const Ids& arguments, const std::vector<int>& groups);
  /// `fill` gets the region's arguments.
  Region region(const std::vector<TileType>& arguments, const std::function<void(const Ids&)>& fill);
  Ids with_tokens(Ids ids, const std::vector<int>& groups);
  Ids take_tokens(Ids ids, const std::vector<int>& groups);
  std::vector<TileType> types_of(const Ids& ids) const;
  Ids control_flow(const Op& op);
  Ids combine(const Op& op);

  // ---- lower_values.cpp ----

  Ids compute(const Op& op);
  Id elementwise(const Op& op);
  Id compare(const Op& op);
  Id dot(const Op& op);
  Id slice(Id tile, const Shape& shape, size_t axis, Id index);

  // ---- lower_memory.cpp ----

  Ids access(Op& op);
  Instruction pointer_access(const Op& op);
  Instruction view_access(Op& op);
  Id tensor_of(Op& op);
  Id join(const Ids& tokens);

  const Kernel& kernel_;
  const TokenPlan& plan_;
  const TileOptions& options_;
  const Alignment alignment_;
  Function function_;
  Region* region_ = &function_.body;
  Location location_;
  std::unordered_map<const Value*, Id> ids_;
  Ids tokens_;  ///< Of each group's accesses so far.
};

}  // namespace tilewright::tileir
