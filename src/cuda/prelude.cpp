// The headers of src/device are cut into definitions, which find each other by name. That takes no parser,
// only their usual formatting: a definition starts a line, and its brackets balance at the end of one.
#include "cuda/prelude.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <vector>

#include "cuda/tokens.h"

namespace tilewright {
namespace {

constexpr std::string_view kTypesHeader =
#include "embedded/device/types.h.inc"
    ;

constexpr std::string_view kOtherHeaders =
    "\n#ifndef TILEWRIGHT_SIM\n"
#include "embedded/device/threads.h.inc"
    "\n"
#include "embedded/device/numbers.h.inc"
    "\n"
#include "embedded/device/memory.h.inc"
    "\n"
#include "embedded/device/atomics.h.inc"
    "\n"
#include "embedded/device/copies.h.inc"
    "\n"
#include "embedded/device/matrices.h.inc"
    "\n"
#include "embedded/device/tensor_memory.h.inc"
    "#endif  // TILEWRIGHT_SIM\n\n"
#include "embedded/device/portable.h.inc"
    "\n"
#include "embedded/device/tensor_products.h.inc"
    ;

struct Definition {
  std::string_view text;  ///< With the comment above it.
  Tokens tokens;

  bool is_macro() const { return tokens[0] == "#" && tokens[1] == "define"; }
  /// Whether it opens or closes a namespace or a condition. Those always stay.
  bool is_frame() const {
    return tokens[0] == "namespace" || tokens[0] == "}" || (tokens[0] == "#" && !is_macro());
  }

  bool is_complete() const {
    if (is_macro()) return tokens.back() != "\\";
    const auto balance = [&](const char* open, const char* close) {
      return std::ranges::count(tokens, open) == std::ranges::count(tokens, close);
    };
    return is_frame() || (balance("(", ")") && balance("{", "}") &&
                          (tokens.back() == ";" || tokens.back() == "}" || is_made_by_macro()));
  }

  /// As in `TW_UNARY(name, ...)`.
  bool is_made_by_macro() const { return tokens[0].starts_with("TW_") && tokens[1] == "("; }

  /// The last word outside template brackets before the parameters, the body or the value.
  std::string_view name() const {
    if (is_macro() || is_made_by_macro()) return tokens[2];
    std::string_view last;
    int depth = 0;
    for (const std::string_view token : tokens) {
      if (token == "<" || (token == "(" && (depth > 0 || last == "requires" || last == "__align__")))
        ++depth;
      else if (token == ">" || token == ")")
        --depth;
      else if (depth == 0 && !is_name_part(token[0]) && token != "*")
        break;
      else if (depth == 0)
        last = token;
    }
    return last;
  }
};

class Library {
 public:
  explicit Library(std::string_view text) {
    Definition next;
    for (size_t start = 0, line = 0; line < text.size();) {
      const size_t end = text.find('\n', line) + 1;
      const Tokens tokens = tokens_of(text.substr(line, end - line));
      next.tokens.insert(next.tokens.end(), tokens.begin(), tokens.end());
      const bool is_gap = end == line + 1 || text.substr(line).starts_with("// clang-format");
      line = end;
      if (next.tokens.empty() ? !is_gap : !next.is_complete()) continue;
      next.text = text.substr(start, end - start);
      if (!next.tokens.empty()) add(next);
      next = {};
      start = end;
    }
  }

  std::string needed_by(std::string_view user) const {
    std::vector<bool> needed(definitions_.size());
    mark(tokens_of(user), needed);
    std::string text;
    for (size_t i = 0; i < definitions_.size(); ++i)
      if (needed[i] || definitions_[i].is_frame()) text += definitions_[i].text;
    return text;
  }

 private:
  void add(const Definition& definition) {
    if (!definition.is_frame()) by_name_.emplace(definition.name(), definitions_.size());
    definitions_.push_back(definition);
  }

  void mark(const Tokens& tokens, std::vector<bool>& needed) const {
    for (size_t i = 0; i < tokens.size(); ++i) {
      // A macro may paste any ending onto a word.
      const bool is_prefix = i + 2 < tokens.size() && tokens[i + 1] == "#" && tokens[i + 2] == "#";
      for (auto entry = by_name_.lower_bound(tokens[i]); entry != by_name_.end(); ++entry) {
        if (is_prefix ? !entry->first.starts_with(tokens[i]) : entry->first != tokens[i]) break;
        if (needed[entry->second]) continue;
        needed[entry->second] = true;
        mark(definitions_[entry->second].tokens, needed);
      }
    }
  }

  std::vector<Definition> definitions_;
  std::multimap<std::string_view, size_t> by_name_;
};

}  // namespace

std::string device_prelude() { return std::string(kTypesHeader) + std::string(kOtherHeaders); }

std::string device_prelude_for(std::string_view kernel_text) {
  static const Library library(kOtherHeaders);
  return std::string(kTypesHeader) + library.needed_by(kernel_text);
}

}  // namespace tilewright
