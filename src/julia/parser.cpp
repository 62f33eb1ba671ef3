// parser.cpp: precedence climbing, with Julia's table of operators.
#include <algorithm>
#include <utility>

#include "julia/syntax.h"

namespace tilewright::julia {
namespace {

enum Level : uint8_t {
  kNone,
  kAssign,
  kPair,
  kChoice,
  kOr,
  kAnd,
  kCompare,
  kPipe,
  kRange,
  kSum,
  kProduct,
  kRational,
  kShift,
  kUnary
};

/// `a += b` and `a < b < c` hold a part twice, which doubles at each level of a nest.
constexpr size_t kMostNodesForAToken = 64;

struct Size {
  size_t nodes = 1;
  size_t height = 1;
};

Size size_of(const Node& node) {
  Size size;
  for (const Node& child : node.children) {
    const Size inner = size_of(child);
    size = {size.nodes + inner.nodes, std::max(size.height, inner.height + 1)};
  }
  return size;
}

bool among(std::string_view words, const std::string& word) {
  return words.find(" " + word + " ") != std::string_view::npos;
}

std::string undotted(const std::string& symbol) {
  return symbol.size() > 1 && symbol[0] == '.' && symbol[1] != '.' ? symbol.substr(1) : symbol;
}

Level level_of(const Token& token) {
  static const std::pair<Level, std::string_view> kLevels[] = {
      {kAssign, " = += -= *= /= //= %= ^= &= |= ⊻= ÷= <<= >>= >>>= "},
      {kPair, " => "},
      {kChoice, " ? "},
      {kOr, " || "},
      {kAnd, " && "},
      {kCompare, " == != === !== < <= > >= <: >: ≤ ≥ ≠ ≈ ≉ ≡ ≢ ∈ ∉ ⊆ "},
      {kPipe, " |> <| "},
      {kRange, " : .. "},
      {kSum, " + - | ⊻ ∪ ⊞ ⊕  "},
      {kProduct, " * / % & \\ ÷ ∩ ∘ × ⋅ ⊗  "},
      {kRational, " // "},
      {kShift, " << >> >>> "}};
  if (token.kind == Token::Kind::Name) return token.text == "in" || token.text == "isa" ? kCompare : kNone;
  if (token.kind != Token::Kind::Symbol || token.text.find_first_of("()[]{},;") == 0) return kNone;
  for (const auto& [level, symbols] : kLevels)
    if (among(symbols, undotted(token.text))) return level;
  return kNone;
}

template <class Place, class... Children>
Node make(Syntax kind, std::string text, const Place& place, Children&&... children) {
  Node node{kind, std::move(text), place.line, place.column};
  (node.children.push_back(std::forward<Children>(children)), ...);
  return node;
}

template <class... Operands>
Node operation(const Token& symbol, Operands&&... operands) {
  const std::string name = undotted(symbol.text);
  return make(name == symbol.text ? Syntax::Call : Syntax::Broadcast, "", symbol,
              make(Syntax::Name, name, symbol), std::forward<Operands>(operands)...);
}

Node as_block(Node node) {
  return node.is(Syntax::Block) ? std::move(node) : make(Syntax::Block, "", node, Node(node));
}

/// `signature` is what stands between `function` and the body.
Node function_of(Node signature, Node body) {
  Node variables = make(Syntax::Tuple, "", signature);
  while (signature.is(Syntax::Where) || (signature.is(Syntax::Typed) && signature[0].is(Syntax::Call))) {
    if (signature.is(Syntax::Where))
      variables.children.insert(variables.children.end(), signature.children.begin() + 1,
                                signature.children.end());
    signature = Node(signature[0]);
  }
  Node parameters =
      signature.is(Syntax::Tuple) ? signature : make(Syntax::Tuple, "", signature, Node(signature));
  std::string name;
  if (signature.is(Syntax::Call)) {
    name = signature[0].is(Syntax::Name) ? signature[0].text : "(a method of another module)";
    parameters.children.assign(signature.children.begin() + 1, signature.children.end());
  }
  return make(Syntax::Function, name, signature, std::move(parameters), as_block(std::move(body)),
              std::move(variables));
}

class Parser {
 public:
  Parser(std::string_view text, const std::string& file) : tokens_(tokenize(text, file)), file_(file) {}

