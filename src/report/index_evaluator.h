// index_evaluator.h: the integers, masks and addresses of one program, computed on demand.
//
// Floating-point data is never evaluated, so a program of any size takes about as long as its indices do.
#pragma once

#include "ir/ir.h"
#include "support/launch.h"

namespace tilewright {

/// Gives the integer of that many bytes at an address, zero-extended, if the host can see it.
using ReadInteger = std::function<std::optional<uint64_t>(uint64_t address, int bytes)>;

/// A tile of integers. An axis along which it is known to repeat is stored once.
struct IndexTile {
  Shape extents;
  std::vector<int64_t> elements;

  IndexTile expanded(const Shape& shape) const;
};

class IndexEvaluator {
 public:
  /// Null stands for a value that follows from data.
  using Known = std::shared_ptr<const IndexTile>;

  IndexEvaluator(const Kernel& kernel, const Launch& launch, const ReadInteger& read, Grid program);

  Known of(const Value& value);
  std::optional<int64_t> scalar(const Value& value);

  /// How often a `for` or `while` runs.
  std::optional<int64_t> trips(const Op& loop);
  /// Later questions about its body are for this iteration. For a `while`, that is always the first.
  void enter_iteration(const Op& loop, int64_t iteration);
  /// Forgets what an earlier visit to this region of an `if` computed.
  void enter(const Block& block) { known_[&block].clear(); }

 private:
  Known compute(const Value& value);
  Known load(const Op& op);
  Known reshaped(const Op& op);
  Known elementwise(const Op& op);
  Known carried(const Op& loop, size_t index, int64_t iteration);
  void bind(const Block& block, const std::vector<Known>& arguments);
  std::vector<Known> all_of(const Values& values, size_t first = 0);

  const Launch& launch_;
  const ReadInteger& read_;
  Grid program_;
  std::unordered_map<const Block*, std::unordered_map<const Value*, Known>> known_;
};

}  // namespace tilewright
