// steps.h: how the elements of a tile differ, for each bit of their number.
//
// In `base + 768 * rows[:, None] + columns[None, :]`, of shape 2x4, the three bits of an element's number add
// 1, 2 and 768. A layout deals those bits to registers and lanes. So the steps of its registers are the
// constant offsets from a thread's first address, and those of its lanes tell what a warp's access touches.
#pragma once

#include "analysis/alignment.h"

namespace tilewright {

/// What setting one bit of an element's number adds to it, modulo its width. Pointers count elements.
struct Step {
  /// A likely step is right for most elements, as in a remainder or a clamp, and serves only for prices.
  enum class Kind : uint8_t { Exact, Likely, Unknown };

  Kind kind = Kind::Unknown;
  int64_t size = 0;

  bool is_exact() const { return kind == Kind::Exact; }
  bool is_known() const { return kind != Kind::Unknown; }
  bool repeats() const { return is_exact() && size == 0; }
};

/// No known step is this large.
constexpr int64_t kStepLimit = int64_t{1} << 30;

/// A snapshot. Only pointers, and integers of 32 bits or more, have steps other than 0.
class Steps {
 public:
  Steps(const Kernel& kernel, const Alignment& alignment);

  /// `bit` is a power of two below the tensor's size, or 0, whose step is 0.
  Step of(const Value& tensor, uint32_t bit) const;
  /// The axis along which a tensor of pointers moves least, leaving aside those along which it stays.
  int nearest_axis(const Value& pointers) const;

 private:
  Step transfer(const Op& op, uint32_t bit) const;
  Step elementwise(const Op& op, uint32_t bit) const;
  Step widened(const Op& op, uint32_t bit) const;

  const Alignment& alignment_;
  std::unordered_map<const Value*, std::vector<Step>> steps_;
};

/// Whether `op` takes its last operand from 32 bits to 64, which keeps a step only if nothing wraps around.
/// {unwrapped} on such an op says that the operand is at least -kStepLimit.
bool widens_offsets(const Op& op);

}  // namespace tilewright
