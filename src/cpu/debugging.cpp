// debugging.cpp: tl.device_print and tl.device_assert.
#include <cstdio>
#include <iomanip>

#include "cpu/step.h"
#include "ir/builder.h"
#include "ir/floats.h"

namespace tilewright::cpu {
namespace {

/// "(3, 12)", with each index as wide as its extent if `padded`.
void write_index(std::ostream& out, const Shape& shape, int64_t elements, int64_t flat, bool padded) {
  out << '(' << std::dec << std::setfill(' ');
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    elements /= shape[axis];
    const auto width = static_cast<int>(std::to_string(shape[axis] - 1).size());
    out << (axis > 0 ? ", " : "") << std::setw(padded ? width : 0) << flat / elements % shape[axis];
  }
  out << ')';
}

void write_element(std::ostream& out, const Type& type, uint64_t bits, bool hex, bool is_signed) {
  if (hex || type.pointer)
    out << "0x" << std::hex << std::setfill('0') << std::setw(type.pointer ? 0 : bits_of(type.scalar) / 4)
        << bits;
  else if (type.is_float())
    out << std::fixed << decode_float(type.scalar, bits);
  else if (is_signed)
    out << wrap_to(type.scalar, static_cast<int64_t>(bits));
  else
    out << bits;
}

}  // namespace

Step print_step(const Op& op, const Buffers& buffers) {
  return [&op, buffers](Worker& worker) {
    const std::string program = cat("pid (", worker.id[0], ", ", worker.id[1], ", ", worker.id[2], ")");
    std::ostringstream out;
    if (op.operands.empty()) out << program << op.text("prefix") << '\n';
    for (size_t operand = 0; operand < op.operands.size(); ++operand) {
      const Type& type = op.operands[operand]->type;
      for (int64_t i = 0, count = type.elements(); i < count; ++i) {
        write_index(out << program << " idx ", type.shape, count, i, true);
        out << op.text("prefix");
        if (op.operands.size() > 1) out << "(operand " << operand << ") ";
        write_element(out, type, read_bits(worker.at(buffers.in[operand]), type.element_bytes(), i),
                      op.flag("hex"), op.integers("signed")[operand] != 0);
        out << '\n';
      }
    }
    // One write, so that the lines of different programs do not mix.
    const std::string text = out.str();
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  };
}

Step assert_step(const Op& op, const Buffers& buffers) {
  const Type& type = op.operands[0]->type;
  return [&op, &type, condition = buffers.in[0]](Worker& worker) {
    const auto* failed = static_cast<const std::byte*>(std::memchr(worker.at(condition), 0, type.elements()));
    if (failed == nullptr) return;
    std::ostringstream message;
    message << "assertion failed";
    if (type.is_tensor())
      write_index(message << " at index ", type.shape, type.elements(), failed - worker.at(condition), false);
    if (!op.text("message").empty()) message << ": " << op.text("message");
    worker.fault(op, message.str());
  };
}

}  // namespace tilewright::cpu
