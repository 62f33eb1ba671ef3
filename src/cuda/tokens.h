// tokens.h: cuts C++ text into words and marks.
#pragma once

#include <cctype>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

using Tokens = std::vector<std::string_view>;

inline bool is_name_part(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// Words and single marks, without comments and strings. Each is a view of `text`.
Tokens tokens_of(std::string_view text);

inline bool is_one_of(std::string_view token, std::string_view marks) {
  return token.size() == 1 && marks.find(token[0]) != std::string_view::npos;
}
/// Only for a decimal `int`.
std::optional<int64_t> number_in(std::string_view token);

/// A token, and the spaces, comments and strings before it.
struct Piece {
  std::string_view gap;
  std::string_view token;
};
using Pieces = std::vector<Piece>;

/// The last has no token.
Pieces pieces_of(std::string_view text);
std::string text_of(const Pieces& pieces);

/// A TW_EACH or TW_EACH_STEP, whose statement is the pieces from `body` up to `end`.
struct RegisterLoop {
  std::string_view index;
  int64_t count, step;
  size_t body, end;
};
/// Only if its length is a number, and copies of its statement would do the same.
std::optional<RegisterLoop> register_loop_at(const Pieces& pieces, size_t head);

}  // namespace tilewright
