#include "translate/layout.h"

#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

namespace tilewright::translate {
namespace {

constexpr size_t kLineWidth = 100;
constexpr size_t kIndent = 4;

/// For each byte of `code`, the number of brackets that are open before it. In a string it is -1.
std::vector<int> depths_of(std::string_view code) {
  std::vector<int> depths(code.size(), -1);
  int depth = 0;
  for (size_t i = 0; i < code.size(); ++i) {
    if (code[i] == '"') {
      for (++i; i < code.size() && code[i] != '"'; ++i) i += code[i] == '\\' ? 1 : 0;
      continue;
    }
    depths[i] = depth;
    if (code[i] == '(' || code[i] == '[' || code[i] == '{') ++depth;
    if (code[i] == ')' || code[i] == ']' || code[i] == '}') --depth;
  }
  return depths;
}

/// Cuts `code` at each space that follows one of `signs`, outside brackets.
std::vector<std::string> cut_after(const std::string& code, const std::vector<std::string_view>& signs) {
  const std::vector<int> depths = depths_of(code);
  std::vector<std::string> pieces = {""};
  for (size_t i = 0; i < code.size(); ++i) {
    const auto ends = [&](std::string_view sign) { return pieces.back().ends_with(sign); };
    if (code[i] == ' ' && depths[i] == 0 && std::any_of(signs.begin(), signs.end(), ends))
      pieces.emplace_back();
    else
      pieces.back() += code[i];
  }
  return pieces;
}

/// The first and last byte of the longest outermost pair of parentheses. Both are 0 if there is none.
std::pair<size_t, size_t> longest_parentheses(const std::string& code) {
  const std::vector<int> depths = depths_of(code);
  std::pair<size_t, size_t> longest;
  for (size_t i = 0, open = 0; i < code.size(); ++i) {
    if (code[i] == '(' && depths[i] == 0) open = i;
    if (code[i] == ')' && depths[i] == 1 && i - open > std::max<size_t>(longest.second - longest.first, 1))
      longest = {open, i};
  }
  return longest;
}

/// Lines that each end in a newline. They break after the loosest operators, or else inside a call, whose
/// arguments then share one line or get one each.
std::string wrapped(const std::string& code, size_t indent) {
  static const std::vector<std::vector<std::string_view>> kLoosestFirst = {
      {" ?", " :"},
      {" ||"},
      {" &&"},
      {" |", " .|", " &", " .&"},
      {" ==", " !=", " <", " <=", " >", " >=", " .==", " .!=", " .<", " .<=", " .>", " .>="},
      {" +", " -", " .+", " .-"},
      {" *", " /", " .*", " ./"}};
  const auto fits = [](const std::string& text, size_t at) { return at + text.size() <= kLineWidth; };
  const std::string margin(indent, ' ');
  if (fits(code, indent) || indent > kLineWidth) return margin + code + "\n";

  for (const std::vector<std::string_view>& signs : kLoosestFirst) {
    const std::vector<std::string> pieces = cut_after(code, signs);
    if (pieces.size() == 1) continue;
    // The rest of a condition must not line up with its block.
    const bool opens_block =
        code.starts_with("if ") || code.starts_with("elseif ") || code.starts_with("while ");
    std::string text, line = pieces[0];
    size_t at = indent;
    for (size_t i = 1; i < pieces.size(); ++i) {
      if (fits(line + " " + pieces[i], at)) {
        line += " " + pieces[i];
        continue;
      }
      text += wrapped(std::exchange(line, pieces[i]), at);
      at = indent + (opens_block ? 2 : 1) * kIndent;
    }
    return text + wrapped(line, at);
  }

  const auto [open, close] = longest_parentheses(code);
  if (close == 0) return margin + code + "\n";
  const std::string inside = code.substr(open + 1, close - open - 1);
  std::vector<std::string> items = {inside};
  if (!fits(inside, indent + kIndent)) items = cut_after(inside, {",", ";"});
  const bool is_list = cut_after(inside, {","}).size() > 1 || (open > 0 && is_name_byte(code[open - 1]));
  if (items.size() > 1 && is_list) items.back() += ",";
  std::string text = margin + code.substr(0, open + 1) + "\n";
  for (const std::string& item : items) text += wrapped(item, indent + kIndent);
  return text + margin + code.substr(close) + "\n";
}

}  // namespace

bool is_name_byte(char c) {
  return (c & 0x80) != 0 || std::isalnum(static_cast<unsigned char>(c)) || c == '_';
}

bool mentions(std::string_view code, std::string_view name, bool called) {
  for (size_t at = code.find(name); at != std::string_view::npos; at = code.find(name, at + 1)) {
    if (at > 0 && (is_name_byte(code[at - 1]) || (called && code[at - 1] == '.'))) continue;
    const std::string_view rest = code.substr(at + name.size());
    if (called ? rest.starts_with("(") || rest.starts_with(".(") : rest.empty() || !is_name_byte(rest[0]))
      return true;
  }
  return false;
}

bool is_reserved(std::string_view name) {
  return mentions(
      "abstract baremodule begin break catch ccall const continue do else elseif end export false finally "
      "for "
      "function global if import in isa let local macro module mutable outer primitive public quote return "
      "struct true try type using where while ct cuTile CUDA Base nothing Inf Inf32 NaN NaN32 Bool Int Int8 "
      "Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float16 Float32 Float64 Real Integer Signed Unsigned "
      "Type AbstractFloat Tuple "
      "Union RoundNearest RoundToZero RoundDown RoundUp RoundNearestTiesAway Val",
      name);
}

bool is_library_function(std::string_view name) {
  return mentions(
      "abs all anchored argmax argmin atan cast cat ceil cld convert cos cosh count cumprod cumsum dropdims "
      "eltype exp exp2 fill signed unsigned "
      "fld floor ifelse ifelse_promoted isnan length log log2 max maximum min minimum mod muladd ndims "
      "oftype ones permutedims pick prod promote promote_type reinterpret reshape sin sinh size sqrt "
      "ntuple sum tan tanh transpose unsafe_trunc view xor zeros",
      name);
}

std::string laid_out(const std::string& code, int depth, const std::string& comment) {
  if (code.empty() && comment.empty()) return "\n";
  std::string text = wrapped(code, kIndent * static_cast<size_t>(depth));
  text.pop_back();
  // `#=` would open a block comment.
  const std::string remark = comment.starts_with("#=") ? "# " + comment.substr(1) : comment;
  return text + (code.empty() || comment.empty() ? "" : "  ") + remark + "\n";
}

std::string docstring(std::string_view text) {
  if (text.empty()) return "";
  std::string result = "\"\"\"\n";
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' || text[i] == '$' || text.substr(i).starts_with("\"\"\"")) result += '\\';
    result += text[i];
  }
  return result + "\n\"\"\"\n";
}

}  // namespace tilewright::translate