  Node file() {
    Node top = block();
    if (peek().kind != Token::Kind::End) unexpected();
    return top;
  }

 private:
  struct Mode {
    bool skips_newlines = false;
    bool spaces_separate = false;  ///< Among a macro's arguments, and in square brackets.
    bool in_choice = false;        ///< Between `?` and `:`.
    bool in_index = false;         ///< Where `end` is a value.
  };

  template <class Parse>
  Node in_mode(Mode mode, const Parse& parse) {
    const Mode outer = std::exchange(mode_, mode);
    Node node = parse();
    mode_ = outer;
    return node;
  }

  void skip_newlines() {
    while (tokens_[at_].kind == Token::Kind::Newline) ++at_;
  }
  const Token& peek() {
    if (mode_.skips_newlines) skip_newlines();
    return tokens_[at_];
  }
  const Token& next() {
    const Token& token = peek();
    at_ += token.kind == Token::Kind::End ? 0 : 1;
    return token;
  }
  bool sees(std::string_view text) { return peek().text == text; }
  bool accept(std::string_view text) { return sees(text) && (next(), true); }
  bool touches(std::string_view text) const { return tokens_[at_].text == text && !tokens_[at_].after_space; }

  [[noreturn]] void unexpected(const std::string& expected = "") {
    const Token& token = peek();
    const std::string found = token.kind == Token::Kind::End       ? "the end of the file"
                              : token.kind == Token::Kind::Newline ? "the end of the line"
                                                                   : "`" + token.text.substr(0, 40) + "`";
    syntax_error(
        file_, token.line, token.column,
        expected.empty() ? "unexpected " + found : cat("expected ", expected, ", but found ", found));
  }
  void close(const std::string& text, const Token& opener) {
    if (!accept(text)) unexpected(cat("the `", text, "` for the `", opener.text, "` on line ", opener.line));
  }

  bool at_closer() {
    const Token& token = peek();
    if (token.kind == Token::Kind::End || token.kind == Token::Kind::Newline) return true;
    return among(" ) ] } , ; else elseif catch finally ", token.text) ||
           (token.text == "end" && !mode_.in_index);
  }

  Node block() {
    return in_mode({}, [&] {
      Node statements = make(Syntax::Block, "", peek());
      for (;;) {
        while (peek().kind == Token::Kind::Newline || sees(";")) next();
        if (at_closer()) return statements;
        statements.children.push_back(statement());
        if (!at_closer()) unexpected();
      }
    });
  }

  /// Here commas make tuples, and bind tighter than `=`.
  Node statement() {
    const size_t start = at_;
    Node left = expression(kPair);
    if (sees(",")) {
      left = make(Syntax::Tuple, "", left, Node(left));
      while (accept(",") && !sees("=") && !sees(")")) {
        skip_newlines();
        left.children.push_back(expression(kPair));
      }
    }
    if (level_of(peek()) != kAssign) return left;
    const Token& symbol = next();
    skip_newlines();
    deepen();
    Node value = statement();
    --depth_;
    return bounded(assignment(symbol, std::move(left), std::move(value)), start);
  }

  static Node assignment(Token symbol, Node target, Node value) {
    if (symbol.text[0] == '.')
      return make(Syntax::Other, "an in-place `" + symbol.text + "`", symbol, std::move(target),
                  std::move(value));
    const Node* head = &target;
    while (head->is(Syntax::Where) || head->is(Syntax::Typed)) head = &(*head)[0];
    if (symbol.text == "=" && head->is(Syntax::Call)) return function_of(std::move(target), std::move(value));
    symbol.text.pop_back();
    if (!symbol.text.empty()) value = operation(symbol, Node(target), std::move(value));
    return make(Syntax::Assign, "", target, Node(target), std::move(value));
  }

