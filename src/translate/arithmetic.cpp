// arithmetic.cpp: operators, math and conversions, with Python's promotion kept.
//
// Julia differs in three ways. Its literals are 64 bits wide, and Python's 32. In a broadcast it narrows a
// scalar to the tile's type, where Python does that only to constants. And its integers divide to a Float64.
#include <algorithm>
#include <cmath>

#include "translate/translator.h"

namespace tilewright::translate {
namespace {

bool is_one_of(const std::string& function, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), function) != names.end();
}

bool compares(const std::string& function) { return is_one_of(function, {"==", "!=", "<", "<=", ">", ">="}); }

Term type_term(std::string_view dtype) {
  const Element element = Element::of(dtype);
  return {.kind = Kind::Type, .text = std::string(element.known->julia), .element = element};
}

/// Whether Julia would narrow `scalar` to the tile's type where Python would widen the tile.
bool would_narrow(const Element& scalar, const Element& tile) {
  if (scalar.category != tile.category && scalar.category != Category::Unknown &&
      tile.category != Category::Unknown)
    return false;
  if (scalar.is_word() && tile.known != nullptr && tile.known->bits >= 32) return false;
  return promote(scalar, tile) != tile;
}

std::optional<double> folded(const std::string& function, std::optional<double> a, std::optional<double> b) {
  if (!a || !b) return std::nullopt;
  if (function == "+" || function == "-") return function == "+" ? *a + *b : *a - *b;
  if (function == "*") return *a * *b;
  if (function == "^" || function == "<<") return function == "^" ? std::pow(*a, *b) : *a * std::pow(2, *b);
  return std::nullopt;
}

/// Notes in `result` that it is an integer plus or minus a small literal, if it is.
Term with_offset(Term result, const std::string& function, const Term& a, const Term& b) {
  const bool on_left = function == "+" && !b.is_literal;
  const Term &literal = on_left ? a : b, &base = on_left ? b : a;
  const DType* dtype = result.element.known;
  if (!is_one_of(function, {"+", "-"}) || !literal.is_literal || !literal.is(Kind::Constant) ||
      literal.category() != Category::Integer || base.category() != Category::Integer ||
      std::abs(literal.number.value_or(INFINITY)) > 64 || (dtype != nullptr && dtype->bits < 32))
    return result;
  result.offset = base.offset.value_or(Offset{base.text, base.precedence});
  result.offset->amount += static_cast<int64_t>(literal.number.value_or(0)) * (function == "+" ? 1 : -1);
  return result;
}

/// What to call an operand that needs a name.
std::string role_of(const std::string& function, size_t position) {
  if (function == "/") return position == 0 ? "dividend" : "divisor";
  if (is_one_of(function, {"exp", "exp2"})) return "exponent";
  if (is_one_of(function, {"sum", "cumsum", "prod", "cumprod"})) return "terms";
  if (is_one_of(function, {"+", "-", "*", "max", "min"})) return position == 0 ? "left" : "right";
  return "argument";
}

}  // namespace

Term Translator::as_single(const Term& value) {
  if (!value.is(Kind::Constant) || value.category() != Category::Float) return value;
  if (value.number && (std::isnan(*value.number) || static_cast<float>(*value.number) == *value.number))
    return value;
  Term rounded = convert(value, "float32");
  rounded.kind = Kind::Constant;
  rounded.element = value.element;
  rounded.is_literal = false;
  return rounded;
}

bool Translator::has_small_floats(const Term& value) {
  const auto is_small = [](const DType* dtype) {
    return dtype != nullptr && dtype->category == Category::Float && dtype->bits <= 8;
  };
  if (value.element.exact() != nullptr || value.is(Kind::Constant)) return is_small(value.element.exact());
  bool found = false;
  for_sources(value, [&](Parameter& parameter) { found |= is_small(dtype_named(parameter.likely_dtype)); });
  return found;
}

Term Translator::is_nonzero(const Term& value) {
  if (value.is(Kind::Constant)) return binary("!=", value, integer_literal(0));
  if (value.category() == Category::Float)
    refuse("cuTile converts a float to bool by way of an integer, which Julia cannot: compare it with zero");
  return binary("!=", integer(value), integer_literal(0));
}

