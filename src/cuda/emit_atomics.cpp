// Atomics on global memory.
#include <algorithm>
#include <map>

#include "analysis/effects.h"
#include "cuda/emitter.h"

namespace tilewright {
namespace {

constexpr int kLeastOpenLaneBits = 3;

const std::string& enumerator(const std::string& name) {
  static const std::map<std::string, std::string> names{
      {"relaxed", "Order::Relaxed"}, {"acquire", "Order::Acquire"}, {"release", "Order::Release"},
      {"acq_rel", "Order::AcqRel"},  {"cta", "Scope::Block"},       {"gpu", "Scope::Gpu"},
      {"sys", "Scope::System"},      {"and", "Atomic::And"},        {"or", "Atomic::Or"},
      {"xor", "Atomic::Xor"},        {"add", "Atomic::Add"},        {"fadd", "Atomic::Add"},
      {"max", "Atomic::Max"},        {"umax", "Atomic::Max"},       {"min", "Atomic::Min"},
      {"umin", "Atomic::Min"},       {"xchg", "Atomic::Exchange"}};
  return names.at(name);
}

/// How many of `neighbours` one instruction can add.
int added_at_once(const Op& op, int neighbours, int sm) {
  const Scalar scalar = op.operands[0]->type.scalar;
  if (op.opcode != Opcode::AtomicRmw || op.text("kind") != "fadd" || scalar == Scalar::F64) return 1;
  if (sm >= 90) return neighbours;
  return scalar == Scalar::F16 && neighbours > 1 ? 2 : 1;
}

/// What an atomic without an instruction makes of `old`, given `x`. Empty if it has an instruction.
std::string update_of(const Op& op, const std::string& x, int sm) {
  const Type& type = op.result()->type;
  const std::string& kind = op.text("kind");
  const bool is_narrow = bits_of(type.scalar) == 16;
  const auto narrowed = [&](const std::string& wide) {
    return cat("narrow<", c_type(type), ">(", wide, ")");
  };
  if (kind == "xchg" && is_narrow) return x;
  if (kind == "fadd" && type.scalar == Scalar::BF16 && sm < 90)
    return narrowed(cat("widen(old) + widen(", x, ")"));
  if (!type.is_float() || (kind != "max" && kind != "min")) return "";
  return is_narrow ? narrowed(cat(kind, "(widen(old), widen(", x, "))")) : cat(kind, "(old, ", x, ")");
}

/// The old value of element i.
std::string scalar_atomic(const Emitter& e, const Op& op, const std::string& order, const std::string& live) {
  const Type& type = op.result()->type;
  const bool swaps = op.opcode == Opcode::AtomicCas;
  const std::string kind = swaps ? "compare-and-swap" : op.text("kind");
  if (bits_of(type.scalar) < (swaps || type.is_float() || kind == "xchg" ? 16 : 32))
    throw Unsupported(op.location, cat("the GPU has no atomic ", kind, " on ", name_of(type.scalar)));
  const std::string address = e.element(*op.operands[0], "i");
  if (const std::string update = swaps ? "" : update_of(op, e.element(*op.operands[1], "i"), e.sm);
      !update.empty())
    return cat("atomic_update<", order, ">(", address, ", ", live, ", [&](", c_type(type), " old) { return ",
               update, "; })");

  const std::string as =
      kind == "fadd" ? c_type(type) : cat(kind == "max" || kind == "min" ? "i" : "u", bits_of(type.scalar));
  const auto argument = [&](size_t index) {
    return cat("bit_cast<", as, ">(", e.element(*op.operands[index], "i"), "), ");
  };
  return cat("bit_cast<", c_type(type), ">(",
             swaps ? "atomic_cas<" : cat("atomic_rmw<", enumerator(kind), ", "), order, ">((", as, "*)",
             address, ", ", argument(1), swaps ? argument(2) : "", live, "))");
}

/// The statement for element i.
std::string scalar_statement(const Emitter& e, const Op& op, const std::string& results,
                             const std::string& order, const std::string& live) {
  const bool loads = op.opcode == Opcode::AtomicLoad;
  if (!loads && op.opcode != Opcode::AtomicStore)
    return cat(results, "[i] = ", scalar_atomic(e, op, order, live), ";");
  const Value& data = *op.operands[loads ? 2 : 1];
  const std::string type = c_type(data.type);
  return cat(loads ? results + "[i] = atomic_load<" : "atomic_store<", order, ", ", type, ">((", type, "*)",
             e.element(*op.operands[0], "i"), ", ", e.element(data, "i"), ", ", live, ");");
}

/// Whether the lanes of a warp should add up what they aim at one address. L2 takes such additions one by
/// one.
bool combines_lanes(const Emitter& e, const Op& op) {
  if (!is_unordered_addition(op, e.uses) || !op.operands[0]->type.is_tensor()) return false;
  const Type& type = op.result()->type;
  if (bits_of(type.scalar) < (type.is_float() ? 16 : 32) || !update_of(op, "", e.sm).empty()) return false;
  // Lanes that are known to differ leave too few that could agree.
  const BitMap lanes = e.layout(*op.operands[0]).lanes;
  return std::ranges::count_if(lanes.images, [&](uint32_t bit) {
           return bit != 0 && e.steps.of(*op.operands[0], bit).size == 0;
         }) >= kLeastOpenLaneBits;
}

void emit_combined_addition(Emitter& e, const Op& op, const std::string& order, const std::string& live) {
  const std::string type = c_type(op.result()->type);
  const std::string address = e.element(*op.operands[0], "i");
  e.out.open("TW_EACH(i, ", e.registers(*op.result()), ")");
  e.out.line(type, " addend = ", e.element(*op.operands[1], "i"), "; bool adds = ", live, ";");
  e.out.line("combine_lanes(", address, ", addend, adds, [](", type, " x, ", type, " y) { return ",
             op.result()->type.element_bytes() == 2 ? "compute_one<'+'>(x, y)" : "x + y", "; });");
  e.out.line("atomic_rmw<Atomic::Add, ", order, ">(", address, ", addend, adds);");
  e.out.close();
}

}  // namespace

void emit_atomic(Emitter& e, const Op& op, const std::string& results, int neighbours) {
  const LinearLayout layout = e.layout(*op.operands[0]);
  const int count = layout.register_count();
  const int width = added_at_once(op, neighbours, e.sm);
  const std::string live = Emitter::if_owner(
      layout,
      op.opcode == Opcode::AtomicCas ? "true" : e.element(*op.operands[is_pointer_load(op) ? 1 : 2], "i"));

  // An instruction that releases waits for all the earlier ones. A tile's elements need no order among
  // themselves, so one fence on each side serves them all.
  const bool fenced = count / width > 2;
  const std::string& wanted = op.text("order");
  const std::string& scope = enumerator(op.text("scope"));
  const std::string order = cat(enumerator(fenced ? "relaxed" : wanted), ", ", scope);
  if (width == 1 && combines_lanes(e, op)) return emit_combined_addition(e, op, order, live);
  if (fenced && (wanted == "release" || wanted == "acq_rel")) e.out.line("fence<", scope, ">();");
  e.out.line("TW_EACH(i, ", count, ") ",
             width == 1 ? scalar_statement(e, op, results, order, live)
                        : cat(results, "[i] = ", e.element(*op.operands[1], "i"), ";"));
  if (width > 1)
    e.out.line("TW_EACH_STEP(i, ", count, ", ", width, ") atomic_add_vector<", width, ", ", order, ">(",
               e.element(*op.operands[0], "i"), ", &", results, "[i], ", live, ");");
  if (fenced && (wanted == "acquire" || wanted == "acq_rel")) e.out.line("fence<", scope, ">();");
}

}  // namespace tilewright