  Level next_level() {
    const Token& token = peek();
    if (token.text == ":" && mode_.in_choice && token.after_space) return kNone;
    const bool starts_item = mode_.spaces_separate && token.after_space &&
                             token.kind == Token::Kind::Symbol && !tokens_[at_ + 1].after_space &&
                             among(" + - : ", token.text);
    return starts_item ? kNone : level_of(token);
  }

  Node expression(int least) {
    const int outer_depth = depth_;
    const size_t start = at_;
    Node left = unary();
    for (Level level = next_level(); level != kNone && level >= least; level = next_level()) {
      deepen();
      const Token& symbol = next();
      skip_newlines();
      left = bounded(infix(symbol, level, std::move(left)), start);
    }
    if (least <= kChoice && sees("...")) left = make(Syntax::Splat, "", next(), std::move(left));
    depth_ = outer_depth;
    return bounded(std::move(left), start);
  }

  [[noreturn]] void refuse_nesting() { throw Unsupported({file_, peek().line}, kNestingLimit.message()); }

  void deepen() {
    if (++depth_ > kNestingLimit.most) refuse_nesting();
  }

  /// A tree also grows upward from its first operand, where `deepen` does not see it. A level of the text may
  /// take two of the tree.
  Node bounded(Node node, size_t first_token) {
    const Size size = size_of(node);
    if (size.height > 2 * kNestingLimit.most || size.nodes > kMostNodesForAToken * (at_ - first_token))
      refuse_nesting();
    return node;
  }

  Node infix(const Token& symbol, Level level, Node left) {
    if (level == kAssign) return assignment(symbol, std::move(left), expression(kAssign));
    if (level == kChoice) {
      Mode mode = mode_;
      mode.in_choice = true;
      Node if_true = in_mode(mode, [&] { return expression(kAssign); });
      skip_newlines();
      close(":", symbol);
      skip_newlines();
      return make(Syntax::If, "", symbol, std::move(left), as_block(std::move(if_true)),
                  as_block(expression(kAssign)));
    }
    if (symbol.text == "&&" || symbol.text == "||")
      return make(level == kAnd ? Syntax::And : Syntax::Or, "", symbol, std::move(left), expression(level));
    Node result = operation(symbol, std::move(left), expression(level + 1));
    if (symbol.text == ":" && next_level() == kRange && accept(":"))
      result.children.push_back(expression(kSum));
    // `a < b < c` is `(a < b) & (b < c)`.
    if (level != kCompare || next_level() != kCompare) return result;
    for (Node middle = result.children.back(); next_level() == kCompare;) {
      deepen();
      Token joint = next();
      Node link = operation(joint, std::move(middle), expression(level + 1));
      middle = link[2];
      joint.text = link.is(Syntax::Broadcast) ? ".&" : "&";
      result = operation(joint, std::move(result), std::move(link));
    }
    return result;
  }

  Node unary() {
    deepen();
    const Token& token = peek();
    if (token.kind == Token::Kind::Symbol && among(" + - ! ~ √ <: >: $ ", undotted(token.text))) {
      next();
      if (at_closer() || sees("=>")) return make(Syntax::Name, token.text, token);
      return operation(token, unary());
    }
    Node base = sees("::") ? make(Syntax::Typed, "", next()) : postfix(atom());
    if (base.is(Syntax::Typed) && base.children.empty()) {
      if (at_closer()) return make(Syntax::Name, "::", token);
      base.children.push_back(postfix(atom()));
    }
    while (sees("::") || sees("where")) {
      deepen();
      const Token& symbol = next();
      base = make(symbol.text == "::" ? Syntax::Typed : Syntax::Where, "", symbol, std::move(base));
      skip_newlines();
      if (base.is(Syntax::Where) && sees("{"))
        list(base, next(), "}");
      else
        base.children.push_back(base.is(Syntax::Where) ? expression(kCompare) : postfix(atom()));
    }
    if (accept("->")) {
      skip_newlines();
      return function_of(std::move(base), expression(kAssign));
    }
    if (undotted(peek().text) != "^") return base;
    const Token& power = next();
    return operation(power, std::move(base), unary());
  }