Term Translator::type_of(Term& value) {
  if (const DType* dtype = value.element.exact()) return type_term(dtype->python);
  // An array of the same dtype spares the value a name.
  std::string witness;
  const bool looks = !value.is_simple() && definition_.node.kind == Syntax::Function;
  for (size_t i = 0; looks && witness.empty() && i < definition_.node[0].children.size(); ++i) {
    const Term& held = variables_.at(definition_.node[0][i].text);
    if (held.is(Kind::Array) && held.is_stable && held.element == value.element) witness = held.text;
  }
  if (witness.empty()) witness = (value = named(value, "value")).text;
  return {.kind = Kind::Type,
          .text = cat("eltype(", witness, ")"),
          .element = value.element,
          .sources = value.sources};
}

Term Translator::convert(Term value, std::string_view dtype) {
  return convert(std::move(value), type_term(dtype));
}

Term Translator::convert(Term value, const Term& type) {
  if (!type.is(Kind::Type)) refuse(cat("`", type.text, "` is not a dtype"));
  value = number(std::move(value));
  const DType* to = type.element.exact();
  if (!value.is(Kind::Constant) && value.element == type.element) return value;
  if (type.element.is("bool") && value.category() != Category::Bool) value = is_nonzero(value);
  // cuTile.jl has no constants of the smallest floats, and converts those only from and to other floats.
  if (has_small_floats(type) && (value.is(Kind::Constant) || value.is_literal)) {
    const Term tile = convert(as_tile(convert(value, "float32")), type);
    return tile.shaped(tile.text + "[]", {});
  }
  if ((has_small_floats(type) && value.category() < Category::Unknown) ||
      (has_small_floats(value) && type.category() == Category::Integer))
    value = convert(value, "float32");
  if (!type.element.is("float32")) value = as_single(value);

  Term result = value;
  result.kind = std::max(value.kind, Kind::Scalar);
  result.element = type.element;
  result.sources = type.sources;
  result.parameter = -1;
  result.number.reset();
  if (type.element.is("bool")) return result;
  if (value.is_literal && type.element.is("float32")) {
    const Term literal = float_literal(*value.number, /*single=*/true);
    result = result.spelled(literal.text, literal.precedence);
    result.is_literal = true;
    return result;
  }
  // Julia converts between signed and unsigned only by reinterpreting an integer of the same width.
  const bool is_open =
      value.category() == Category::Unknown ||
      (to == nullptr && type.category() != Category::Float && value.category() == Category::Integer);
  if (is_open && !value.is(Kind::Constant) && value.element.is_unsigned() != type.element.is_unsigned() &&
      type.category() != Category::Float)
    return applied(result, support("cast"), {type, value});
  if (to != nullptr && to->category == Category::Integer && !value.is(Kind::Constant) &&
      value.category() == Category::Integer && value.element.is_unsigned() != to->is_unsigned()) {
    value = convert(value, cat(to->is_unsigned() ? "int" : "uint", to->bits));
    return result.spelled(call_text("reinterpret", {type.text, value.text}));
  }
  if (type.category() == Category::Integer && value.category() == Category::Float)
    return applied(result, "unsafe_trunc", {type, value});
  if (to != nullptr && type.text == to->julia) return applied(result, type.text, {value});
  return result.spelled(
      call_text("convert", {value.is(Kind::Tile) ? cat("ct.Tile{", type.text, "}") : type.text, value.text}));
}

void Translator::fit_constant(Term& constant, Term& other, bool exactly) {
  if (constant.category() == Category::Bool) return;
  if (other.category() == Category::Bool)
    other = convert(other, Element::default_for(constant.category()).known->python);
  if (constant.category() == Category::Float) assume_float(other);

  const bool is_float = other.category() == Category::Float;
  if (is_float && constant.category() == Category::Integer && !exactly) {
    constant.element = other.element;  // Julia promotes an integer to any float.
  } else if (other.is(Kind::Tile) && !has_small_floats(other) &&
             !(is_float && constant.is_literal && other.element.is("float32"))) {
    if (!other.element.is("float32")) constant = as_single(constant);
    if (is_float && constant.category() == Category::Integer)
      constant = constant.is_literal                ? float_literal(*constant.number)
                 : other.element.exact() != nullptr ? convert(constant, type_of(other))
                                                    : constant.spelled(cat("Float64(", constant.text, ")"));
    constant.element = other.element;  // A broadcast narrows it.
  } else if (other.element.exact() == nullptr &&
             (other.category() == Category::Integer || other.element.is_word())) {
    for_sources(other, [](Parameter& parameter) { parameter.assumed_wide = true; });
    constant = with_dtype(constant);
  } else if (exactly && other.category() == Category::Unknown) {
    constant = with_dtype(constant);  // Julia compares an integer with any number.
  } else {
    constant = convert(constant, type_of(other));
  }
}

