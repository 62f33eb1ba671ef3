#include "cuda/tokens.h"

#include <algorithm>

namespace tilewright {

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

}  // namespace tilewright
