#include "ptx/statements.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "ptx/names.h"

namespace tilewright::ptx {
namespace {
constexpr size_t kMostRegisters = 1 << 20;
}

std::string without_block_comments(std::string code) {
  for (size_t open = 0; (open = code.find("/*", open)) != std::string::npos;) {
    const size_t close = code.find("*/", open + 2);
    code.erase(open + 1, close == std::string::npos ? close : close + 1 - open);
    code[open] = ' ';
  }
  return code;
}

StatementParser::StatementParser(std::string_view code, const std::string& file, int operands)
    : in_(code, file), operands_(operands) {
  program_.registers.resize(operands);
}

int StatementParser::new_register(uint64_t value) {
  program_.registers.push_back(value);
  return static_cast<int>(program_.registers.size()) - 1;
}

uint64_t StatementParser::immediate(const Type& type) {
  const bool negative = in_.accept("-");
  std::optional<double> real;
  uint64_t number = 0;
  if (in_.accept("0f") || in_.accept("0F")) {
    number = in_.integer<uint32_t>(16);
    if (type.is_float() && type.bits == 64) real = std::bit_cast<float>(static_cast<uint32_t>(number));
  } else if (in_.accept("0d") || in_.accept("0D")) {
    number = in_.integer<uint64_t>(16);
    if (type.is_float()) real = std::bit_cast<double>(number);
  } else if (in_.accept("0x") || in_.accept("0X")) {
    number = in_.integer<uint64_t>(16);
  } else if (in_.accept("0b") || in_.accept("0B")) {
    number = in_.integer<uint64_t>(2);
  } else if (const std::string_view text = in_.rest(); type.is_float()) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), real.emplace());
    if (error != std::errc()) in_.expected("a number");
    in_.take(end - text.data());
  } else {
    number = in_.integer<uint64_t>(text.starts_with('0') ? 8 : 10);
  }
  in_.accept("U");
  if (!real) return negative ? -number : number;
  if (negative) real = -*real;
  if (type.format != nullptr) return type.format->encode(*real);
  return type.bits == 64 ? std::bit_cast<uint64_t>(*real)
                         : std::bit_cast<uint32_t>(static_cast<float>(*real));
}

uint64_t StatementParser::expression(size_t level) {
  static constexpr std::array<std::string_view, 2> kLevels[] = {{"|"},        {"^"},      {"&"},
                                                                {"<<", ">>"}, {"+", "-"}, {"*"}};
  if (level == std::size(kLevels)) return term();
  uint64_t left = expression(level + 1);
  for (;;) {
    const auto* const symbol =
        std::ranges::find_if(kLevels[level], [&](std::string_view s) { return in_.accept(s); });
    if (symbol == kLevels[level].end()) return left;
    const uint64_t right = expression(level + 1);
    switch (symbol->front()) {
      case '|': left |= right; break;
      case '^': left ^= right; break;
      case '&': left &= right; break;
      case '<': left <<= right % 64; break;
      case '>': left = static_cast<int64_t>(left) >> right % 64; break;
      case '+': left += right; break;
      case '-': left -= right; break;
      default: left *= right;
    }
  }
}

uint64_t StatementParser::term() {
  const Scanner::Nested nested(in_);
  if (in_.accept("~")) return ~term();
  if (in_.accept("-")) return -term();
  if (!in_.accept("(")) return immediate({});
  const uint64_t number = expression();
  in_.expect(")");
  return number;
}

int StatementParser::special_register(const std::string& name) {
  using enum Special;
  // clang-format off
  static constexpr std::pair<std::string_view, Special> kSpecials[] = {
      {"%tid", Thread}, {"%ntid", Threads}, {"%ctaid", Block}, {"%nctaid", Blocks}, {"%laneid", Lane},
      {"%warpid", Warp}, {"%smid", Sm}, {"%nsmid", Sms}, {"%globaltimer", Nanoseconds},
      {"%globaltimer_lo", Nanoseconds}, {"%clock", Nanoseconds}, {"%clock64", Nanoseconds},
  };
  // clang-format on
  const int axis = static_cast<int>(name.ends_with(".y")) + 2 * static_cast<int>(name.ends_with(".z"));
  for (const auto& [known, special] : kSpecials) {
    if (known != name.substr(0, name.find('.'))) continue;
    program_.reads_time |= special == Nanoseconds;
    return program_.specials.emplace_back(SpecialRegister{new_register(), special, axis}).index;
  }
  throw Unsupported(cat("PTX that reads '", name, "'"));
}

