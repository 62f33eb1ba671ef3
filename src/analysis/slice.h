// slice.h: everything that some ops or values need in order to be computed.
#pragma once

#include <unordered_set>

#include "ir/ir.h"

namespace tilewright {

/// A backward slice. An op in it brings in its operands and the control flow around it, but a loop or
/// branch brings in only those of its carried values that something needs.
class Slice {
 public:
  /// Operands for which `ignore` holds are not followed.
  explicit Slice(std::function<bool(const Value&)> ignore = nullptr) : ignore_(std::move(ignore)) {}

  void add(const Op& op);
  void add(const Value& value);
  /// Adds only what decides whether and how often `op` runs.
  void add_control_of(const Op& op);

  bool contains(const Op& op) const { return ops_.contains(&op); }
  bool contains(const Value& value) const { return values_.contains(&value); }
  /// In the order in which they were reached.
  const std::vector<const Op*>& ops() const { return order_; }
  /// The first op for which `test` holds, or null.
  const Op* find(const std::function<bool(const Op&)>& test) const;

 private:
  void visit(const Op& op);
  void close();

  std::function<bool(const Value&)> ignore_;
  std::unordered_set<const Op*> ops_;
  std::unordered_set<const Value*> values_;
  std::vector<const Op*> order_;
  std::vector<const Value*> pending_;
};

/// Whether `value` is computed from the result of an op for which `test` holds. Unlike a slice, this does not
/// follow the conditions under which it is computed.
bool is_computed_from(const Value& value, const std::function<bool(const Op&)>& test);

/// Whether `op` itself must run even if nothing uses its results.
bool has_effect(const Op& op);

/// The slice of all effects in `block`.
Slice live_code(const Block& block, std::function<bool(const Value&)> ignore = nullptr);

}  // namespace tilewright
