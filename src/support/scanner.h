// scanner.h: a cursor over text, for the parsers of our IR and of Triton's.
#pragma once

#include <cctype>
#include <charconv>
#include <string_view>

#include "support/limits.h"

namespace tilewright {

/// Every method skips white space and `//` comments first. Failures are UserErrors at the current line.
class Scanner {
 public:
  Scanner(std::string_view text, std::string file) : text_(text), file_(std::move(file)) {
    kFileLimit.check(text_.size(), {file_, 1});
    if (text_.starts_with("\xEF\xBB\xBF")) position_ = 3;
  }

  /// Counts one level of recursion, so that deep nesting is an error and not a stack overflow.
  class Nested {
   public:
    explicit Nested(Scanner& scanner) : scanner_(scanner) {
      if (++scanner_.depth_ > kMaxDepth) scanner_.refuse(kNestingLimit);
    }
    ~Nested() { --scanner_.depth_; }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;

   private:
    Scanner& scanner_;
  };

  Location here() {
    skip_space();
    return {file_, line_, 0};
  }
  [[noreturn]] void fail(const std::string& message) { throw UserError(here(), message); }
  [[noreturn]] void refuse(const Limit& limit) { throw Unsupported(here(), limit.message()); }
  [[noreturn]] void expected(std::string_view what) {
    if (at_end()) fail(cat("expected ", what, ", but the text ends"));
    std::string found;
    for (const char c : rest().substr(0, 16)) {
      if (c == '\n' || c == '\r') break;
      found += c >= ' ' && c <= '~' ? c : '?';
    }
    fail(cat("expected ", what, ", but found '", found, "'"));
  }

  /// The text that is still to be read.
  std::string_view rest() {
    skip_space();
    return text_.substr(position_);
  }
  bool at_end() { return rest().empty(); }
  char peek() { return at_end() ? '\0' : text_[position_]; }
  bool at_digit() { return is_digit(peek()); }
  /// Whether a line ends between what was read last and what comes next.
  bool at_new_line() { return at_end() || line_ != last_line_; }

  /// Reads `count` characters, none of them a line end.
  std::string_view take(size_t count) {
    const std::string_view taken = rest().substr(0, count);
    position_ += taken.size();
    last_line_ = line_;
    return taken;
  }
  bool accept(std::string_view symbol) { return rest().starts_with(symbol) && !take(symbol.size()).empty(); }
  void expect(std::string_view symbol) {
    if (!accept(symbol)) expected(cat("'", symbol, "'"));
  }

  /// Letters, digits, `_`, `.` and `$`, and any of `extra`.
  std::string_view word(std::string_view what, std::string_view extra = "") {
    const size_t length = word_length(extra);
    if (length == 0) expected(what);
    return take(length);
  }
  bool accept_word(std::string_view wanted) {
    return rest().starts_with(wanted) && word_length("") == wanted.size() && accept(wanted);
  }

  template <class Integer = int64_t>
  Integer integer(int base = 10) {
    const std::string_view text = rest();
    Integer number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
    if (error == std::errc::result_out_of_range) fail("the number is too large");
    if (error != std::errc()) expected("an integer");
    take(end - text.data());
    return number;
  }

  /// A string in double quotes, with the escapes `\\`, `\"`, `\n`, `\t` and `\XX` in hexadecimal.
  std::string quoted() {
    if (peek() != '"') expected("a string");
    const std::string_view text = rest();
    std::string value;
    for (size_t i = 1; i < text.size() && text[i] != '\n'; ++i) {
      if (text[i] == '"') {
        take(i + 1);
        return value;
      }
      value += text[i] == '\\' ? unescape(text, ++i) : text[i];
    }
    fail("the string does not end");
  }

  /// Calls `item` for each item of a list with commas, and reads its `close`.
  template <class Item>
  void list_until(std::string_view close, const Item& item) {
    if (accept(close)) return;
    do item();
    while (accept(","));
    expect(close);
  }

  static bool is_digit(char c) { return c >= '0' && c <= '9'; }

 private:
  /// The innermost region still holds types and attributes, and the outermost stands in a module.
  static constexpr int kMaxDepth = kNestingLimit.most + 20;

  void skip_space() {
    for (bool comment = false; position_ < text_.size(); ++position_) {
      const char c = text_[position_];
      if (c == '\n') {
        // The end of the text belongs to its last line.
        if (position_ + 1 < text_.size()) ++line_;
        comment = false;
      } else if (c == '/' && text_.substr(position_).starts_with("//")) {
        comment = true;
      } else if (!comment && c != ' ' && c != '\t' && c != '\r') {
        return;
      }
    }
  }

  size_t word_length(std::string_view extra) {
    size_t length = 0;
    for (const char c : rest()) {
      const bool plain = std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' || c == '$';
      if (!plain && extra.find(c) == std::string_view::npos) break;
      ++length;
    }
    return length;
  }

  /// Leaves `i` at the last character of the escape.
  char unescape(std::string_view text, size_t& i) {
    const std::string_view code = text.substr(i, 2);
    if (code.starts_with('n')) return '\n';
    if (code.starts_with('t')) return '\t';
    if (code.starts_with('"') || code.starts_with('\\')) return code[0];
    uint8_t byte = 0;
    if (std::from_chars(code.data(), code.data() + code.size(), byte, 16).ptr - code.data() != 2)
      fail("the string has a bad escape");
    ++i;
    return static_cast<char>(byte);
  }

  std::string_view text_;
  std::string file_;
  size_t position_ = 0;
  int line_ = 1;
  int last_line_ = 1;
  int depth_ = 0;
};

}  // namespace tilewright
