// terms.h: a translated expression, which is Julia text and a type, and how such text is put together.
#pragma once

#include "translate/elements.h"

namespace tilewright::translate {

enum class Kind : uint8_t {
  Nothing,
  Constant,  ///< A compile-time number with no dtype yet. In Julia an Int, a Float64 or a Bool.
  Scalar,    ///< Python's 0-d tile.
  Tile,
  Array,
  List,
  Tuple,
  Type,
  Option,    ///< An enum member or a string.
  Slice,     ///< `ct.Slice(start, length)`.
  Conflict,  ///< A variable that holds different kinds of thing after a branch.
};

/// Julia's, which are not Python's: `&` binds as `*` does, and `|` as `+`.
enum class Precedence : uint8_t {
  Choice,
  Or,
  And,
  Comparison,
  Range,
  Sum,
  Product,
  Shift,
  Unary,
  Power,
  Atom
};

constexpr int kUnknownRank = -1;

/// An integer as `base + amount`, so that the 1 which an index gains can be folded in.
struct Offset {
  std::string base;
  Precedence precedence = Precedence::Atom;
  int64_t amount = 0;
};

struct Term {
  Kind kind = Kind::Nothing;
  std::string text = "nothing";
  Precedence precedence = Precedence::Atom;
  Element element;
  int rank = 0;
  /// A tile's extents in Python's order, as Julia text that holds throughout the function. "" if unknown.
  std::vector<std::string> extents;
  std::vector<Term> items;  ///< Of a tuple or a slice, in Python's order.

  std::optional<double> number;  ///< A constant's value, if every launch has the same.
  bool is_literal = false;
  bool is_stable = false;  ///< The text means the same throughout the function.
  std::string label;       ///< An option's name in Python, if it is known.
  int parameter = -1;      ///< The kernel parameter that this is, or is a view of.
  /// The parameters that decide a constant's value, or anything else's category.
  std::set<int> sources;
  std::optional<Offset> offset;

  bool is(Kind other) const { return kind == other; }
  bool is_number() const { return is(Kind::Constant) || is(Kind::Scalar) || is(Kind::Tile); }
  Category category() const { return element.category; }
  /// Whether the text can be repeated at no cost.
  bool is_simple() const;
  /// The same type under other text.
  Term spelled(std::string new_text, Precedence new_precedence = Precedence::Atom) const;
  /// The same elements in a tile of these extents, or in a scalar.
  Term shaped(std::string new_text, std::vector<std::string> new_extents) const;
  /// The text, in parentheses if it binds looser than `least`.
  std::string within(Precedence least) const;
};

Term integer_literal(int64_t number);
Term constant_term(Category category, std::string text);
Term scalar_term(Element element, std::string text);
/// Its items keep Python's order. Shapes and indices are reversed where they are used.
Term tuple_term(std::vector<Term> items);

std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ");
std::string tuple_text(const std::vector<std::string>& parts);
std::string reversed_tuple(std::vector<std::string> parts);
/// `function(arguments; keywords)`
std::string call_text(const std::string& function, const std::vector<std::string>& arguments,
                      const std::vector<std::string>& keywords = {});
std::string quoted(std::string_view contents);

/// A Float64 literal, or with `single` a Float32 one.
Term float_literal(double number, bool single = false);
/// Gives `result` the text of an operator or a function on `operands`, dotted if one is a tile.
Term applied(const Term& result, const std::string& function, const std::vector<Term>& operands);
/// Gives `result` the kind, rank and extents to which `operands` broadcast.
Term broadcast(Term result, const std::vector<Term>& operands);
/// Whether both certainly have one shape.
bool same_shape(const Term& a, const Term& b);

}  // namespace tilewright::translate
