// ptx_tensor_cores.cpp: PTX's tcgen05, in those forms that stock Triton's code has fixed the model of.

#include "sim/ptx_steps.h"

namespace tilewright::sim {
namespace {

using tw::sim::TensorKind;
using tw::sim::TensorShape;

constexpr size_t kMostTensorWords = 128;

std::optional<TensorShape> take_tensor_shape(Name& name) {
  if (name.has("32x32b")) return TensorShape::Rows;
  if (name.has("16x32bx2")) return TensorShape::HalfRows;
  if (name.has("16x64b")) return TensorShape::Bits64;
  if (name.has("16x128b")) return TensorShape::Bits128;
  return name.has("16x256b") ? std::optional(TensorShape::Bits256) : std::nullopt;
}

Step decode_tensor_move(Name& name, bool stores) {
  const std::optional<TensorShape> shape = take_tensor_shape(name);
  if (!shape) return {};
  name.ignore("x1 x2 x4 x8 x16 x32 x64 x128");
  return [stores, shape = *shape, packs = name.has("pack::16b unpack::16b")](const Execution& e) {
    const size_t data = stores ? e.operands() - 1 : 0;
    const size_t address = stores ? 0 : 1;
    const size_t least = shape == TensorShape::Bits256 ? 4 : shape == TensorShape::Bits128 ? 2 : 1;
    e.require(e.count(data) <= kMostTensorWords && e.count(data) % least == 0,
              "has a vector of the wrong length");
    std::array<uint32_t, kMostTensorWords> room;
    const std::span words(room.data(), e.count(data));
    if (stores) e.read(data, words);
    e.machine.tensor_move(
        e.site, {stores, shape, e.short_address(address), words.data(), static_cast<int>(words.size()),
                 shape == TensorShape::HalfRows ? e.word(address + 1) : 0, packs});
    if (!stores) e.write(data, words);
  };
}

std::optional<TensorKind> take_kind(Name& name) {
  const std::string_view kind = name.take_after("kind::");
  if (kind == "f16") return TensorKind::F16;
  if (kind == "tf32") return TensorKind::TF32;
  if (kind == "f8f6f4") return TensorKind::F8;
  if (kind == "i8") return TensorKind::I8;
  if (!name.has("block_scale")) return std::nullopt;
  if (kind == "mxf8f6f4" && name.has("block32 scale_vec::1X")) return TensorKind::ScaledF8;
  if (kind == "mxf4" && name.has("block32 scale_vec::2X")) return TensorKind::ScaledF4By32;
  if (kind == "mxf4nvf4" && name.has("block16 scale_vec::4X")) return TensorKind::ScaledF4By16;
  return std::nullopt;
}

Step decode_tensor_mma(Name& name, int blocks) {
  const std::optional<TensorKind> kind = take_kind(name);
  if (!kind) return {};
  return [kind = *kind, blocks](const Execution& e) {
    const bool is_scaled = kind >= TensorKind::ScaledF8;
    e.require(e.operands() == (is_scaled ? 7 : 5),
              "masks lanes or scales its accumulator, which has no model");
    e.machine.tensor_mma(e.site, {kind, e.short_address(0), e.address(1), e.at(2), e.word(3),
                                  e.holds(e.operands() - 1), e.instruction.operands[1].is_address, blocks,
                                  is_scaled ? e.short_address(4) : 0, is_scaled ? e.short_address(5) : 0});
  };
}

}  // namespace

Step decode_tensor_cores(Name& name) {
  if (!name.begins("tcgen05")) return {};
  const int blocks = name.take("cta_group::1 cta_group::2") == "cta_group::2" ? 2 : 1;
  name.ignore("sync aligned b32 b64 shared::cta shared::cluster");
  if (name.begins("mma")) return decode_tensor_mma(name, blocks);
  if (const bool stores = name.begins("st"); stores || name.begins("ld"))
    return decode_tensor_move(name, stores);
  if (const bool stores = name.begins("wait::st"); stores || name.begins("wait::ld"))
    return [stores](const Execution& e) { e.machine.tensor_wait(e.site, stores); };
  if (name.begins("commit.mbarrier::arrive::one"))
    return [multicasts = name.has("multicast::cluster")](const Execution& e) {
      const uint16_t ranks = multicasts ? e.word(1) : 0;
      e.machine.tensor_commit(e.site, e.short_address(0), multicasts ? &ranks : nullptr);
    };
  if (blocks == 1 && name.begins("cp.128x256b"))
    return [](const Execution& e) { e.machine.tensor_copy(e.site, e.short_address(0), e.at(1)); };
  if (name.begins("alloc"))
    return [](const Execution& e) { e.machine.tensor_allocate(e.site, e.short_address(0), e.word(1)); };
  if (name.begins("relinquish_alloc_permit"))
    return [](const Execution& e) { e.machine.tensor_stop_allocating(e.site); };
  if (name.begins("dealloc"))
    return [](const Execution& e) { e.machine.tensor_free(e.site, e.word(0), e.word(1)); };
  if (name.begins("fence::before_thread_sync"))
    return [](const Execution& e) { e.machine.tensor_fence_before(); };
  if (name.begins("fence::after_thread_sync"))
    return [](const Execution& e) { e.machine.tensor_fence_after(); };
  return {};
}

}  // namespace tilewright::sim
