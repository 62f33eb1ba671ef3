// ptx_matrices.cpp: PTX's ldmatrix, stmatrix, mma and wgmma.

#include <charconv>

#include "sim/ptx_steps.h"

namespace tilewright::sim {
namespace {

std::optional<Element> take_element(Name& name) {
  const std::string_view type = name.take("f16 bf16 tf32 s8 e4m3 e5m2");
  if (type.empty()) return std::nullopt;
  if (type == "f16") return Element::F16;
  if (type == "bf16") return Element::BF16;
  if (type == "tf32") return Element::TF32;
  if (type == "s8") return Element::I8;
  return type == "e4m3" ? Element::F8E4M3 : Element::F8E5M2;
}

struct Shape {
  int n = 0;
  Element a;
  Element b;
};

/// Takes the types, and a shape that begins with `rows` and is 32 bytes deep.
std::optional<Shape> take_shape(Name& name, std::string_view rows) {
  const std::string_view rest = name.take_after(rows);
  const std::optional<Element> a = take_element(name);
  const std::optional<Element> b = take_element(name);
  if (!a || !b || !name.has(a == Element::I8 ? "s32" : "f32")) return std::nullopt;
  name.ignore("sync aligned s32 f32");
  Shape shape{0, *a, *b};
  std::from_chars(rest.data(), rest.data() + rest.size(), shape.n);
  const bool fits = shape.n > 0 && shape.n % 8 == 0 && shape.n <= kLargestN;
  return fits && rest == cat(shape.n, "k", 8 * elements_in_word(*a)) ? std::optional(shape) : std::nullopt;
}

Step decode_move(Name& name, bool stores) {
  const std::string_view number = name.take("x1 x2 x4");
  if (number.empty() || !name.has("m8n8") || !name.has("b16")) return {};
  name.ignore("sync aligned shared shared::cta");
  return [stores, count = number[1] - '0', transposed = name.has("trans")](const Execution& e) {
    std::array<uint32_t, 4> room{};
    const std::span words(room.data(), count);
    if (stores) {
      e.read(1, words);
      e.machine.store_some_matrices(e.site, e.short_address(0), words.data(), count, transposed);
    } else {
      e.machine.load_matrices(e.site, words.data(), e.short_address(1), count, transposed);
      e.write(0, words);
    }
  };
}

Step decode_mma(Name& name) {
  const std::optional<Shape> shape = take_shape(name, "m16n");
  if (!shape || shape->n != 8 || !name.has("row") || !name.has("col")) return {};
  return [shape = *shape, saturates = name.has("satfinite")](const Execution& e) {
    std::array<uint32_t, 4> a{};
    std::array<uint32_t, 2> b{};
    std::array<float, 4> d{};
    e.read<uint32_t>(1, a);
    e.read<uint32_t>(2, b);
    if (!saturates) e.read<float>(3, d);
    e.machine.mma(e.site, {d.data(), a.data(), b.data(), shape.a, shape.b});
    for (size_t i = 0; saturates && i < d.size(); ++i) {
      const int64_t sum = int64_t{std::bit_cast<int32_t>(d[i])} + static_cast<int32_t>(e.word(3, i));
      d[i] = std::bit_cast<float>(static_cast<uint32_t>(ptx::saturated({ptx::Type::Kind::Signed}, sum)));
    }
    e.write<float>(0, d);
  };
}

Step decode_wgmma(Name& name) {
  const std::optional<Shape> shape = take_shape(name, "m64n");
  if (!shape) return {};
  return [shape = *shape](const Execution& e) {
    std::array<float, kLargestN / 2> room;
    const std::span d(room.data(), shape.n / 2);
    std::array<uint32_t, 4> a{};
    const bool in_registers = e.count(1) > 1;
    e.read(0, d);
    if (in_registers) e.read<uint32_t>(1, a);
    e.require(shape.a == Element::I8 || (e.word(4) == 1 && e.word(5) == 1),
              "negates an operand, which has no model");
    const bool may_transpose = elements_in_word(shape.a) == 2;
    e.machine.wgmma(e.site, {d.data(), in_registers ? a.data() : nullptr, in_registers ? 0 : e.at(1), e.at(2),
                             shape.n, shape.a, shape.b, may_transpose && !in_registers && e.holds(6),
                             may_transpose && e.holds(in_registers ? 6 : 7), e.holds(3)});
    e.write(0, d);
  };
}

}  // namespace

Step decode_matrices(Name& name) {
  if (const bool stores = name.begins("stmatrix"); stores || name.begins("ldmatrix"))
    return decode_move(name, stores);
  if (name.begins("mma")) return decode_mma(name);
  if (name.begins("wgmma.mma_async")) return decode_wgmma(name);
  if (name.begins("wgmma.fence.sync.aligned"))
    return [](const Execution& e) { e.machine.wgmma_fence(e.site); };
  if (name.begins("wgmma.commit_group.sync.aligned"))
    return [](const Execution& e) { e.machine.wgmma_commit(e.site); };
  if (name.begins("wgmma.wait_group.sync.aligned"))
    return [](const Execution& e) { e.machine.wgmma_wait(e.site, static_cast<int>(e.word(0))); };
  return {};
}

}  // namespace tilewright::sim