void Translator::fit_operands(const std::string& function, Term& a, Term& b) {
  const bool shifts = function == "<<" || function == ">>";
  if (shifts && a.is(Kind::Scalar) && b.is(Kind::Constant)) b = convert(b, type_of(a));
  const bool exactly = compares(function) || is_one_of(function, {"^", "atan", "ifelse"});
  // Julia compares signed integers of any two widths.
  if (compares(function) && a.category() == Category::Integer && b.category() == Category::Integer &&
      std::max(a.kind, b.kind) == Kind::Scalar && !a.element.is_unsigned() && !b.element.is_unsigned())
    return;
  for (const auto& [x, y] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    if (x->is(Kind::Constant) && x->category() != Category::Bool && !y->is(Kind::Constant))
      return fit_constant(*x, *y, exactly);
  }
  for (const auto& [x, y] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    if (x->is(Kind::Constant)) *x = with_dtype(*x);
    const bool is_bool = x->category() == Category::Bool;
    if (is_bool && (y->category() != Category::Bool || is_one_of(function, {"+", "-", "*", "fld", "mod"})))
      *x = convert(
          *x, y->category() != Category::Bool && y->element.exact() ? y->element.known->python : "int32");
    else if (exactly && x->category() == Category::Integer && y->category() == Category::Float)
      *x = convert(*x, type_of(*y));
  }
  if (shifts) {
    const Element common = promote(a.element, b.element);
    if (common.exact() != nullptr) a = convert(a, common.known->python);
    b = convert(b, type_of(a));
  }
  if (a.is(Kind::Scalar) && b.is(Kind::Tile) && would_narrow(a.element, b.element))
    a = a.spelled(as_tile(a).text);
  if (b.is(Kind::Scalar) && a.is(Kind::Tile) && would_narrow(b.element, a.element))
    b = b.spelled(as_tile(b).text);
}

Term Translator::compare_objects(const std::string& function, const Term& a, const Term& b) {
  if (!is_one_of(function, {"==", "!=", "===", "!=="}))
    refuse(cat("`", function, "` cannot be applied to `", a.text, "` and `", b.text, "`"));
  if (a.is(Kind::Tuple) || b.is(Kind::Tuple)) refuse("tuples cannot be compared");
  return applied(constant_term(Category::Bool, ""), function[0] == '=' ? "===" : "!==",
                 {constant_term(Category::Bool, a.within(Precedence::Range)),
                  constant_term(Category::Bool, b.within(Precedence::Range))});
}

