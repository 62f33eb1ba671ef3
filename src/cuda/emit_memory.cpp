// A thread's own accesses to global memory, and barriers between them.
#include <algorithm>
#include <cctype>

#include "analysis/effects.h"
#include "assign/scratch.h"
#include "cuda/shared_moves.h"

namespace tilewright {
namespace {

/// With this many loads in one op, ptxas spills unless the arithmetic after them is in a block of its own.
constexpr int kManyLoads = 16;
/// The parts of this many vectors go out of line, behind one test. Else a thread waits to fetch their code.
constexpr int kManyStores = 8;

/// A pointer to i1 addresses bytes.
std::string address(const Emitter& e, const Value& pointers, const std::string& index) {
  return cat(pointers.type.scalar == Scalar::I1 ? "(bool*)" : "", e.element(pointers, index));
}

/// The register bits in which a load's addresses, masks and fills all repeat.
uint32_t repeated_registers(const Emitter& e, const Op& access) {
  const BitMap registers = e.layout(*access.operands[0]).registers;
  uint32_t bits = 0;
  for (int bit = 0; access.opcode == Opcode::Load && bit < registers.bits(); ++bit)
    if (e.steps.of(*access.result(), registers.images[bit]).repeats()) bits |= 1U << bit;
  return bits;
}

/// The template arguments of a load or store. PTX takes only one of these hints, and `.cv` changes nothing.
std::string access_form(const Op& op, int width) {
  if (op.flag("volatile")) return cat(width, ", Hint::Volatile");
  if (op.attributes.contains("cache") && op.text("cache") != "cv") {
    std::string name = op.text("cache");
    for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
    return cat(width, ", Hint::", name);
  }
  if (!op.attributes.contains("evict")) return cat(width);
  return cat(width, op.text("evict") == "first" ? ", Hint::EvictFirst" : ", Hint::EvictLast");
}

/// Moves the registers of `values` in vectors. One within which the mask ends goes in smaller parts.
void emit_moves(Emitter& e, const Op& op, const std::string& values, bool owners_only) {
  const bool stores = op.opcode == Opcode::Store;
  const Value& pointers = *op.operands[0];
  const Value& mask = *op.operands[stores ? 2 : 1];
  const LinearLayout layout = e.layout(pointers);
  const int width = access_width(pointers, mask, layout, e.alignment);
  const int part = access_width(pointers, mask, layout, e.alignment, false);
  const auto move = [&](int count, const std::string& first, const std::string& last) {
    const std::string live =
        owners_only ? Emitter::if_owner(layout, e.element(mask, last)) : e.element(mask, last);
    const std::string registers = cat("&", values, "[", first, "]");
    const std::string memory = address(e, pointers, first);
    return cat(stores ? "store" : "load", "_global<", access_form(op, count), ">(",
               stores ? memory : registers, ", ", stores ? registers : memory, Emitter::live_argument(live),
               ");");
  };
  const uint32_t repeated = repeated_registers(e, op);
  const std::string each = cat("TW_EACH_STEP(i, ", layout.register_count(), ", ", width, ") ",
                               repeated == 0 ? "" : cat("if ((i & ", repeated, ") == 0) "));
  const std::string last = part == width ? "i" : cat("i + ", width - 1);
  // A load's parts come first: after a vector's load, writing its registers again would wait for it.
  if (stores) e.out.line(each, move(width, "i", last));
  if (part != width) {
    const std::string is_cut = cat(e.element(mask, "i"), " && !", e.element(mask, last));
    const std::string parts = cat(each, "if (", is_cut, ") TW_EACH_STEP(j, ", width - part, ", ", part, ") ",
                                  move(part, "i + j", "i + j"));
    if (stores && layout.register_count() >= kManyStores * width)
      e.out.line("{ bool is_cut = false; ", each, "is_cut |= ", is_cut,
                 "; if (__builtin_expect(is_cut, 0)) { ", parts, " } }");
    else
      e.out.line(parts);
  }
  if (!stores) e.out.line(each, move(width, "i", last));
  if (repeated != 0)
    e.out.line("TW_EACH(i, ", layout.register_count(), ") ", values, "[i] = ", values, "[i & ~", repeated,
               "];");
}

}  // namespace

void emit_access(Emitter& e, const Op& op) {
  if (op.opcode == Opcode::Store) return emit_moves(e, op, e.array(*op.operands[1]), true);
  if (op.opcode == Opcode::AtomicStore) return emit_atomic(e, op, "", 1);
  const Value& pointers = *op.operands[0];
  const LinearLayout layout = e.layout(pointers);
  const int count = layout.register_count();
  const Value& result = *op.result();
  const std::string name = e.fresh_name(result);
  const bool shared = shares_result(op, e.layouts);
  e.out.line(c_type(result.type), " ", name, "[", count, "];");
  if (is_atomic(op)) {
    emit_atomic(e, op, name,
                op.opcode == Opcode::AtomicRmw
                    ? access_width(pointers, *op.operands[2], layout, e.alignment, false)
                    : 1);
  } else {
    e.out.line("TW_EACH(i, ", count, ") ", name, "[i] = ", e.element(*op.operands[2], "i"), ";");
    emit_moves(e, op, name, shared);
    if (op.flag("ends_group")) {
      const bool are_many =
          count / access_width(pointers, *op.operands[1], layout, e.alignment) >= kManyLoads;
      e.out.line(are_many ? cat("wait_for_loads<", count, ">(", name, ");") : "keep_loads_above();");
    }
  }
  e.bind(result, result.type.is_tensor() ? name : name + "[0]");

  if (!shared || !e.live.contains(result)) return;
  const BitMap offsets = dense_offsets(result.type);
  store_to_shared(e, result, e.scratch(claim_scratch(e, op)), offsets);
  e.sync();
  e.out.line("TW_EACH(i, ", count, ") load_shared<1>(&", name, "[i], ", e.scratch(), " + ",
             Emitter::position(layout, offsets, "i"), ");");
}

void emit_prefetch_tile(Emitter& e, const Op& op) {
  const Value& pointers = *op.operands[0];
  const LinearLayout layout = e.layout(pointers);
  const int axis = e.alignment.dense_axis(pointers);
  const int step =
      std::min(layout.run_along(pointers.type.shape, axis), e.alignment.line_width(pointers, axis));
  e.out.line("TW_EACH_STEP(i, ", layout.register_count(), ", ", step, ") prefetch_line(",
             e.element(pointers, "i"), ", ", Emitter::if_owner(layout, e.element(*op.operands[1], "i")),
             ");");
}

void emit_barrier(Emitter& e, const Op& op) {
  if (op.flag("drain")) e.out.line("bulk_wait_written(); fence_all_for_async();");
  e.sync();
}

}  // namespace tilewright
