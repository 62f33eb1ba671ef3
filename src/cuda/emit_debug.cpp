// Asserts and prints.
#include "cuda/emitter.h"

namespace tilewright {
namespace {

/// A printf conversion, and the argument for it.
std::pair<std::string, std::string> printed(const std::string& x, const Type& type, bool hex,
                                            bool is_signed) {
  if (type.pointer) return {"%p", cat("(void*)", x)};
  const int bits = 8 * type.element_bytes();
  if (hex) return {cat("0x%0", bits / 4, "llx"), cat("u64(bit_cast<u", bits, ">(", x, "))")};
  if (type.is_float()) return {"%f", cat(bits < 32 ? "f64(widen(" : "f64((", x, "))")};
  if (is_signed && type.scalar != Scalar::I1) return {"%lld", cat("i64(i", bits, "(", x, "))")};
  return {"%llu", cat("u64(", x, ")")};
}

}  // namespace

void emit_assert(Emitter& e, const Op& op) {
  const Value& condition = *op.operands[0];
  e.out.open();
  e.out.line("bool holds = true; TW_EACH(i, ", e.registers(condition),
             ") holds &= ", e.element(condition, "i"), ";");
  e.out.line("if (!holds) fail_assert(", string_literal(op.text("message")), ", ",
             string_literal(op.location.file), ", ", op.location.line, ");");
  e.out.close();
  // Or another thread might use the bad element first, and the GPU would report that instead.
  if (condition.type.is_tensor() && e.role == nullptr) e.sync();
}

void emit_print(Emitter& e, const Op& op) {
  const std::string ids = "block_index(0), block_index(1), block_index(2)";
  const std::string prefix = string_literal(op.text("prefix"));
  if (op.operands.empty())
    e.out.line("if (thread == 0) print(\"pid (%u, %u, %u)%s\\n\", ", ids, ", ", prefix, ");");
  for (size_t k = 0; k < op.operands.size(); ++k) {
    const Value& value = *op.operands[k];
    const LinearLayout layout = e.layout(value);
    std::vector<std::string> indices;
    std::vector<std::string> arguments{ids};
    for (int axis = 0; axis < value.type.rank(); ++axis) {
      indices.push_back(cat("%", std::to_string(value.type.shape[axis] - 1).size(), "u"));
      arguments.push_back(Emitter::position(layout, coordinate_map(value.type.shape, axis), "i"));
    }
    const auto [conversion, argument] =
        printed(e.element(value, "i"), value.type, op.flag("hex"), op.integers("signed")[k] != 0);
    const std::string format = cat("pid (%u, %u, %u) idx (", join(indices), ")%s",
                                   op.operands.size() > 1 ? cat("(operand ", k, ") ") : "", conversion, "\n");
    e.out.line("TW_EACH(i, ", layout.register_count(), ") if (", Emitter::if_owner(layout), ") print(",
               string_literal(format), ", ", join(arguments), ", ", prefix, ", ", argument, ");");
  }
}

}  // namespace tilewright
