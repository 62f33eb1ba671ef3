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

/// So that the lines of different programs do not mix.
void write_at_once(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

/// `conversion` is one of printf's, without a length.
std::string format_element(std::string conversion, const Type& type, uint64_t bits) {
  const char letter = conversion.back();
  std::array<char, 512> text{};
  if (std::string_view("eEfFgGaA").find(letter) != std::string_view::npos) {
    std::snprintf(text.data(), text.size(), conversion.c_str(),
                  type.is_float() ? decode_float(type.scalar, bits) : 0);
    return text.data();
  }
  const bool is_signed = (letter == 'd' || letter == 'i') && !type.pointer;
  conversion.insert(conversion.size() - 1, "ll");
  std::snprintf(text.data(), text.size(), conversion.c_str(),
                static_cast<long long>(is_signed ? wrap_to(type.scalar, static_cast<int64_t>(bits)) : bits));
  return text.data();
}

/// A tensor is written as nested lists.
std::string format_tile(const std::string& conversion, const Type& type, const std::byte* data) {
  std::string text;
  for (int64_t i = 0, count = type.elements(); i < count; ++i) {
    size_t opened = 0;
    size_t closed = 0;
    for (int64_t size = 1, axis = type.rank() - 1; axis >= 0; --axis) {
      size *= type.shape[axis];
      opened += i % size == 0 ? 1 : 0;
      closed += (i + 1) % size == 0 ? 1 : 0;
    }
    text.append(i > 0 ? ", " : "").append(opened, '[');
    text.append(format_element(conversion, type, read_bits(data, type.element_bytes(), i)))
        .append(closed, ']');
  }
  return text;
}

Step printf_step(const Op& op, const Buffers& buffers) {
  return [&op, buffers](Worker& worker) {
    const std::string& format = op.text("prefix");
    std::string text;
    for (size_t at = 0, operand = 0; at < format.size(); ++at) {
      const size_t length =
          format[at] == '%' ? format.find_first_not_of("0123456789 #+-.", at + 1) : std::string::npos;
      const size_t letter = format.find_first_not_of("hl", length);
      if (letter == std::string::npos || operand == op.operands.size() ||
          std::string_view("diuoxXeEfFgGaA").find(format[letter]) == std::string_view::npos) {
        text += format[at];
        at += format.compare(at, 2, "%%") == 0 ? 1 : 0;
        continue;
      }
      text += format_tile(format.substr(at, length - at) + format[letter], op.operands[operand]->type,
                          worker.at(buffers.in[operand]));
      at = letter;
      ++operand;
    }
    write_at_once(text);
  };
}

}  // namespace

Step print_step(const Op& op, const Buffers& buffers) {
  if (op.flag("printf")) return printf_step(op, buffers);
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
    write_at_once(out.str());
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
