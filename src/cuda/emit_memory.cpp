// A thread's own accesses to global memory, and barriers between them.
#include <algorithm>

#include "analysis/effects.h"
#include "cuda/emitter.h"
#include "schedule/scratch.h"

namespace tilewright {
namespace {

int vector_width(const Emitter& e, const Value& pointers, const Value& mask) {
  int width = 1;
  for (int axis = 0; axis < pointers.type.rank(); ++axis)
    width = std::max(width, std::min(e.layout(pointers).run_along(pointers.type.shape, axis),
                                     e.alignment.vector_width(pointers, mask, axis)));
  return width;
}

/// A pointer to i1 addresses bytes.
std::string address(const Emitter& e, const Value& pointers) {
  const std::string pointer = e.element(pointers, "i");
  return pointers.type.scalar == Scalar::I1 ? cat("(bool*)", pointer) : pointer;
}

std::string atomic_call(const Emitter& e, const Op& op) {
  static const std::map<std::string, std::string, std::less<>> names{
      {"relaxed", "Relaxed"}, {"acquire", "Acquire"}, {"release", "Release"}, {"acq_rel", "AcqRel"},
      {"cta", "Block"},       {"gpu", "Gpu"},         {"sys", "System"},      {"and", "And"},
      {"or", "Or"},           {"xor", "Xor"},         {"add", "Add"},         {"fadd", "Add"},
      {"max", "Max"},         {"umax", "Max"},        {"min", "Min"},         {"umin", "Min"},
      {"xchg", "Exchange"}};
  const Type& type = op.result()->type;
  const bool swaps = op.opcode == Opcode::AtomicCas;
  const std::string kind = swaps ? "" : op.text("kind");
  if (bits_of(type.scalar) < (swaps || kind == "fadd" ? 16 : 32))
    throw Unsupported(op.location, cat("the GPU has no atomic ", swaps ? "compare-and-swap" : kind, " on ",
                                       name_of(type.scalar)));
  const std::string as =
      kind == "fadd" ? c_type(type) : cat(kind == "max" || kind == "min" ? "i" : "u", bits_of(type.scalar));
  const auto argument = [&](size_t index) {
    return cat("bit_cast<", as, ">(", e.element(*op.operands[index], "i"), "), ");
  };
  return cat(
      "bit_cast<", c_type(type), ">(", swaps ? "atomic_cas<" : "atomic_rmw<Atomic::" + names.at(kind) + ", ",
      "Order::", names.at(op.text("order")), ", Scope::", names.at(op.text("scope")), ">((", as, "*)",
      e.element(*op.operands[0], "i"), ", ", argument(1), swaps ? argument(2) : "",
      Emitter::if_owner(e.layout(*op.result()), swaps ? "true" : e.element(*op.operands[2], "i")), "))");
}

}  // namespace

void emit_access(Emitter& e, const Op& op) {
  const Value& pointers = *op.operands[0];
  const LinearLayout layout = e.layout(pointers);
  const int count = layout.register_count();
  if (op.opcode == Opcode::Store) {
    const int width = vector_width(e, pointers, *op.operands[2]);
    const std::string values = e.array(*op.operands[1]);
    e.out.line("TW_EACH_STEP(i, ", count, ", ", width, ") store_global<", width, ">(", address(e, pointers),
               ", &", values, "[i], ", Emitter::if_owner(layout, e.element(*op.operands[2], "i")), ");");
    return;
  }

  const Value& result = *op.result();
  const std::string name = e.fresh_name(result);
  const bool shared = shares_result(op, e.layouts);
  const std::string declaration =
      cat(c_type(result.type), " ", name, "[", count, "]; TW_EACH(i, ", count, ") ", name, "[i] = ");
  if (is_atomic(op)) {
    e.out.line(declaration, atomic_call(e, op), ";");
  } else {
    const int width = vector_width(e, pointers, *op.operands[1]);
    const std::string mask = e.element(*op.operands[1], "i");
    e.out.line(declaration, e.element(*op.operands[2], "i"), ";");
    e.out.line("TW_EACH_STEP(i, ", count, ", ", width, ") load_global<", width,
               op.flag("volatile") ? ", true" : "", ">(&", name, "[i], ", address(e, pointers), ", ",
               shared ? Emitter::if_owner(layout, mask) : mask, ");");
  }
  e.bind(result, result.type.is_tensor() ? name : name + "[0]");

  if (!shared || !e.live.contains(result)) return;
  const BitMap offsets = dense_offsets(result.type);
  e.sync();
  store_to_shared(e, result, e.scratch(), offsets);
  e.sync();
  e.out.line("TW_EACH(i, ", count, ") load_shared<1>(&", name, "[i], ", e.scratch(), " + ",
             Emitter::position(layout, offsets, "i"), ", true);");
}

void emit_barrier(Emitter& e, const Op& op) {
  if (op.flag("drain")) e.out.line("bulk_wait_written(); fence_all_for_async();");
  e.sync();
}

}  // namespace tilewright
