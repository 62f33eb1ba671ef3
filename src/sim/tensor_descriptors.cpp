#include "sim/tensor_descriptors.h"

#include "sim/call.h"

namespace tilewright::sim {
namespace {

using tw::sim::Element;
using tw::sim::TensorKind;

Element element_of(TensorKind kind, int code, uint32_t descriptor) {
  switch (kind) {
    case TensorKind::F16:
      if (code <= 1) return code == 0 ? Element::F16 : Element::BF16;
      break;
    case TensorKind::TF32:
      if (code == 2) return Element::TF32;
      break;
    case TensorKind::F8:
    case TensorKind::ScaledF8:
      if (code <= 1) return code == 0 ? Element::F8E4M3 : Element::F8E5M2;
      break;
    case TensorKind::I8:
      if (code == 1) return Element::I8;
      break;
    default:
      if (code == 1) return Element::F4E2M1;
  }
  misuse("has the instruction descriptor ", hex(descriptor), ", whose type ", code,
         " is not one that the simulator knows for this kind");
}

}  // namespace

ProductForm form_of(TensorKind kind, uint32_t descriptor, int blocks) {
  const auto field = [&](int first, int bits) {
    return static_cast<int>(descriptor >> first & ((1U << bits) - 1));
  };
  const auto require = [&](bool holds, const auto&... what) {
    if (!holds) misuse("has a wrong instruction descriptor, ", hex(descriptor), ": ", what...);
  };
  const bool is_scaled = kind >= TensorKind::ScaledF8;
  require(
      (descriptor & ~(is_scaled ? 0x78FF'9FB0U : 0x1F7F'9FB0U)) == 0,
      "a reserved bit is set, or one for sparsity, saturation, negation or shifting, which have no model");

  const ProductForm form{
      field(24, 5) * 16,
      field(17, 6) * 8,
      is_scaled ? Sum::F32 : static_cast<Sum>(field(4, 2)),
      {element_of(kind, field(7, 3), descriptor), field(15, 1) != 0, field(29, 2)},
      {element_of(kind, field(10, 3), descriptor), field(16, 1) != 0, is_scaled ? field(4, 2) : 0},
      field(23, 1) != 0};

  const int rows = form.m / blocks;
  require(rows == 128 || (rows == 64 && !is_scaled), "M is ", form.m);
  require(form.n > 0 && form.n <= 256 && form.n % (8 * blocks) == 0, "N is ", form.n);
  const bool may_sum_halves = form.a.type == Element::F16 || kind == TensorKind::F8;
  require(kind == TensorKind::I8 ? form.sum == Sum::I32
                                 : form.sum == Sum::F32 || (form.sum == Sum::F16 && may_sum_halves),
          "the accumulator's type does not suit the operands'");
  require(kind != TensorKind::F16 || form.a.type == form.b.type, "it mixes f16 and bf16");
  require(!(form.a.transposed || form.b.transposed) ||
              (form.a.type != Element::TF32 && form.a.type != Element::F4E2M1),
          "only operands of 8 and 16 bits can be transposed here");
  require(!is_scaled || form.scales_are_powers || kind == TensorKind::ScaledF4By16,
          "the scales must be ue8m0");
  const int scales = kind == TensorKind::ScaledF4By16 ? 4 : kind == TensorKind::ScaledF4By32 ? 2 : 1;
  require(form.a.scale_byte % scales == 0 && form.b.scale_byte % scales == 0, "the scales are misaligned");
  return form;
}

uint64_t as_wgmma_descriptor(uint64_t descriptor) {
  constexpr uint64_t kVersion = uint64_t{1} << 46;
  if ((descriptor & kVersion) == 0)
    misuse("has a wrong descriptor, ", hex(descriptor), ": bit 46 is not set");
  // The swizzle has a third bit below wgmma's two. With the reserved ones, it is refused when the tile is
  // read.
  return descriptor & ~kVersion;
}

}  // namespace tilewright::sim