int StatementParser::one_register(const Type& type) {
  if (operands_ > 0 && in_.accept("$")) {
    const bool braced = in_.accept("{");
    const int index = in_.integer<int>();
    if (braced && in_.accept(":")) in_.word("a modifier");
    if (braced) in_.expect("}");
    if (index < 0 || index >= operands_) in_.fail(cat("there is no operand $", index));
    return index;
  }
  if (in_.at_digit() || in_.peek() == '-' || in_.peek() == '(' || in_.peek() == '~') {
    const uint64_t value = type.is_float() ? immediate(type) : expression();
    const auto [constant, is_new] = constants_.try_emplace(value);
    if (is_new) constant->second = new_register(value);
    return constant->second;
  }
  const std::string name(in_.word("an operand", "%"));
  if (name == "_") return new_register();
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope)
    if (const auto found = scope->registers.find(name); found != scope->registers.end()) return found->second;
  return special_register(name);
}

Operand StatementParser::operand(const Type& type) {
  Operand parsed;
  if (in_.accept("{")) {
    do parsed.registers.push_back(one_register(type));
    while (in_.accept(","));
    in_.expect("}");
  } else if (in_.accept("[")) {
    parsed.is_address = true;
    parsed.registers = {one_register({})};
    if (in_.accept("+") || in_.peek() == '-') parsed.offset = static_cast<int64_t>(expression());
    if (in_.accept(",")) {
      const Scanner::Nested nested(in_);
      for (const int coordinate : operand({}).registers) parsed.registers.push_back(coordinate);
    }
    in_.expect("]");
  } else {
    parsed.negated = in_.accept("!");
    do parsed.registers.push_back(one_register(type));
    while (in_.accept("|"));
  }
  return parsed;
}

void StatementParser::declaration() {
  const std::string_view type = in_.word("a type").substr(1);
  if (!type_named(type) && type != "b128") in_.fail("the type of the registers is unknown");
  in_.list_until(";", [&] {
    const std::string name(in_.word("a register", "%"));
    if (!in_.accept("<")) return declare(name, new_register());
    const auto count = in_.integer<uint32_t>();
    if (program_.registers.size() + count > kMostRegisters) in_.fail("there are too many registers");
    for (uint32_t i = 0; i < count; ++i) declare(name + std::to_string(i), new_register());
    in_.expect(">");
  });
}

void StatementParser::jump_to_label() {
  scopes_.back().jumps[program_.instructions.size()] = in_.word("a label");
}

Instruction StatementParser::instruction(std::string_view name) {
  std::optional<Instruction> parsed = instruction_named(name);
  if (!parsed) throw Unsupported(cat("the PTX instruction '", name, "'"));
  if (parsed->mnemonic == Mnemonic::Bra) jump_to_label();
  in_.list_until(";", [&] {
    const bool is_choice = parsed->mnemonic == Mnemonic::Slct && parsed->operands.size() < 3;
    parsed->operands.push_back(operand(is_choice ? parsed->type : parsed->source));
  });
  if (parsed->operands.size() < least_operands(*parsed)) in_.fail(cat("'", name, "' has too few operands"));
  return std::move(*parsed);
}

void StatementParser::close_scope() {
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const auto& [jump, label] : scope.jumps) {
    if (const auto found = scope.labels.find(label); found != scope.labels.end())
      program_.instructions[jump].target = found->second;
    else if (scopes_.empty())
      in_.fail(cat("there is no label '", label, "'"));
    else
      scopes_.back().jumps[jump] = label;
  }
}

void StatementParser::statement() {
  if (in_.accept(";")) return;
  if (in_.accept("{")) return open_scope();
  if (in_.accept("}")) {
    if (depth() > 1) close_scope();  // Another piece of inline PTX may have opened it.
    return;
  }
  if (in_.accept(".reg")) return declaration();
  Operand guard = in_.accept("@") ? operand({}) : Operand{};
  const std::string_view word = in_.word("an instruction", ":");
  if (word.ends_with(':') || in_.accept(":")) {
    scopes_.back().labels[word.substr(0, word.find(':'))] = program_.instructions.size();
    return;
  }
  Instruction parsed = instruction(word);
  parsed.guard = std::move(guard);
  program_.instructions.push_back(std::move(parsed));
}

}  // namespace tilewright::ptx
