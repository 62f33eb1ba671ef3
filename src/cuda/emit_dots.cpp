// Dots, on each of the three units.
#include <algorithm>

#include "cuda/descriptor.h"
#include "cuda/emit_tensor_dots.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

/// Narrower instructions are over before the fences between them.
constexpr int64_t kLeastStepwiseColumns = 64;

/// The array that holds the addend and will hold the result: the addend's own, if nothing else needs it.
std::string accumulator(Emitter& e, const Op& dot) {
  // The first wgmma of a sum from zero ignores what the registers held.
  if (unit_of(dot) == Unit::Wgmma && is_zero(*dot.operands[2])) return e.declare(*dot.result());
  const Value& addend = *dot.operands[2];
  const std::string* stored = e.storage(addend);
  if (stored != nullptr && addend.home() == dot.parent && e.uses.of(&addend).size() == 1 &&
      !addend.is(Opcode::ConvertLayout))
    e.bind(*dot.result(), *stored);
  else
    e.define(*dot.result(), [&](const std::string& i) { return e.element(addend, i); });
  return e.name(*dot.result());
}

void pin(Emitter& e, const std::string& array, int count) {
  e.out.line("TW_EACH(i, ", count, ") pin(", array, "[i]);");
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
  int64_t columns = std::min<int64_t>(width, kWgmmaMaxColumns);
  while (columns > 64 && wgmma_registers(columns) > e.register_limit) columns /= 2;
  const BitMap blocks = multiples(columns, width);
  BitMap bands = layout.registers.then(row_of);
  std::erase_if(bands.images, [](uint32_t rows) { return rows < kWgmmaRows; });
  const BitMap steps = multiples(kInstructionDepthBytes / a.type.element_bytes(), a.type.shape[1]);

  const std::string sums = accumulator(e, dot);
  const bool async = dot.flag("async");
  const bool is_stepwise = dot.flag("unpacks") && steps.bits() > 0 && width >= kLeastStepwiseColumns &&
                           (*std::prev(dot.position))->opcode != Opcode::TakeTurn;
  const Descriptor second(b, 0);
  e.out.open();
  e.out.line("const u64 b_matrix = ", second.make(e.name(b), groups.then(column_of)), ";");
  std::string call = cat("<", columns, ", ", name_of(a.type.scalar), ", ");
  std::string first_operand;
  if (a.type.is_tensor()) {
    const int words = e.registers(a) * a.type.element_bytes() / 4;
    const std::string elements = e.array(a);
    e.out.line("u32 a_words[", words, "]; memcpy(a_words, ", elements, ", sizeof a_words);");
    if (!is_stepwise) pin(e, "a_words", words);
    call = "wgmma_from_registers" + call;
    first_operand = cat("&a_words[4 * (", 1 << steps.bits(), " * m + k)]");
  } else {
    const Descriptor first(a, 1);
    e.out.line("const u64 a_matrix = ", first.make(e.name(a), groups.then(row_of)), ";");
    call = cat("wgmma", call, first.transposed() ? "true, " : "false, ");
    first_operand = "a_matrix + " + first.moved(steps, bands, "m");
  }
  const bool from_zero = is_zero(*dot.operands[2]);
  // Arithmetic on the addend must stay above the fence.
  const Op* source = dot.operands[2]->op;
  if (!from_zero && (!async || (source != nullptr && !source->flag("async"))))
    pin(e, sums, layout.register_count());
  std::string each_step = cat("TW_EACH(k, ", 1 << steps.bits(), ") ");
  if (is_stepwise) {
    // ptxas then moves the arithmetic of later steps behind the first ones' instructions.
    e.out.open("TW_EACH(k, ", 1 << steps.bits(), ")");
    e.out.line("TW_EACH(m, ", 1 << bands.bits(), ") TW_EACH(i, 4) pin((", first_operand, ")[i]);");
    each_step.clear();
  }
  e.out.line("wgmma_fence();");
  e.out.line(each_step, "TW_EACH(m, ", 1 << bands.bits(), ") TW_EACH(n, ", 1 << blocks.bits(), ") ", call,
             second.transposed() ? "true" : "false",
             a.type.scalar == b.type.scalar ? "" : cat(", ", name_of(b.type.scalar)), ">(&", sums, "[",
             width / 2, " * m + ", columns / 2, " * n], ", first_operand, ", b_matrix + ",
             second.moved(steps, blocks, "n"), from_zero ? ", k > 0);" : ", true);");
  if (is_stepwise) e.out.close();
  e.out.line("wgmma_commit();");
  if (!async) {
    e.out.line("wgmma_wait<0>();");
    pin(e, sums, layout.register_count());
  }
  e.out.close();
}

