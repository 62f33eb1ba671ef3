#include "translate/terms.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "translate/layout.h"

namespace tilewright::translate {
namespace {

std::optional<Precedence> precedence_of(const std::string& function) {
  using enum Precedence;
  static const std::map<std::string, Precedence> kOperators = {
      {"||", Or},          {"&&", And},       {"==", Comparison}, {"!=", Comparison}, {"===", Comparison},
      {"!==", Comparison}, {"<", Comparison}, {"<=", Comparison}, {">", Comparison},  {">=", Comparison},
      {"+", Sum},          {"-", Sum},        {"|", Sum},         {"*", Product},     {"/", Product},
      {"&", Product},      {"<<", Shift},     {">>", Shift},      {"^", Power}};
  const auto found = kOperators.find(function);
  return found == kOperators.end() ? std::nullopt : std::optional(found->second);
}

Precedence tighter(Precedence precedence) {
  return static_cast<Precedence>(static_cast<int>(precedence) + 1);
}

std::string broadcast_extent(const std::string& a, const std::string& b) {
  return a == "1" ? b : (b == "1" || a == b) ? a : "";
}

}  // namespace

bool Term::is_simple() const { return is_literal || std::all_of(text.begin(), text.end(), is_name_byte); }

Term Term::spelled(std::string new_text, Precedence new_precedence) const {
  Term result = *this;
  result.text = std::move(new_text);
  result.precedence = new_precedence;
  result.is_literal = result.is_stable = false;
  result.offset.reset();
  return result;
}

Term Term::shaped(std::string new_text, std::vector<std::string> new_extents) const {
  Term result = spelled(std::move(new_text));
  result.kind = new_extents.empty() ? Kind::Scalar : Kind::Tile;
  result.rank = static_cast<int>(new_extents.size());
  result.extents = std::move(new_extents);
  result.parameter = -1;
  result.number.reset();
  return result;
}

std::string Term::within(Precedence least) const { return precedence < least ? "(" + text + ")" : text; }

Term constant_term(Category category, std::string text) {
  return {.kind = Kind::Constant, .text = std::move(text), .element = {category}};
}

Term integer_literal(int64_t number) {
  Term term = constant_term(Category::Integer, std::to_string(number));
  term.number = static_cast<double>(number);
  term.is_literal = term.is_stable = true;
  if (number < 0) term.precedence = Precedence::Unary;
  return term;
}

Term float_literal(double number, bool single) {
  char digits[40];
  char* const end = std::to_chars(digits, digits + sizeof digits, number).ptr;
  std::string text(digits, end);
  const size_t e = text.find('e');
  const std::string exponent = e == std::string::npos ? "" : std::to_string(std::stoi(text.substr(e + 1)));
  text = text.substr(0, e);
  if (!std::isfinite(number) || (single && std::isinf(static_cast<float>(number))))
    text = cat(std::isnan(number) ? "NaN" : number < 0 ? "-Inf" : "Inf", single ? "32" : "");
  else if (single && number != 0 && std::abs(number) < 1e-37)  // Julia's parser rejects an underflow.
    text = cat("Float32(", float_literal(number).text, ")");
  else
    text += cat(text.find('.') == std::string::npos ? ".0" : "",
                single             ? "f" + (exponent.empty() ? "0" : exponent)
                : exponent.empty() ? ""
                                   : "e" + exponent);

  Term term = constant_term(Category::Float, text);
  term.number = number;
  term.is_literal = term.is_stable = true;
  if (text[0] == '-') term.precedence = Precedence::Unary;
  return term;
}

Term scalar_term(Element element, std::string text) {
  return {.kind = Kind::Scalar, .text = std::move(text), .element = std::move(element)};
}

Term tuple_term(std::vector<Term> items) {
  std::vector<std::string> parts;
  parts.reserve(items.size());
  for (const Term& item : items) parts.push_back(item.text);
  return {.kind = Kind::Tuple, .text = tuple_text(parts), .items = std::move(items)};
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

std::string tuple_text(const std::vector<std::string>& parts) {
  return "(" + joined(parts) + (parts.size() == 1 ? ",)" : ")");
}

std::string reversed_tuple(std::vector<std::string> parts) {
  std::reverse(parts.begin(), parts.end());
  return tuple_text(parts);
}

std::string call_text(const std::string& function, const std::vector<std::string>& arguments,
                      const std::vector<std::string>& keywords) {
  return function + "(" + joined(arguments) + (keywords.empty() ? "" : "; " + joined(keywords)) + ")";
}

std::string quoted(std::string_view contents) {
  std::string text = "\"";
  for (const char c : contents) {
    if (c == '"' || c == '\\' || c == '$' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text + '"';
}

Term applied(const Term& result, const std::string& function, const std::vector<Term>& operands) {
  const bool dotted = std::any_of(operands.begin(), operands.end(), [](auto& t) { return t.is(Kind::Tile); });
  const std::string dot = dotted ? "." : "";
  const std::optional<Precedence> level = precedence_of(function);
  if (operands.size() == 1 && !is_name_byte(function[0]))
    return result.spelled((function == "-" ? "" : dot) + function + operands[0].within(Precedence::Atom),
                          Precedence::Unary);
  if (!level) {
    std::vector<std::string> arguments;
    arguments.reserve(operands.size());
    for (const Term& operand : operands) arguments.push_back(operand.text);
    return result.spelled(call_text(function + dot, arguments));
  }
  // Bit operators get parentheses that Julia does not need, because few readers know where they bind.
  const bool on_bits = function == "&" || function == "|" || *level == Precedence::Shift;
  const bool chains = *level != Precedence::Comparison && *level != Precedence::Power;
  const Precedence right = on_bits ? Precedence::Unary : tighter(*level);
  const Precedence left = chains && !on_bits ? *level : right;
  return result.spelled(operands[0].within(left) + " " + dot + function + " " + operands[1].within(right),
                        on_bits ? Precedence::Range : *level);
}

Term broadcast(Term result, const std::vector<Term>& operands) {
  result.kind = Kind::Constant;
  result.rank = 0;
  result.extents.clear();
  result.sources.clear();
  result.parameter = -1;
  result.number.reset();
  for (const Term& operand : operands) result.kind = std::max(result.kind, operand.kind);
  for (const Term& operand : operands) {
    if (result.is(Kind::Constant) || (!operand.is(Kind::Constant) && operand.category() == result.category()))
      result.sources.insert(operand.sources.begin(), operand.sources.end());
    if (operand.rank == kUnknownRank || result.rank == kUnknownRank) {
      result.rank = kUnknownRank;
      result.extents.clear();
      continue;
    }
    for (; result.rank < operand.rank; ++result.rank) result.extents.insert(result.extents.begin(), "1");
    for (int i = 0; i < operand.rank; ++i) {
      std::string& extent = result.extents[result.rank - operand.rank + i];
      extent = broadcast_extent(extent, operand.extents[i]);
    }
  }
  return result;
}

bool same_shape(const Term& a, const Term& b) {
  return a.rank == b.rank && a.rank != kUnknownRank && a.extents == b.extents &&
         std::count(a.extents.begin(), a.extents.end(), "") == 0;
}

}  // namespace tilewright::translate
