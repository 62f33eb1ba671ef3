// Inline PTX. Triton spells it as LLVM does, and CUDA C++ as GCC does.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <sstream>

#include "cuda/emitter.h"

namespace tilewright {
namespace {

/// One of the code's operands, and the elements of a pack that it holds.
struct AsmOperand {
  const Value* value = nullptr;
  std::string array;
  int first = 0;
  int bytes = 0;
  char kind = 'r';  ///< Its constraint.
  size_t place =
      0;  ///< Its number in the C++ statement. An input that is tied to an output shares that one's.

  std::string immediate;  ///< If it is one, the number that stands for it in the code. It then has no place.

  std::string variable() const { return cat("r", place); }
};

std::string register_type(const Op& op, char kind) {
  switch (kind) {
    case 'h': return "u16";
    case 'b':
    case 'r': return "u32";
    case 'l': return "u64";
    case 'f': return "f32";
    case 'd': return "f64";
    default:
      throw Unsupported(op.location, cat("the constraint '", kind, "' of inline PTX is not supported"));
  }
}

/// Elements narrower than a word share one.
void add_operands(std::vector<AsmOperand>& operands, const std::string& array, const Value& value, int pack) {
  const Type& type = value.type;
  const int count = std::clamp(4 / type.element_bytes(), 1, pack);
  for (int first = 0; first < pack; first += count)
    operands.push_back({&value, array, first, std::min(count, pack - first) * type.element_bytes()});
}

/// The elements of a constant operand, as one signed number.
std::optional<int64_t> constant_of(const AsmOperand& operand) {
  const std::optional<int64_t> element = constant_integer(*operand.value);
  const int bits = 8 * operand.value->type.element_bytes();
  if (!element || bits == 8 * operand.bytes) return element;
  int64_t number = *element;
  for (int filled = bits; filled < 8 * operand.bytes; filled += bits)
    number = number << bits | (*element & ((1 << bits) - 1));
  return number;
}

void apply_constraints(const Op& op, std::vector<AsmOperand>& operands, size_t outputs) {
  std::vector<std::string> constraints;
  std::istringstream list(op.text("constraints"));
  for (std::string constraint; std::getline(list >> std::ws, constraint, ',');)
    if (!constraint.starts_with('~')) constraints.push_back(constraint);
  if (constraints.size() != operands.size())
    throw UserError(op.location, cat("the inline PTX has ", constraints.size(),
                                     " constraints, but its values fill ", operands.size(), " registers"));
  size_t places = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::string& text = constraints[i];
    AsmOperand& operand = operands[i];
    if (std::from_chars(text.data(), text.data() + text.size(), operand.place).ec == std::errc{}) {
      if (i < outputs || operand.place >= outputs)
        throw UserError(op.location, cat("the constraint '", text, "' names no output"));
      operand.kind = operands[operand.place].kind;
      continue;
    }
    // A constraint may offer a register too, as in "nr".
    const bool may_be_immediate = i >= outputs && text.find_first_of("in") != std::string::npos;
    if (const auto number = may_be_immediate ? constant_of(operand) : std::nullopt) {
      operand.immediate = std::to_string(*number);
      operand.place = operands.size();
      continue;
    }
    const size_t letter = text.find_first_not_of("=&in");
    if (letter == std::string::npos && may_be_immediate)
      throw UserError(op.location, cat("the constraint '", text, "' needs a constant integer for $", i));
    if (letter == std::string::npos)
      throw UserError(op.location, cat("the constraint '", text, "' names no register"));
    operand.kind = text[letter] == 'c' ? 'h' : text[letter];
    operand.place = places++;
    if (operand.kind == 'h' ? operand.bytes > 2
                            : operand.bytes > 4 && operand.kind != 'l' && operand.kind != 'd')
      throw UserError(op.location, cat("the constraint '", text, "' cannot hold ", operand.bytes, " bytes"));
  }
}

std::string with_operands_renamed(const Op& op, const std::vector<AsmOperand>& operands) {
  const std::string& code = op.text("code");
  std::string renamed;
  for (size_t at = 0; at < code.size();) {
    const std::string_view rest = std::string_view(code).substr(at);
    if (rest[0] != '$' || rest.starts_with("$$")) {
      renamed += rest[0] == '%' ? "%%" : rest.substr(0, 1);
      at += rest[0] == '$' ? 2 : 1;
    } else if (constexpr std::string_view unique = "${:uid}"; rest.starts_with(unique)) {
      renamed += "0";  // The braces around the code keep its labels to itself.
      at += unique.size();
    } else {
      const bool braced = rest.starts_with("${");
      size_t index = operands.size();
      const char* end = std::from_chars(rest.data() + (braced ? 2 : 1), rest.data() + rest.size(), index).ptr;
      if (index >= operands.size() || (braced && *end != '}'))
        throw UserError(op.location,
                        cat("the inline PTX has no operand '", rest.substr(0, end - rest.data()), "'"));
      const AsmOperand& operand = operands[index];
      renamed += operand.immediate.empty() ? cat(operand.kind == 'b' ? "tw_flag" : "%", operand.place)
                                           : operand.immediate;
      at += end - rest.data() + (braced ? 1 : 0);
    }
  }
  return renamed;
}

/// C++ has no constraint for predicates, so they go in and out as words.
std::string asm_text(const Op& op, const std::vector<AsmOperand>& operands, size_t outputs) {
  std::string declared;
  std::string before;
  std::string after;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].kind != 'b') continue;
    const size_t place = operands[i].place;
    if (i < outputs || place >= outputs) declared += cat(".reg .pred tw_flag", place, "; ");
    if (i < outputs)
      after += cat("selp.u32 %", place, ", 1, 0, tw_flag", place, "; ");
    else
      before += cat("setp.ne.u32 tw_flag", place, ", %", place, ", 0; ");
  }
  const std::string code = with_operands_renamed(op, operands);
  const bool scoped = !declared.empty() || op.text("code").find("${:uid}") != std::string::npos;
  return scoped ? cat("{ ", declared, before, code, "\n", after, "}") : code;
}