  /// Adds what stands between brackets to `node`. Gives whether there was a comma.
  bool list(Node& node, const Token& opener, const std::string& closer) {
    const bool takes_keywords = node.is(Syntax::Call) || node.is(Syntax::Broadcast);
    const bool is_array = closer == "]";
    bool has_comma = false, after_semicolon = false, concatenates = false;
    in_mode({.skips_newlines = true, .spaces_separate = is_array, .in_index = is_array || mode_.in_index},
            [&] {
              while (!sees(closer)) {
                if (accept(";")) {
                  after_semicolon = true;
                  if (is_array && !std::exchange(concatenates, true))
                    node = make(Syntax::Other, "a concatenation", opener, std::move(node));
                  continue;
                }
                Node item = generated(expression(kAssign));
                if (takes_keywords && item.is(Syntax::Assign) && item[0].is(Syntax::Name))
                  item = make(Syntax::Keyword, item[0].text, item, Node(item[1]));
                else if (takes_keywords && after_semicolon && item.is(Syntax::Name))
                  item = make(Syntax::Keyword, item.text, item, Node(item));
                node.children.push_back(std::move(item));
                if (accept(","))
                  has_comma = true;
                else if (!sees(";") && !(is_array && !at_closer()))
                  break;
              }
              close(closer, opener);
              return Node{};
            });
    return has_comma;
  }

  Node generated(Node item) {
    if (!sees("for")) return item;
    item = make(Syntax::Other, "a comprehension", peek(), std::move(item));
    while (accept("for") || accept("if")) do
        item.children.push_back(expression(kAssign));
      while (accept(",") && !at_closer());
    return item;
  }

  Node postfix(Node node) {
    for (;; deepen()) {
      const Token& token = tokens_[at_];
      if (node.is(Syntax::Number) && !token.after_space &&
          (token.text == "(" || (token.kind == Token::Kind::Name && !at_closer()))) {
        node = operation({.text = "*", .line = token.line, .column = token.column}, std::move(node), unary());
      } else if (touches("(") || touches("[") || touches("{")) {
        node = make(touches("(")   ? Syntax::Call
                    : touches("[") ? Syntax::Index
                                   : Syntax::Curly,
                    "", node, Node(node));
        list(node, next(), token.text == "(" ? ")" : token.text == "[" ? "]" : "}");
        if (sees("do")) node.children.insert(node.children.begin() + 1, do_block());
      } else if (touches("'")) {
        node = operation({.text = "adjoint", .line = next().line, .column = token.column}, std::move(node));
      } else if (touches(".")) {
        next();
        if (sees("@")) return macro();
        const bool calls = sees("(");
        node = make(calls ? Syntax::Broadcast : Syntax::Field, "", node, Node(node));
        if (calls)
          list(node, next(), ")");
        else
          node.text = peek().kind == Token::Kind::Name ? next().text : atom().text;
      } else {
        return node;
      }
    }
  }

  Node do_block() {
    const Token& opener = next();
    Node parameters =
        in_mode({}, [&] { return at_closer() ? make(Syntax::Tuple, "", opener) : statement(); });
    return function_of(std::move(parameters), body(opener));
  }

  Node body(const Token& opener) {
    Node statements = block();
    close("end", opener);
    return statements;
  }

  Node macro() {
    deepen();
    const Token& sign = next();
    Node node = make(Syntax::Macro, next().text, sign);
    while (touches(".") && accept(".")) node.text = next().text;
    if (touches("(")) {
      list(node, next(), ")");
      return node;
    }
    return in_mode({.spaces_separate = true, .in_index = mode_.in_index},
                   [&, in_brackets = mode_.skips_newlines] {
                     while (!at_closer() && !(in_brackets && sees("for")))
                       node.children.push_back(statement());
                     return node;
                   });
  }

