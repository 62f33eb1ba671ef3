#include <cctype>

#include "julia/syntax.h"

namespace tilewright::julia {
namespace {

/// Longer ones come before their prefixes.
constexpr std::string_view kSymbols[] = {
    ">>>=", "===", "!==", ">>>", "<<=", ">>=", "//=", "...", "⊻=", "÷=", "==", "!=", "<=", ">=",
    "<<",   ">>",  "&&",  "||",  "+=",  "-=",  "*=",  "/=",  "%=", "^=", "&=", "|=", "=>", "->",
    "::",   "<:",  ">:",  "|>",  "<|",  "//",  "..",  "÷",   "⊻",  "≤",  "≥",  "≠",  "≈",  "≉",
    "≡",    "≢",   "∈",   "∉",   "⊆",   "∪",   "∩",   "∘",   "×",  "⋅",  "⊞",  "⊕",  "⊗",  "√",
    "+",    "-",   "*",   "/",   "\\",  "%",   "^",   "&",   "|",  "~",  "!",  "<",  ">",  "=",
    "?",    ":",   ".",   ",",   ";",   "(",   ")",   "[",   "]",  "{",  "}",  "@",  "$",  "'"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

class Lexer {
 public:
  Lexer(std::string_view text, const std::string& file) : text_(text), file_(file) {}

  std::vector<Token> run() {
    for (;;) {
      const bool after_space = skip_blanks();
      Token token{Token::Kind::End, "", line_, column_, after_space};
      const size_t start = at_;
      if (at_ < text_.size()) token.kind = scan(after_space);
      token.text = text_.substr(start, at_ - start);
      tokens_.push_back(token);
      if (token.kind == Token::Kind::End) return std::move(tokens_);
    }
  }

 private:
  char peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }
  bool sees(std::string_view word) const { return text_.substr(at_).starts_with(word); }

  void advance(size_t count = 1) {
    for (; count > 0 && at_ < text_.size(); --count, ++at_) {
      if ((peek() & 0xc0) != 0x80) ++column_;
      if (peek() != '\n') continue;
      ++line_;
      column_ = 1;
    }
  }

  std::string_view symbol_at(size_t ahead) const {
    const std::string_view rest = text_.substr(std::min(at_ + ahead, text_.size()));
    for (const std::string_view symbol : kSymbols)
      if (!rest.empty() && rest[0] == symbol[0] && rest.starts_with(symbol)) return symbol;
    return {};
  }

  bool in_name() const {
    if ((peek() & 0x80) != 0) return symbol_at(0).empty();
    return std::isalnum(peek()) != 0 || peek() == '_';
  }

  bool skip_blanks() {
    const size_t start = at_;
    while (peek() == ' ' || peek() == '\t' || peek() == '\r' || peek() == '#') {
      if (sees("#="))
        skip_block_comment();
      else if (peek() == '#')
        while (at_ < text_.size() && peek() != '\n') advance();
      else
        advance();
    }
    return at_ > start;
  }

  void skip_block_comment() {
    const int line = line_, column = column_;
    int depth = 0;
    do {
      if (at_ >= text_.size()) syntax_error(file_, line, column, "this comment is never closed");
      const int change = sees("#=") ? 1 : sees("=#") ? -1 : 0;
      depth += change;
      advance(change == 0 ? 1 : 2);
    } while (depth > 0);
  }

  Token::Kind scan(bool after_space) {
    using enum Token::Kind;
    if (peek() == '\n') {
      advance();
      return Newline;
    }
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return scan_number();
    if (in_name()) {
      while (in_name() || (peek() == '!' && peek(1) != '=')) advance();
      if (peek() != '"') return Name;
      // A string macro may have flags after it, as in r"a"i.
      for (scan_string(/*raw=*/true); in_name();) advance();
      return String;
    }
    const bool follows_value =
        !after_space && !tokens_.empty() &&
        (tokens_.back().kind == Name || tokens_.back().text.find_first_of(")]}'") == 0);
    if (peek() == '"' || peek() == '`' || (peek() == '\'' && !follows_value))
      return scan_string(/*raw=*/peek() == '\'');

    const std::string_view dotted = peek() == '.' ? symbol_at(1) : "";
    const bool has_dot = !dotted.empty() && dotted.find_first_of(".,;:()[]{}@$'?") != 0;
    if (symbol_at(0).empty()) syntax_error(file_, line_, column_, "this character is not part of Julia");
    advance(has_dot ? 1 + dotted.size() : symbol_at(0).size());
    return Symbol;
  }

  Token::Kind scan_number() {
    const auto digits = [&] {
      while (is_digit(peek()) || (peek() == '_' && is_digit(peek(1)))) advance();
    };
    if (sees("0x") || sees("0b") || sees("0o")) {
      advance(2);
      while (std::isxdigit(peek() & 0xff) != 0 || peek() == '_') advance();
      return Token::Kind::Number;
    }
    digits();
    if (peek() == '.' && peek(1) != '.') advance();
    digits();
    const size_t sign = peek(1) == '-' || peek(1) == '+' ? 1 : 0;
    if ((peek() == 'e' || peek() == 'E' || peek() == 'f') && is_digit(peek(1 + sign))) advance(1 + sign);
    digits();
    return Token::Kind::Number;
  }

  Token::Kind scan_string(bool raw, int nesting = 0) {
    const int line = line_, column = column_;
    const std::string_view quote = text_.substr(at_, sees("\"\"\"") || sees("```") ? 3 : 1);
    advance(quote.size());
    for (int parentheses = 0; parentheses > 0 || !sees(quote);) {
      if (at_ >= text_.size() || nesting > 50)
        syntax_error(file_, line, column, "this string is never closed");
      if (parentheses > 0 && peek() == '"') {
        scan_string(false, nesting + 1);
        continue;
      }
      const bool opens = parentheses == 0 && !raw && sees("$(");
      if (opens || parentheses > 0) parentheses += opens || peek() == '(' ? 1 : peek() == ')' ? -1 : 0;
      advance(opens || peek() == '\\' ? 2 : 1);
    }
    advance(quote.size());
    return Token::Kind::String;
  }

  std::string_view text_;
  const std::string& file_;
  std::vector<Token> tokens_;
  size_t at_ = 0;
  int line_ = 1;
  int column_ = 1;
};

}  // namespace

void syntax_error(const std::string& file, int line, int column, const std::string& what) {
  throw UserError(cat(file, ":", line, ":", column, ": syntax error: ", what));
}

std::vector<Token> tokenize(std::string_view text, const std::string& file) {
  kSourceLimit.check(text.size(), {file, 1});
  return Lexer(text, file).run();
}

}  // namespace tilewright::julia
