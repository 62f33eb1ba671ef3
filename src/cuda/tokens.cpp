#include "cuda/tokens.h"

#include <algorithm>
#include <charconv>

namespace tilewright {
namespace {

bool is_loop_head(std::string_view token) { return token == "TW_EACH" || token == "TW_EACH_STEP"; }

/// These two give the place after the last piece, or that of the text's end.
size_t end_of_brackets(const Pieces& pieces, size_t at) {
  for (int depth = 0; at + 1 < pieces.size();) {
    const std::string_view token = pieces[at++].token;
    depth += is_one_of(token, "({") ? 1 : is_one_of(token, ")}") ? -1 : 0;
    if (depth <= 0) break;
  }
  return std::min(at, pieces.size() - 1);
}

size_t end_of_statement(const Pieces& pieces, size_t at) {
  const size_t last = pieces.size() - 1;
  const std::string_view first = pieces[std::min(at, last)].token;
  if (first == "{") return end_of_brackets(pieces, at);
  if (is_loop_head(first) || (first == "if" && pieces[at + 1].token == "(")) {
    const size_t end = end_of_statement(pieces, end_of_brackets(pieces, at + 1));
    return first == "if" && pieces[end].token == "else" ? end_of_statement(pieces, end + 1) : end;
  }
  for (; at < last && pieces[at].token != ";"; at = end_of_brackets(pieces, at))
    for (const std::string_view word : {"if", "for", "while", "do", "switch", "#", "}"})
      if (pieces[at].token == word) return last;
  return std::min(at + 1, last);
}

}  // namespace

Tokens tokens_of(std::string_view text) {
  Tokens tokens;
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    end = start + 1;
    if (text.substr(start).starts_with("//")) {
      end = std::min(text.find('\n', start), text.size());
    } else if (text[start] == '"') {
      while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
      ++end;
    } else if (std::isspace(static_cast<unsigned char>(text[start])) == 0) {
      while (is_name_part(text[start]) && end < text.size() && is_name_part(text[end])) ++end;
      tokens.push_back(text.substr(start, end - start));
    }
  }
  return tokens;
}

std::optional<int64_t> number_in(std::string_view token) {
  if (token.empty() || (token[0] == '0' && token.size() > 1)) return std::nullopt;
  int number = 0;
  const char* last = std::to_address(token.end());
  const auto [end, error] = std::from_chars(std::to_address(token.begin()), last, number);
  return error == std::errc() && end == last ? std::optional<int64_t>(number) : std::nullopt;
}

Pieces pieces_of(std::string_view text) {
  Pieces pieces;
  const char* end = text.data();
  for (const std::string_view token : tokens_of(text)) {
    pieces.push_back({{end, token.data()}, token});
    end = token.data() + token.size();
  }
  pieces.push_back({{end, text.data() + text.size()}, ""});
  return pieces;
}

std::string text_of(const Pieces& pieces) {
  std::string text;
  for (const Piece& piece : pieces) (text += piece.gap) += piece.token;
  return text;
}

std::optional<RegisterLoop> register_loop_at(const Pieces& pieces, size_t head) {
  if (!is_loop_head(pieces[head].token)) return std::nullopt;
  const bool has_step = pieces[head].token == "TW_EACH_STEP";
  const size_t body = head + (has_step ? 8 : 6);
  if (body >= pieces.size() || pieces[body - 1].token != ")") return std::nullopt;
  const RegisterLoop loop{pieces[head + 2].token, number_in(pieces[head + 4].token).value_or(0),
                          has_step ? number_in(pieces[head + 6].token).value_or(0) : 1, body,
                          end_of_statement(pieces, body)};
  if (loop.count <= 0 || loop.step <= 0 || loop.end + 1 == pieces.size()) return std::nullopt;
  for (size_t at = body; at < loop.end; ++at) {
    const std::string_view token = pieces[at].token;
    const bool is_declared = is_loop_head(pieces[at - 2].token) || is_name_part(pieces[at - 1].token[0]);
    if (token == "break" || token == "continue" || (token == loop.index && is_declared)) return std::nullopt;
  }
  return loop;
}

}  // namespace tilewright