void write_statement(Emitter& e, const Op& op, const std::vector<AsmOperand>& operands, size_t outputs) {
  std::vector<std::string> variables;
  std::vector<std::string> written;
  std::vector<std::string> read;
  for (size_t i = 0; i < operands.size(); ++i) {
    const AsmOperand& operand = operands[i];
    if (!operand.immediate.empty()) continue;
    if (operand.place == variables.size()) {
      const bool tied = std::ranges::count(operands, operand.place, &AsmOperand::place) > 1;
      variables.push_back(operand.variable());
      e.out.line(register_type(op, operand.kind), " ", operand.variable(), " = 0;");
      (i < outputs ? written : read)
          .push_back(cat('"',
                         i >= outputs ? ""
                         : tied       ? "+"
                                      : "=",
                         operand.kind == 'b' ? 'r' : operand.kind, "\"(", operand.variable(), ")"));
    }
    if (i >= outputs)
      e.out.line("memcpy(&", operand.variable(), ", &", operand.array, "[i + ", operand.first, "], ",
                 operand.bytes, ");");
  }
  const bool is_volatile = op.opcode == Opcode::VolatileAsm;
  // NVRTC hoists any other asm above the test that makes its address valid.
  e.out.line("TW_ASM(", is_volatile || !can_speculate(op) ? "volatile" : "", ", ",
             string_literal(asm_text(op, operands, outputs)), ", (", join(variables), "), : ", join(written),
             " : ", join(read), is_volatile ? " : \"memory\"" : "", ");");
  for (size_t i = 0; i < outputs; ++i)
    e.out.line("memcpy(&", operands[i].array, "[i + ", operands[i].first, "], &", operands[i].variable(),
               ", ", operands[i].bytes, ");");
}

}  // namespace

void emit_asm(Emitter& e, const Op& op) {
  const int pack = static_cast<int>(op.integer("pack"));
  const int count = e.registers(*op.result());
  std::vector<AsmOperand> operands;
  // A thread may hold less than a pack.
  const auto add_array = [&](const Value& value) {
    std::string name = e.fresh_name(value);
    const std::string type = c_type(value.type);
    e.out.line(type == "bool" ? "u8" : type, " ", name, "[", (count + pack - 1) / pack * pack, "] = {};");
    add_operands(operands, name, value, pack);
    return name;
  };
  std::vector<std::string> results;
  results.reserve(op.results.size());
  for (const auto& result : op.results) results.push_back(add_array(*result));
  const size_t outputs = operands.size();
  for (const Value* operand : op.operands) {
    const std::string name = add_array(*operand);
    e.out.line("TW_EACH(i, ", count, ") ", name, "[i] = ", e.element(*operand, "i"), ";");
  }
  apply_constraints(op, operands, outputs);

  e.out.open("TW_EACH_STEP(i, ", count, ", ", pack, ")");
  write_statement(e, op, operands, outputs);
  e.out.close();
  for (const auto& result : op.results)
    e.define(*result, [&](const std::string& i) {
      return cat(results[result->index], "[", i, "]", c_type(result->type) == "bool" ? " & 1" : "");
    });
}

}  // namespace tilewright
