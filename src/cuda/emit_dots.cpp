// Dots: on wgmma where an operand is shared, and otherwise by plain arithmetic.
#include <algorithm>

#include "cuda/emitter.h"
#include "schedule/scratch.h"
#include "schedule/stage_operands.h"

namespace tilewright {
namespace {

/// The array that holds the addend and will hold the result: the addend's own, if nothing else needs it.
std::string accumulator(Emitter& e, const Op& dot) {
  const Value& addend = *dot.operands[2];
  const std::string* stored = e.storage(addend);
  if (stored != nullptr && addend.home() == dot.parent && e.uses.of(&addend).size() == 1)
    e.bind(*dot.result(), *stored);
  else
    e.define(*dot.result(), [&](const std::string& i) { return e.element(addend, i); });
  return e.name(*dot.result());
}

void pin(Emitter& e, const std::string& array, int count) {
  e.out.line("TW_EACH(i, ", count, ") pin(", array, "[i]);");
}

/// A shared operand of wgmma. `depth_axis` is the one that the dot sums over.
class Descriptor {
 public:
  Descriptor(const Value& tile, int depth_axis)
      : layout_(shared_layout_of(tile.type)), depth_axis_(depth_axis) {}

  bool transposed() const { return layout_.inner_axis != depth_axis_; }

  /// `groups` maps the warp to its group's first index along the axis that is not summed over.
  std::string make(const std::string& address, const BitMap& groups) const {
    const std::string offset = mapping(bytes(groups, 1 - depth_axis_, 1), "warp");
    return cat("matrix_descriptor(", address, offset == "0" ? "" : " + " + offset, ", ", layout_.row_bytes,
               ", ", transposed() ? layout_.panel_bytes() : 0, ")");
  }

  /// What to add to it for step `k` of the sum and for `block` along the other axis.
  std::string moved(const BitMap& steps, const BitMap& blocks, const std::string& block) const {
    return mapping(bytes(steps, depth_axis_, 16), "k", bytes(blocks, 1 - depth_axis_, 16), block);
  }

 private:
  BitMap bytes(BitMap indices, int axis, int unit) const {
    for (uint32_t& image : indices.images) {
      const auto index = static_cast<int>(image);
      image = (axis == layout_.inner_axis ? layout_.plain_offset(0, index) : layout_.plain_offset(index, 0)) /
              unit;
    }
    return indices;
  }