  Node atom() {
    const Token& token = peek();
    if (at_closer()) unexpected("an expression");
    if (sees("@")) return macro();
    next();
    if (token.kind == Token::Kind::Number) return make(Syntax::Number, token.text, token);
    if (token.kind == Token::Kind::String) return make(Syntax::String, token.text, token);
    if (token.kind == Token::Kind::Name) return word(token);
    if (token.text == "$") return (deepen(), make(Syntax::Other, "an interpolation", token, atom()));
    if (token.text == "(") {
      Node node = make(Syntax::Tuple, "", token);
      if (list(node, token, ")") || node.children.empty() || node[0].is(Syntax::Splat)) return node;
      node.kind = Syntax::Block;
      return node.children.size() == 1 ? Node(node[0]) : node;
    }
    if (token.text == "[" || token.text == "{") {
      Node node = make(Syntax::Other, "an array literal", token);
      list(node, token, token.text == "[" ? "]" : "}");
      return node;
    }
    if (token.text == ":" && !tokens_[at_].after_space && !at_closer())
      return make(Syntax::String, ":" + (sees("(") ? atom() : make(Syntax::Name, next().text, token)).text,
                  token);
    if (at_closer() || sees("=>") || touches("(") || touches("."))
      return make(Syntax::Name, token.text, token);
    --at_;
    unexpected();
  }

  Node word(const Token& token) {
    const std::string& text = token.text;
    if (text == "begin" && !mode_.in_index) return body(token);
    if (text == "if") return in_mode({}, [&] { return conditional(token); });
    if (text == "for") return in_mode({}, [&] { return for_loop(token); });
    if (text == "while" || text == "function" || text == "macro") {
      Node head = in_mode({}, [&] { return expression(text == "while" ? kAssign : kPair); });
      if (text == "while") return make(Syntax::While, "", token, std::move(head), body(token));
      Node function = function_of(std::move(head), body(token));
      return text == "macro" ? make(Syntax::Other, "a macro", token, std::move(function)) : function;
    }
    if (text == "return")
      return at_closer() ? make(Syntax::Return, "", token) : make(Syntax::Return, "", token, statement());
    if (text == "break" || text == "continue") return make(Syntax::Jump, text, token);
    if (text == "const" || text == "local" || text == "global") return statement();
    if (among(" using import export ", text) ||
        (text == "public" && (peek().kind == Token::Kind::Name || sees("@")))) {
      Node node = make(Syntax::Import, text, token);
      while (!at_closer() || sees(",")) {
        node.children.push_back(make(Syntax::Name, peek().text, peek()));
        if (next().text == ",") skip_newlines();
      }
      return node;
    }
    if (text == "module" || text == "baremodule") return (next(), body(token));
    const bool two_words =
        (text == "mutable" && accept("struct")) || (among(" abstract primitive ", text) && accept("type"));
    if (!two_words && !among(" struct let quote try ", text)) return make(Syntax::Name, text, token);
    Node node = make(Syntax::Other, "`" + text + "`", token);
    if (text == "primitive") node.children = {expression(kPair), atom()};
    do node.children.push_back(block());
    while (accept("catch") || accept("finally") || (text == "try" && accept("else")));
    close("end", token);
    return node;
  }

  Node conditional(const Token& opener) {
    deepen();
    Node node = make(Syntax::If, "", opener, expression(kAssign));
    node.children.push_back(block());
    if (sees("elseif")) {
      node.children.push_back(as_block(conditional(next())));
      return node;
    }
    node.children.push_back(accept("else") ? block() : make(Syntax::Block, "", opener));
    close("end", opener);
    return node;
  }

  Node for_loop(const Token& opener) {
    deepen();
    Node target = expression(kPipe);
    if (target.is_name("outer") && peek().kind == Token::Kind::Name && !sees("in"))
      target = make(Syntax::Other, "`outer`", next());
    if (!accept("in") && !accept("=") && !accept("∈")) unexpected("`in`");
    skip_newlines();
    Node node = make(Syntax::For, "", opener, std::move(target), expression(kPair));
    node.children.push_back(accept(",") ? as_block((skip_newlines(), for_loop(opener))) : body(opener));
    return node;
  }

  std::vector<Token> tokens_;
  const std::string& file_;
  size_t at_ = 0;
  int depth_ = 0;
  Mode mode_;
};

}  // namespace

Node parse(std::string_view text, const std::string& file) { return Parser(text, file).file(); }

}  // namespace tilewright::julia
