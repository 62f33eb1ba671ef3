// print.cpp: writes the text form that parse.cpp reads.
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "ir/text.h"

namespace tilewright {
namespace {

std::string quoted(std::string_view text) {
  constexpr std::string_view kHex = "0123456789ABCDEF";
  std::string out = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\')
      out += {'\\', c};
    else if (c == '\n')
      out += "\\n";
    else if (byte < ' ' || byte > '~')
      out += {'\\', kHex[byte >> 4], kHex[byte & 15]};
    else
      out += c;
  }
  return out + '"';
}

/// The shortest text that reads back as the same bits, and never as an integer.
std::string real_text(double number) {
  if (std::isnan(number)) {
    const auto bits = std::bit_cast<uint64_t>(number);
    if (bits == std::bit_cast<uint64_t>(std::numeric_limits<double>::quiet_NaN())) return "nan";
    return cat("nan(", std::hex, bits, ")");
  }
  std::array<char, 32> buffer{};
  const std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number).ptr);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

std::string attribute_text(const Attribute& attribute) {
  if (const auto* integer = std::get_if<int64_t>(&attribute)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&attribute)) return real_text(*real);
  if (const auto* text = std::get_if<std::string>(&attribute)) return quoted(*text);
  std::string list;
  for (const int64_t number : std::get<std::vector<int64_t>>(attribute))
    list += (list.empty() ? "" : ", ") + std::to_string(number);
  return "[" + list + "]";
}

/// `name` with only letters, digits and underscores, and no digit first.
std::string identifier(std::string name) {
  for (char& c : name)
    if (std::isalnum(static_cast<unsigned char>(c)) == 0) c = '_';
  return name.empty() || std::isdigit(name[0]) != 0 ? "_" + name : name;
}

class Printer {
 public:
  explicit Printer(bool with_locations) : with_locations_(with_locations) {}

  std::string kernel(const Kernel& kernel) {
    out_ = "kernel @" + (identifier(kernel.name) == kernel.name ? kernel.name : quoted(kernel.name));
    arguments(*kernel.body, kernel.divisors);
    location(kernel.location);
    body(*kernel.body, 0);
    return std::move(out_) + "\n";
  }

 private:
  const std::string& define(const Value& value) {
    std::string& text = names_[&value];
    if (value.name.empty()) return text = "%" + std::to_string(next_number_++);
    text = "%" + identifier(value.name);
    if (const int earlier = name_counts_[text]++; earlier > 0) text += "." + std::to_string(earlier);
    return text;
  }

  /// Broken IR gets printed too, in the report of the pass that broke it.
  std::string use(const Value* value) const {
    const auto found = names_.find(value);
    return found == names_.end() ? "%<undefined>" : found->second;
  }

  void location(const Location& where) {
    if (with_locations_ && where.known())
      out_ += cat(" loc(", quoted(where.file), ":", where.line, ":", where.column, ")");
  }

  void arguments(const Block& block, const std::vector<int64_t>& divisors) {
    out_ += "(";
    for (size_t i = 0; i < block.arguments.size(); ++i) {
      out_ += (i > 0 ? ", " : "") + define(*block.argument(i)) + ": " + block.argument(i)->type.str();
      if (i < divisors.size() && divisors[i] != 1) out_ += " divisible " + std::to_string(divisors[i]);
    }
    out_ += ")";
  }

  void body(const Block& block, size_t indent) {
    out_ += " {\n";
    for (const auto& inner : block.ops) op(*inner, indent + 2);
    out_.append(indent, ' ') += "}";
  }

  void op(const Op& op, size_t indent) {
    out_.append(indent, ' ');
    for (size_t i = 0; i < op.results.size(); ++i)
      out_ += define(*op.result(i)) + (i + 1 < op.results.size() ? ", " : " = ");
    out_ += op.name();
    for (size_t i = 0; i < op.operands.size(); ++i) out_ += (i > 0 ? ", " : " ") + use(op.operands[i]);
    const char* separator = " {";
    for (const auto& [key, attribute] : op.attributes)
      out_ += std::exchange(separator, ", ") + key + " = " + attribute_text(attribute);
    if (!op.attributes.empty()) out_ += "}";
    for (size_t i = 0; i < op.results.size(); ++i) out_ += (i > 0 ? ", " : " : ") + op.result(i)->type.str();
    location(op.location);
    for (const auto& region : op.regions) {
      out_ += " ";
      arguments(*region, {});
      body(*region, indent);
    }
    out_ += "\n";
  }

  bool with_locations_;
  std::string out_;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_map<std::string, int> name_counts_;
  int next_number_ = 0;
};

}  // namespace

std::string print(const Kernel& kernel, bool with_locations) {
  return Printer(with_locations).kernel(kernel);
}

}  // namespace tilewright
