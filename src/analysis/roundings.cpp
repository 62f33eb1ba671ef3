#include "analysis/roundings.h"

#include <algorithm>

namespace tilewright {
namespace {

constexpr double kToFp8 = 0x1p-3, kBf16 = 0x1p-5, kF16 = 0x1p-7, kF32 = 0x1p-12, kF64 = 0x1p-30;

double tolerance_for(Scalar scalar) {
  switch (scalar) {
    case Scalar::F8E4M3:  // Only read: what it feeds is most often kept as bf16.
    case Scalar::F8E5M2:
    case Scalar::BF16: return kBf16;
    case Scalar::F16: return kF16;
    case Scalar::F32: return kF32;
    default: return kF64;
  }
}

}  // namespace

Tolerance tolerance_of(const Kernel& kernel) {
  Tolerance tolerance{kF64};
  const auto allow = [&](double relative) { tolerance.relative = std::max(tolerance.relative, relative); };
  for (const auto& parameter : kernel.body->arguments) allow(tolerance_for(parameter->type.scalar));
  walk(*kernel.body, [&](const Op& op) {
    for (const auto& result : op.results) allow(tolerance_for(result->type.scalar));
    if (op.opcode == Opcode::FCast && bits_of(op.result()->type.scalar) == 8) allow(kToFp8);
    if (op.attributes.contains("precision") && op.text("precision").starts_with("tf32")) allow(kF16);
    if (op.opcode == Opcode::FToS || op.opcode == Opcode::FToU) tolerance.integers = 1;
  });
  return tolerance;
}

}  // namespace tilewright
