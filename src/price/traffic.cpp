#include "price/traffic.h"

#include <cmath>

#include "analysis/alignment.h"
#include "analysis/slice.h"

namespace tilewright {
namespace {

/// About as many programs as share a tile while L2 holds it.
constexpr double kMostSharers = 16;
/// Tiles of so few rows are written for a batch that fills just one, so no other program needs their weights.
constexpr int64_t kThinRows = 32;

bool is_coordinate(const Value& value) {
  if (value.op == nullptr || !value.type.is_scalar()) return false;
  const auto is_id = [](const Op& op) { return op.opcode == Opcode::ProgramId; };
  return (is_id(*value.op) || is_division(*value.op) || value.op->has(kReads)) &&
         is_computed_from(value, is_id);
}

/// The program ids, their quotients and remainders, and the loaded scalars from which `address` follows.
std::set<const Value*> coordinates_of(const Value& address) {
  std::set<const Value*> found;
  Slice([&](const Value& value) {
    return is_coordinate(value) && (found.insert(&value), true);
  }).add(address);
  return found;
}

double distinct_bytes(const Value& pointers, const Alignment& alignment) {
  int64_t elements = pointers.type.elements();
  for (int axis = 0; axis < pointers.type.rank(); ++axis)
    elements /= std::min(alignment.of(pointers, axis).equal, pointers.type.shape[axis]);
  return static_cast<double>(elements * bytes_of(pointers.type.scalar));
}

}  // namespace

Traffic::Traffic(const Kernel& kernel) {
  const Alignment alignment(kernel);
  const Access* largest_store = nullptr;
  walk(*kernel.body, [&](const Op& op) {
    if ((op.opcode == Opcode::Load || op.opcode == Opcode::Store) && op.operands[0]->type.is_tensor())
      accesses_.push_back({&op, distinct_bytes(*op.operands[0], alignment), false});
  });
  for (const Access& access : accesses_)
    if (access.op->has(kWrites) && (largest_store == nullptr || access.bytes > largest_store->bytes))
      largest_store = &access;
  if (largest_store == nullptr) return;
  const Value& stored = *largest_store->op->operands[0];
  if (stored.type.shape[0] <= kThinRows) return;
  const std::set<const Value*> all = coordinates_of(stored);
  for (Access& access : accesses_)
    access.is_shared =
        access.op->has(kReads) && !std::ranges::includes(coordinates_of(*access.op->operands[0]), all);
}

double Traffic::hbm_bytes(const LaunchShape& shape) const {
  const double sharers = std::clamp(std::sqrt(shape.programs_per_sm * kPricedSms), 1.0, kMostSharers);
  double bytes = 0;
  for (const Access& access : accesses_) {
    double times = access.is_shared ? 1 / sharers : 1;
    for (const Op* loop = loop_around(*access.op); loop != nullptr; loop = loop_around(*loop))
      times *= likely_trips(*loop, shape.trips);
    bytes += times * access.bytes;
  }
  return bytes;
}

}  // namespace tilewright
