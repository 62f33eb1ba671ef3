// A thread's own accesses to global memory, and barriers between them.
#include <algorithm>
#include <cctype>

#include "analysis/effects.h"
#include "cuda/shared_moves.h"
#include "schedule/scratch.h"

namespace tilewright {
namespace {

int vector_width(const Emitter& e, const Value& pointers, const Value& mask) {
  return access_width(pointers, mask, e.layout(pointers), e.alignment);
}

/// A pointer to i1 addresses bytes.
std::string address(const Emitter& e, const Value& pointers) {
  const std::string pointer = e.element(pointers, "i");
  return pointers.type.scalar == Scalar::I1 ? cat("(bool*)", pointer) : pointer;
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

}  // namespace

void emit_access(Emitter& e, const Op& op) {
  const Value& pointers = *op.operands[0];
  const LinearLayout layout = e.layout(pointers);
  const int count = layout.register_count();
  if (op.opcode == Opcode::Store) {
    const int width = vector_width(e, pointers, *op.operands[2]);
    const std::string values = e.array(*op.operands[1]);
    e.out.line("TW_EACH_STEP(i, ", count, ", ", width, ") store_global<", access_form(op, width), ">(",
               address(e, pointers), ", &", values, "[i], ",
               Emitter::if_owner(layout, e.element(*op.operands[2], "i")), ");");
    return;
  }

  const Value& result = *op.result();
  const std::string name = e.fresh_name(result);
  const bool shared = shares_result(op, e.layouts);
  e.out.line(c_type(result.type), " ", name, "[", count, "];");
  if (is_atomic(op)) {
    emit_atomic(e, op, name, op.opcode == Opcode::AtomicRmw ? vector_width(e, pointers, *op.operands[2]) : 1);
  } else {
    const int width = vector_width(e, pointers, *op.operands[1]);
    const std::string mask = e.element(*op.operands[1], "i");
    e.out.line("TW_EACH(i, ", count, ") ", name, "[i] = ", e.element(*op.operands[2], "i"), ";");
    e.out.line("TW_EACH_STEP(i, ", count, ", ", width, ") load_global<", access_form(op, width), ">(&", name,
               "[i], ", address(e, pointers), ", ", shared ? Emitter::if_owner(layout, mask) : mask, ");");
  }
  e.bind(result, result.type.is_tensor() ? name : name + "[0]");

  if (!shared || !e.live.contains(result)) return;
  const BitMap offsets = dense_offsets(result.type);
  store_to_shared(e, result, e.scratch(claim_scratch(e, op)), offsets);
  e.sync();
  e.out.line("TW_EACH(i, ", count, ") load_shared<1>(&", name, "[i], ", e.scratch(), " + ",
             Emitter::position(layout, offsets, "i"), ", true);");
}

void emit_barrier(Emitter& e, const Op& op) {
  if (op.flag("drain")) e.out.line("bulk_wait_written(); fence_all_for_async();");
  e.sync();
}

}  // namespace tilewright
