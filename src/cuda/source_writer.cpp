#include "cuda/source_writer.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "cuda/tokens.h"

namespace tilewright {
namespace {

/// ptxas cannot read a double quote in a file's name, however it is escaped.
std::string file_literal(std::string file) {
  std::ranges::replace(file, '"', '\'');
  return string_literal(file);
}

}  // namespace

void SourceWriter::set_location(const Location& location) {
  if (location.known()) location_ = location;
}

// A directive numbers only the next line, so each statement gets its own.
void SourceWriter::write(const std::string& line) {
  if (line_info_ && location_.known() && !line.starts_with("}") && !line.starts_with("//") && line != "{") {
    text_ += cat("#line ", location_.line,
                 location_.file == current_file_ ? "" : " " + file_literal(location_.file), "\n");
    current_file_ = location_.file;
  }
  text_ += std::string(2 * static_cast<size_t>(depth_), ' ') + line + "\n";
}

void SourceWriter::close(const std::string& tail) {
  --depth_;
  write("}" + tail);
}

void SourceWriter::open_else(const std::string& head) {
  close(cat(" else ", head, head.empty() ? "{" : " {"));
  ++depth_;
}

std::string grouped(const std::string& expression) {
  return expression.size() == 1 || std::ranges::all_of(expression, is_name_part) ? expression
                                                                                 : "(" + expression + ")";
}

std::string mapping(const BitMap& map, const std::string& input) {
  // The input bits that move by the same distance share one mask and shift.
  std::map<int, uint32_t> masks;
  for (int from = 0; from < map.bits(); ++from)
    for (int to = 0; to < 32; ++to)
      if ((map.images[from] >> to & 1) != 0) masks[to - from] |= 1U << from;
  std::vector<std::string> terms;
  for (const auto& [shift, mask] : masks) {
    const uint32_t surviving = ((1U << map.bits()) - 1) >> std::max(0, -shift) << std::max(0, -shift);
    std::string term = mask == surviving ? grouped(input) : cat("(", grouped(input), " & ", mask, ")");
    terms.push_back(shift == 0 ? term : cat("(", term, shift > 0 ? " << " : " >> ", std::abs(shift), ")"));
  }
  if (terms.empty() || input == "0") return "0";
  return terms.size() == 1 ? terms[0] : "(" + join(terms, " ^ ") + ")";
}

std::string mapping(const BitMap& a, const std::string& first, const BitMap& b, const std::string& second) {
  BitMap meeting = b;
  BitMap apart = b;
  for (int bit = 0; bit < b.bits(); ++bit) {
    meeting.images[bit] &= a.reach();
    apart.images[bit] &= ~a.reach();
  }
  std::string mixed = mapping(a, first);
  if (mapping(meeting, second) != "0") mixed = cat("(", mixed, " ^ ", mapping(meeting, second), ")");
  const std::string rest = mapping(apart, second);
  return rest == "0" ? mixed : mixed == "0" ? rest : cat("(", mixed, " + ", rest, ")");
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\')
      literal += cat('\\', c);
    else if (byte < ' ' || byte > '~')
      literal += cat('\\', byte / 64, byte / 8 % 8, byte % 8);
    else
      literal += c;
  }
  return literal + "\"";
}

std::string identifier(std::string_view text) {
  std::string name;
  for (const char c : text) name += is_name_part(c) ? c : '_';
  return name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ? "v" + name : name;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) text += (&part == parts.data() ? "" : std::string(separator)) + part;
  return text;
}

}  // namespace tilewright