Term Translator::binary(const std::string& function, Term a, Term b) {
  if (function == "+" && a.is(Kind::Tuple) && b.is(Kind::Tuple)) {
    a.items.insert(a.items.end(), b.items.begin(), b.items.end());
    return tuple_term(a.items);
  }
  if (!a.is_number() || !b.is_number() || is_one_of(function, {"===", "!=="}))
    return compare_objects(function, a, b);
  for (const auto& [x, y] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    *x = is_one_of(function, {"&", "|", "xor", "<<", ">>", "cld"}) ? integer(*x) : number(*x);
    if (compares(function) && x->is(Kind::Constant) && x->parameter >= 0 && y->number)
      pass_.kernel.parameters[x->parameter].compared_with.insert(*y->number);
    const bool counts = x->is(Kind::Scalar) && (compares(function) ? !y->is_literal : function != "/");
    if (x->category() == Category::Unknown && y->category() == Category::Integer && counts &&
        (compares(function) || x->parameter >= 0))
      suggest_dtype(*x, "int32");
  }

  const bool needs_float = function == "/" || function == "atan";
  if (a.is(Kind::Constant) && b.is(Kind::Constant)) {
    Term result = broadcast(a, {a, b});
    const bool on_bools = is_one_of(function, {"&", "|", "xor", "min", "max"});
    result.element = {std::max({a.category(), b.category(), on_bools ? Category::Bool : Category::Integer})};
    if (needs_float || (function == "^" && b.number && *b.number < 0)) result.element = {Category::Float};
    if (compares(function)) result.element = {Category::Bool};
    result.number = folded(function, a.number, b.number);
    result = applied(result, function, {a, b});
    result.is_stable = a.is_stable && b.is_stable;
    return with_offset(result, function, a, b);
  }

  if (function == "^" && a.category() == Category::Integer && b.category() == Category::Integer)
    refuse("cuTile.jl has no power of integers");
  if ((needs_float || function == "^") && a.category() != Category::Float &&
      b.category() != Category::Float) {
    Term& first = a.is(Kind::Constant) || (b.category() == Category::Unknown && b.parameter < 0) ? b : a;
    assume_float(first);
  }
  const Term given[] = {a, b};
  const auto kept = [](const Term& fitted, const Term& before) {
    return before.is_literal ? before : fitted;
  };
  fit_operands(function, a, b);
  Term result = a;
  result.element = promote(a.element, b.element);
  if (compares(function)) result.element = Element::of("bool");

  return with_offset(applied(broadcast(result, {a, b}), function, {a, b}), function, kept(a, given[0]),
                     kept(b, given[1]));
}

Term Translator::unary(const std::string& function, Term value) {
  if (function == "!") {
    if (!value.is(Kind::Tile)) value = truth(value);
    return applied(broadcast(value, {value}), "!", {value.is(Kind::Tile) ? convert(value, "bool") : value});
  }
  value = function == "~" ? integer(value) : number(value);
  if (function == "+") return value;
  if (value.category() == Category::Bool && function == "~") return unary("!", value);
  if (value.category() == Category::Bool) value = convert(value, "int32");
  Term result = applied(broadcast(value, {value}), function, {value});
  result.is_stable = value.is_stable;
  if (function == "-" && value.number) {
    result.number = -*value.number;
    result.is_literal = value.is_literal;
  }
  return result;
}

Term Translator::in_float_mode(Call& call, std::vector<Term> operands,
                               const std::function<Term(const std::vector<Term>&)>& compute) {
  std::vector<std::string> modes;
  if (const std::optional<Term> rounding = call.take("rounding_mode")) {
    if (rounding->label == "FULL") {
      if (call.julia == "/")
        note("cuTile.jl has no RoundingMode.FULL, so this division is rounded correctly");
    } else if (call.julia == "exp") {
      note("cuTile.jl has no approximate exp, so this one is exact");
    } else {
      modes.push_back("rounding_mode=" + rounding->within(Precedence::Atom));
    }
  }
  if (const std::optional<Term> flush = call.take("flush_to_zero"); flush && flush->text != "false")
    modes.push_back("flush_to_zero=" + truth(*flush).within(Precedence::Atom));
  if (modes.empty()) return compute(operands);

  // A mode covers its whole block, so the operands are computed outside it.
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = named(operands[i], role_of(call.julia, i));
  const Term result = compute(operands);
  return result.spelled(cat("(ct.@fpmode ", joined(modes, " "), " begin ", result.text, " end)"));
}

Term Translator::binary_call(Call& call) {
  if (flag(call, "propagate_nan")) refuse("cuTile.jl's element-wise max and min cannot propagate a NaN");
  return in_float_mode(call, {need(call, "x"), need(call, "y")},
                       [&](const std::vector<Term>& in) { return binary(call.julia, in[0], in[1]); });
}

Term Translator::unary_call(Call& call) { return unary(call.julia, need(call, "x")); }

Term Translator::math(Call& call) {
  return in_float_mode(call, {number(need(call, "x"))}, [&](const std::vector<Term>& in) {
    Term x = in[0];
    if (!x.is(Kind::Constant)) assume_float(x);
    Term result = broadcast(x, {x});
    if (call.julia == "isnan") result.element = Element::of("bool");
    if (!x.is(Kind::Constant) || call.julia == "isnan") return applied(result, call.julia, {x});

    result.element = {Category::Float};
    if (call.julia == "ct.rsqrt") return result.spelled(cat("1 / sqrt(", x.text, ")"), Precedence::Product);
    if (call.julia != "floor" && call.julia != "ceil") return applied(result, call.julia, {x});
    result.element = {Category::Integer};
    return result.spelled(call_text(call.julia, {"Int", x.text}));
  });
}

