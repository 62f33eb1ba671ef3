// syntax.h: Julia's syntax.
//
// The parser reads whole files, host code included, so that it can find the kernels and their launches.
// What no kernel may contain is parsed loosely and kept as `Other`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/limits.h"

namespace tilewright::julia {

constexpr Limit kSourceLimit{4 << 20, "the file is too large", "bytes"};

struct Token {
  enum class Kind : uint8_t { Name, Number, String, Symbol, Newline, End };

  Kind kind{};
  std::string text;  ///< A Symbol is an operator or punctuation.
  int line = 0;
  int column = 0;  ///< From 1, in characters.
  bool after_space = false;
};

/// Comments give `text` and (children).
enum class Syntax : uint8_t {
  Name,       ///< name, or an operator used as a value
  Number,     ///< as written
  String,     ///< contents
  Call,       ///< (callee, arguments...). Operators too
  Broadcast,  ///< Likewise, with a dot
  Keyword,    ///< name (value)
  Tuple,      ///< (items...)
  Index,      ///< (object, indices...)
  Field,      ///< name (object)
  Curly,      ///< (type, parameters...)
  Typed,      ///< (value?, type)
  Where,      ///< (signature, variables...)
  Splat,      ///< (tuple)
  And,        ///< (left, right)
  Or,         ///< (left, right)
  If,         ///< (condition, block, block). `?:` too
  Assign,     ///< (target, value)
  Block,      ///< (statements...)
  For,        ///< (target, range, block)
  While,      ///< (condition, block)
  Return,     ///< (value?)
  Jump,       ///< break or continue
  Function,   ///< name, empty if it has none (parameters as a Tuple, block, type variables as a Tuple)
  Macro,      ///< name without its `@` (arguments...)
  Import,     ///< (each word and sign as a Name...)
  Other,      ///< what it is (whatever it holds...)
};

struct Node {
  Syntax kind{};
  std::string text;
  int line = 0;
  int column = 0;
  std::vector<Node> children;

  const Node& operator[](size_t index) const { return children.at(index); }
  bool is(Syntax other) const { return kind == other; }
  bool is_name(std::string_view name) const { return is(Syntax::Name) && text == name; }
};

[[noreturn]] void syntax_error(const std::string& file, int line, int column, const std::string& what);

/// Bad text is a UserError at its line and column, here and in `parse`.
std::vector<Token> tokenize(std::string_view text, const std::string& file);
/// Gives a Block.
Node parse(std::string_view text, const std::string& file);

}  // namespace tilewright::julia
