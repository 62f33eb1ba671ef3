// tokens.h: cuts C++ text into words and marks.
#pragma once

#include <cctype>
#include <string_view>
#include <vector>

namespace tilewright {

using Tokens = std::vector<std::string_view>;

inline bool is_name_part(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// Words and single marks, without comments and strings. Each is a view of `text`.
Tokens tokens_of(std::string_view text);

}  // namespace tilewright