Term Translator::divmod(Call& call) {
  const Term x = named(need(call, "x"), "dividend"), y = named(need(call, "y"), "divisor");
  return tuple_term({binary("fld", x, y), binary("mod", x, y)});
}

Term Translator::where(Call& call) {
  const Term condition = convert(need(call, "cond"), "bool");
  Term x = number(need(call, "x")), y = number(need(call, "y"));
  if (x.is(Kind::Constant) && y.is(Kind::Constant)) {
    const std::string_view dtype = promote(with_dtype(x).element, with_dtype(y).element).known->python;
    x = convert(x, dtype);
    y = convert(y, dtype);
  }
  // `ifelse` promotes nothing.
  for (const auto& [constant, other] : {std::pair(&x, &y), std::pair(&y, &x)}) {
    if (!constant->is(Kind::Constant)) continue;
    if (constant->category() == Category::Float) assume_float(*other);
    if (constant->category() == Category::Integer && other->category() == Category::Bool)
      *other = convert(*other, "int32");
    if (other->is(Kind::Tile) && other->category() != Category::Unknown &&
        constant->category() != Category::Bool)
      fit_constant(*constant, *other, /*exactly=*/true);
    else
      *constant = convert(*constant, type_of(*other));
  }
  Term result = x;
  result.element = promote(x.element, y.element);
  result = broadcast(result, {condition, x, y});
  if (x.element == y.element) return applied(result, "ifelse", {condition, x, y});
  if (const DType* common = result.element.exact())
    return applied(result, "ifelse", {condition, convert(x, common->python), convert(y, common->python)});
  if (!result.is(Kind::Tile))
    return result.spelled(
        call_text("ifelse", {condition.text, call_text("promote", {x.text, y.text}) + "..."}));
  return result.spelled(call_text(support("ifelse_promoted"), {condition.text, x.text, y.text}));
}

Term Translator::astype(Call& call) {
  Term x = number(need(call, "x"));
  const Term type = need(call, "dtype");
  if (x.category() == Category::Unknown && type.category() == Category::Integer) suggest_dtype(x, "int32");
  const std::optional<Term> rounding = call.take("rounding_mode");
  if (!rounding || rounding->label == "RN") return convert(x, type);
  static const std::map<std::string, std::string> kModes = {
      {"RZ", "RoundToZero"}, {"RM", "RoundDown"}, {"RP", "RoundUp"}};
  if (!kModes.contains(rounding->label)) refuse("this conversion's rounding mode has no translation");
  assume_float(x);
  return applied(convert(x, type), type.within(Precedence::Atom),
                 {x, Term{.text = kModes.at(rounding->label)}});
}

Term Translator::bitcast(Call& call) {
  Term x = with_dtype(number(need(call, "x")));
  const Term type = call.name == "ct.pack_to_bytes" ? type_term("uint8") : need(call, "dtype");
  if (call.name != "ct.bitcast") {
    x = named(tile(x), "tile");
    x = x.shaped(x.rank == 1 ? x.text : cat("reshape(", x.text, ", (length(", x.text, "),))"), {""});
  }
  x.element = type.element;
  x.sources = type.sources;
  x.parameter = -1;
  return x.spelled(call_text("reinterpret", {type.text, x.text}));
}

Term Translator::python_number(Call& call) {
  Term x = need(call, "x");
  if (call.name == "bool") return truth(x);
  if (call.name == "float" && x.is(Kind::Option)) {
    char* end = nullptr;
    const double value = std::strtod(x.label.c_str(), &end);
    if (!x.label.empty() && *end == '\0') return float_literal(value);
  }
  if (!number(x).is(Kind::Constant)) return convert(x, call.name == "int" ? "int32" : "float32");
  Term result = broadcast(x, {x});
  result.element = {call.name == "int" ? Category::Integer : Category::Float};
  if (result.category() == x.category()) return x;
  return result.spelled(x.category() == Category::Float ? cat("Base.trunc(Int, ", x.text, ")")
                                                        : call_text(call.julia, {x.text}));
}

}  // namespace tilewright::translate
