// wide_rows.h: the tensors of a kernel whose last axis is its longest, and whether they can be made
// piecewise.
#pragma once

#include "analysis/assumptions.h"
#include "support/remark.h"

namespace tilewright {

/// A snapshot. A *reader* takes wide tensors and gives none. Its *recipe* is the ops that make them.
class WideRows {
 public:
  explicit WideRows(const Kernel& kernel);

  /// The length of the rows; 0 if the kernel has no tensor.
  int64_t extent() const { return extent_; }
  /// How many rows the largest wide tensor has.
  int64_t rows() const { return rows_; }
  /// The size of the wide tensors that are loaded.
  int64_t loaded_bytes() const;
  bool is_wide(const Value& value) const {
    return value.type.is_tensor() && value.type.shape.back() == extent_;
  }
  const std::vector<Op*>& readers() const { return readers_; }
  /// In program order.
  std::vector<const Op*> recipe_of(const Values& values) const;

  /// The guards under which every reader may run its recipe anew, on any range of columns at a time.
  OrDeclined<std::vector<Guard>> guards_for_remaking(const Assumptions& assumptions) const;

 private:
  bool makes_wide(const Op& op) const;
  bool is_columnwise(const Op& op) const;
  bool may_run_between(const Op& load, const Op& access, const Op& reader) const;

  const Kernel& kernel_;
  std::vector<Op*> ops_;
  std::unordered_map<const Op*, size_t> positions_;
  int64_t extent_ = 0;
  int64_t rows_ = 1;
  std::vector<Op*> readers_;
};

}  // namespace tilewright