  SharedLayout layout_;
  int depth_axis_;
};

/// From a loop index to `first * index`, for the indices whose image is below `limit`.
BitMap multiples(int64_t first, int64_t limit) {
  BitMap map;
  for (int64_t step = first; step < limit; step *= 2) map.images.push_back(static_cast<uint32_t>(step));
  return map;
}

void emit_wgmma(Emitter& e, const Op& dot) {
  const Value& a = *dot.operands[0];
  const Value& b = *dot.operands[1];
  const Shape& shape = dot.result()->type.shape;
  const LinearLayout layout = e.layout(*dot.result());
  const BitMap row_of = coordinate_map(shape, 0);
  const BitMap column_of = coordinate_map(shape, 1);
  BitMap groups = layout.warps;
  groups.images[0] = groups.images[1] = 0;

  // A group's share is `bands` of 64 rows, each `blocks` instructions wide.
  const int64_t width = (layout.registers.then(column_of).reach() | 7) + 1;
  const int64_t columns = std::min<int64_t>(width, kWgmmaMaxColumns);
  const BitMap blocks = multiples(columns, width);
  BitMap bands = layout.registers.then(row_of);
  std::erase_if(bands.images, [](uint32_t rows) { return rows < kWgmmaRows; });
  const BitMap steps = multiples(kWgmmaDepth, a.type.shape[1]);

  const std::string sums = accumulator(e, dot);
  const bool async = dot.flag("async");
  const Descriptor second(b, 0);
  e.out.open();
  e.out.line("const u64 b = ", second.make(e.name(b), groups.then(column_of)), ";");
  std::string call = cat("<", columns, ", ", name_of(b.type.scalar), ", ");
  std::string first_operand;
  if (a.type.is_tensor()) {
    const std::string halves = e.array(a);
    e.out.line("u32 a[", e.registers(a) / 2, "]; TW_EACH(i, ", e.registers(a) / 2, ") a[i] = pack(&", halves,
               "[2 * i]);");
    pin(e, "a", e.registers(a) / 2);
    call = "wgmma_from_registers" + call;
    first_operand = cat("&a[4 * (", 1 << steps.bits(), " * m + k)]");
  } else {
    const Descriptor first(a, 1);
    e.out.line("const u64 a = ", first.make(e.name(a), groups.then(row_of)), ";");
    call = cat("wgmma", call, first.transposed() ? "true, " : "false, ");
    first_operand = "a + " + first.moved(steps, bands, "m");
  }
  const bool from_zero = is_zero(*dot.operands[2]);
  if (!async && !from_zero) pin(e, sums, layout.register_count());
  e.out.line("wgmma_fence();");
  e.out.line("TW_EACH(k, ", 1 << steps.bits(), ") TW_EACH(m, ", 1 << bands.bits(), ") TW_EACH(n, ",
             1 << blocks.bits(), ") ", call, second.transposed() ? "true" : "false", ">(&", sums, "[",
             width / 2, " * m + ", columns / 2, " * n], ", first_operand, ", b + ",
             second.moved(steps, blocks, "n"), from_zero ? ", k > 0);" : ", true);");
  e.out.line("wgmma_commit();");
  if (!async) {
    e.out.line("wgmma_wait<0>();");
    pin(e, sums, layout.register_count());
  }
  e.out.close();
}

/// An operand's element, as the type in which its products are summed.
std::string factor(const std::string& x, const Op& dot) {
  const Type& type = dot.operands[0]->type;
  if (type.is_integer()) return cat(c_type(dot.result()->type), "(", name_of(type.scalar), "(", x, "))");
  if (bits_of(type.scalar) < 32) return cat("widen(", x, ")");
  const bool tf32 =
      type.scalar == Scalar::F32 && dot.attributes.contains("precision") && dot.text("precision") == "tf32";
  return tf32 ? cat("bit_cast<f32>(bit_cast<u32>(", x, ") & 0xFFFFE000U)") : x;
}

void emit_plain_dot(Emitter& e, const Op& dot) {
  const Type& a = dot.operands[0]->type;
  const Type& b = dot.operands[1]->type;
  const Value& result = *dot.result();
  const int second_at = array_bytes(a, a.elements());
  e.sync();
  store_to_shared(e, *dot.operands[0], e.scratch(), dense_offsets(a));
  store_to_shared(e, *dot.operands[1], e.scratch(second_at), dense_offsets(b));
  e.sync();

  // From an element of the result to the start of its row of a, and of its column of b.
  const int64_t depth = a.shape.back();
  const int64_t columns = b.shape.back();
  const int64_t rows = a.shape[a.rank() - 2];
  BitMap row_start;
  BitMap column_start;
  for (int64_t bit = 1; bit < result.type.elements(); bit *= 2) {
    row_start.images.push_back(bit / columns * depth * a.element_bytes());
    column_start.images.push_back((bit % columns + bit / (rows * columns) * depth * columns) *
                                  b.element_bytes());
  }
  const LinearLayout layout = e.layout(result);
  const auto read = [&](const Type& type, int base, const BitMap& start, int64_t stride) {
    return factor(cat("read_shared<", c_type(type), ">(", e.scratch(base), " + ",
                      Emitter::position(layout, start, "i"), " + ", stride * type.element_bytes(), " * k)"),
                  dot);
  };

  const bool narrow = result.type.is_float() && bits_of(result.type.scalar) < 32;
  const std::string sums = e.fresh_name(result);
  const int count = layout.register_count();
  e.out.line(narrow ? "f32" : c_type(result.type), " ", sums, "[", count, "]; TW_EACH(i, ", count, ") ", sums,
             "[i] = ", narrow ? "widen(" : "(", e.element(*dot.operands[2], "i"), ");");
  e.out.open("TW_ROLLED for (int k = 0; k < ", depth, "; ++k)");
  // Each distinct row and column is read once.
  std::vector<std::string> factors;
  for (const bool first : {true, false}) {
    const BitMap& start = first ? row_start : column_start;
    const uint32_t repeats = layout.registers.then(start).free_bits();
    const char* name = first ? "a" : "b";
    e.out.line(narrow ? "f32" : c_type(result.type), " ", name, "[", count, "]; TW_EACH(i, ", count,
               ") if ((i & ", repeats, ") == 0) ", name,
               "[i] = ", first ? read(a, 0, start, 1) : read(b, second_at, start, columns), ";");
    factors.push_back(cat(name, "[i & ~", repeats, "]"));
  }
  e.out.line("TW_EACH(i, ", count, ") ", sums, "[i] ",
             result.type.is_float() ? cat("= fma(", join(factors), ", ", sums, "[i]);")
                                    : cat("+= ", join(factors, " * "), ";"));
  e.out.close();
  if (!narrow) return e.bind(result, sums);
  e.define(result, [&](const std::string& i) {
    return cat("narrow<", c_type(result.type), ">(", sums, "[", i, "])");
  });
}

}  // namespace

void emit_dot(Emitter& e, const Op& op) { (is_wgmma(op) ? emit_wgmma : emit_plain_dot)(e, op); }

void emit_dot_wait(Emitter& e, const Op& op) {
  e.out.line("wgmma_wait<", op.integer("pending"), ">();");
  for (const auto& result : op.results) {
    e.bind(*result, e.array(*op.operands[result->index]));
    pin(e, e.name(*result), e.registers(*result));
  }
}

void emit_to_shared(Emitter& e, const Op& op) {
  const Value& tile = *op.result();
  e.bind(tile, e.fresh_name(tile));
  e.out.line("const u32 ", e.name(tile), " = shared + ", e.memory.buffers.at(&tile), ";");
  if (in_loop(op)) e.sync();
  store_to_shared(e, *op.operands[0], e.name(tile), shared_layout_of(tile.type).offsets);
  e.out.line("fence_shared_for_async();");
  e.sync();
}

}  // namespace tilewright