/// An operand's element, as the type in which its products are summed.
std::string as_summand(const std::string& x, const Op& dot, size_t factor) {
  const Type& type = dot.operands[factor]->type;
  const std::string sum = c_type(dot.result()->type);
  if (type.is_integer()) return cat(sum, "(", name_of(type.scalar), "(", x, "))");
  if (bits_of(type.scalar) < 32) return cat("widen(", x, ")");
  const bool tf32 =
      type.scalar == Scalar::F32 && dot.attributes.contains("precision") && dot.text("precision") == "tf32";
  return tf32 ? cat("bit_cast<f32>(bit_cast<u32>(", x, ") & 0xFFFFE000U)") : x;
}

/// From the registers of an instruction's layout to those of the value, which holds no copies.
BitMap value_registers(const LinearLayout& layout) {
  BitMap map;
  int next = 0;
  for (const uint32_t image : layout.registers.images) map.images.push_back(image == 0 ? 0 : 1U << next++);
  return map;
}

/// Declares `array`, with this thread's part of step `k` of a factor.
void take_step(Emitter& e, const char* array, const Value& factor, const LinearLayout& layout,
               int step_bits) {
  if (!factor.type.is_tensor())
    return load_from_shared(e, array, shared_tile(e, factor), layout, step_bits, "k");
  const int count = layout.register_count() >> step_bits;
  const std::string element = e.element(factor, mapping(value_registers(layout), cat(count, " * k + i")));
  e.out.line(c_type(factor.type), " ", array, "[", count, "]; TW_EACH(i, ", count, ") ", array,
             "[i] = ", element, ";");
}

// Each step takes its fragments of both factors, then multiplies every pair of them.
void emit_by_steps(Emitter& e, const Op& dot) {
  const DotLayouts layouts = dot_layouts(dot, e.warps);
  const Type& a = dot.operands[0]->type;
  const Value& result = *dot.result();
  const BitMap own = value_registers(layouts.sums);
  const int count = layouts.sums.register_count();
  const std::string sums = e.fresh_name(result);
  e.out.line(c_type(result.type), " ", sums, "[", count, "]; TW_EACH(i, ", count, ") ", sums,
             "[i] = ", e.element(*dot.operands[2], mapping(own, "i")), ";");

  const int steps = 1 << layouts.step_bits;
  const std::string of_a = mapping(layouts.a_fragment, "i");
  const std::string of_b = mapping(layouts.b_fragment, "i");
  // Unrolled, a long sum of plain products would only cost compile time and instruction cache.
  const bool rolled = unit_of(dot) == Unit::Fma && steps * count > 128;
  e.out.open(rolled ? cat("TW_ROLLED for (u32 k = 0; k < ", steps, "; ++k)")
                    : cat("TW_EACH(k, ", steps, ")"));
  take_step(e, "a", *dot.operands[0], layouts.a, layouts.step_bits);
  take_step(e, "b", *dot.operands[1], layouts.b, layouts.step_bits);
  if (unit_of(dot) == Unit::Mma) {
    e.out.line(
        "u32 a_words[sizeof a / 4], b_words[sizeof b / 4]; memcpy(a_words, a, sizeof a); memcpy(b_words, b, "
        "sizeof b);");
    e.out.line("TW_EACH(i, ", count / 4, ") mma<", name_of(a.scalar), ", ",
               name_of(dot.operands[1]->type.scalar), ">(&", sums, "[4 * i], &a_words[4 * ", of_a,
               "], &b_words[2 * ", of_b, "]);");
  } else {
    const int64_t depth = dot_shape(dot).depth / steps;
    const std::string x = as_summand(cat("a[", depth, " * ", of_a, " + j]"), dot, 0);
    const std::string y = as_summand(cat("b[", depth, " * ", of_b, " + j]"), dot, 1);
    e.out.line("TW_EACH(j, ", depth, ") TW_EACH(i, ", count, ") ", sums, "[i] ",
               result.type.is_float() ? cat("= fma(", x, ", ", y, ", ", sums, "[i]);")
                                      : cat("+= ", x, " * ", y, ";"));
  }
  e.out.close();

  if (own.free_bits() == 0) return e.bind(result, sums);
  BitMap first_copy;
  for (int bit = 0; bit < own.bits(); ++bit)
    if (own.images[bit] != 0) first_copy.images.push_back(1U << bit);
  e.define(result, [&](const std::string& i) { return cat(sums, "[", mapping(first_copy, i), "]"); });
}

}  // namespace

void emit_dot(Emitter& e, const Op& op) {
  if (is_tcgen05(op)) return emit_tensor_dot(e, op);
  (unit_of(op) == Unit::Wgmma ? emit_wgmma : emit_by_steps)(e, op);
}

void emit_dot_wait(Emitter& e, const Op& op) {
  if (e.memory.tensor.allocated > 0) return emit_tensor_dot_wait(e, op);
  e.out.line("wgmma_wait<", op.integer("pending"), ">();");
  for (const auto& result : op.results) {
    e.bind(*result, e.array(*op.operands[result->index]));
    pin(e, e.name(*result), e.registers(*result));
  }
}

}  // namespace tilewright
