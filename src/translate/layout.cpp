#include "translate/layout.h"

#include <cctype>
#include <vector>

namespace tilewright::translate {
namespace {

constexpr size_t kLineWidth = 100;

struct Break {
  size_t position = 0;  ///< Just after the comma.
  size_t column = 0;    ///< Where the next line starts.
  size_t depth = 0;
};

/// The outermost comma that leaves a line of a fair length. `open` holds the columns of open brackets.
Break best_break(const std::string& line, size_t start, std::vector<size_t>& open) {
  Break best;
  std::vector<size_t> brackets = open;
  bool in_string = false;
  for (size_t i = start; i + 1 < line.size() && (i < kLineWidth || best.position == 0); ++i) {
    const char c = line[i];
    if (in_string) {
      i += c == '\\' ? 1 : 0;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '(' || c == '[' || c == '{') {
      brackets.push_back(i + 1);
    } else if ((c == ')' || c == ']' || c == '}') && !brackets.empty()) {
      brackets.pop_back();
    } else if ((c == ',' || c == ';') && line[i + 1] == ' ' && !brackets.empty() &&
               (best.position == 0 || brackets.size() <= best.depth || best.position < kLineWidth / 3)) {
      best = {i + 1, brackets.back(), brackets.size()};
      open = brackets;
    }
  }
  return best;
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
      "Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float16 Float32 Float64 Real Integer AbstractFloat Tuple "
      "Union RoundNearest RoundToZero RoundDown RoundUp RoundNearestTiesAway Val",
      name);
}

bool is_library_function(std::string_view name) {
  return mentions(
      "abs all argmax argmin atan cat ceil cld convert cos cosh count cumprod cumsum dropdims eltype exp "
      "exp2 fill "
      "fld floor ifelse ifelse_promoted isnan length log log2 max maximum min minimum mod muladd ndims "
      "oftype ones permutedims pick prod promote promote_type reinterpret reshape sin sinh size sqrt "
      "ntuple sum tan tanh transpose unsafe_trunc view xor zeros",
      name);
}

std::string laid_out(const std::string& code, int depth, const std::string& comment) {
  if (code.empty() && comment.empty()) return "\n";
  std::string text;
  size_t start = 4 * static_cast<size_t>(depth);
  std::string line = std::string(start, ' ') + code;
  std::vector<size_t> open;
  while (line.size() > kLineWidth) {
    const Break at = best_break(line, start, open);
    if (at.position == 0) break;
    text += line.substr(0, at.position) + "\n";
    start = at.column < kLineWidth / 2 ? at.column : 4 * (depth + at.depth);
    line = std::string(start, ' ') + line.substr(at.position + 1);
  }
  // `#=` would open a block comment.
  const std::string remark = comment.starts_with("#=") ? "# " + comment.substr(1) : comment;
  return text + line + (code.empty() || comment.empty() ? "" : "  ") + remark + "\n";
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
