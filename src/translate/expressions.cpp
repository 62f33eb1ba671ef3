// expressions.cpp: names, attributes, subscripts, conditions and calls.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "translate/translator.h"

namespace tilewright::translate {
namespace {

/// Rounding modes that Julia lacks are `nothing`, which `@fpmode` takes as its default.
const std::map<std::string, std::string> kEnumMembers = {
    {"PaddingMode.UNDETERMINED", "ct.PaddingMode.Undetermined"},
    {"PaddingMode.ZERO", "ct.PaddingMode.Zero"},
    {"PaddingMode.NEG_ZERO", "ct.PaddingMode.NegZero"},
    {"PaddingMode.NAN", "ct.PaddingMode.Nan"},
    {"PaddingMode.POS_INF", "ct.PaddingMode.PosInf"},
    {"PaddingMode.NEG_INF", "ct.PaddingMode.NegInf"},
    {"RoundingMode.RN", "ct.Rounding.NearestEven"},
    {"RoundingMode.RZ", "ct.Rounding.Zero"},
    {"RoundingMode.RM", "ct.Rounding.NegInf"},
    {"RoundingMode.RP", "ct.Rounding.PosInf"},
    {"RoundingMode.APPROX", "ct.Rounding.Approx"},
    {"RoundingMode.FULL", "nothing"},
    {"MemoryOrder.WEAK", "ct.MemoryOrder.Weak"},
    {"MemoryOrder.RELAXED", "ct.MemoryOrder.Relaxed"},
    {"MemoryOrder.ACQUIRE", "ct.MemoryOrder.Acquire"},
    {"MemoryOrder.RELEASE", "ct.MemoryOrder.Release"},
    {"MemoryOrder.ACQ_REL", "ct.MemoryOrder.AcqRel"},
    {"MemoryScope.NONE", "nothing"},
    {"MemoryScope.BLOCK", "ct.MemScope.Block"},
    {"MemoryScope.DEVICE", "ct.MemScope.Device"},
    {"MemoryScope.SYS", "ct.MemScope.System"},
};

const std::map<std::string, std::string> kOperatorNames = {
    {"//", "fld"}, {"%", "mod"}, {"**", "^"}, {"^", "xor"}, {"is", "==="}, {"is not", "!=="}, {"not", "!"}};

std::string julia_operator(const std::string& python) {
  const auto found = kOperatorNames.find(python);
  return found == kOperatorNames.end() ? python : found->second;
}

bool is_logical(const Node& node) {
  return node.kind == Syntax::Binary && (node.text == "and" || node.text == "or");
}

/// Keeps a definition on the stack of those being translated.
class Entered {
 public:
  Entered(Pass& pass, const std::string& key, const Translator& caller) : calls_(pass.calls) {
    if (std::count(calls_.begin(), calls_.end(), key) != 0)
      caller.refuse(cat("`", pass.module.definitions.at(key).name, "` is recursive"));
    calls_.push_back(key);
  }
  ~Entered() { calls_.pop_back(); }

 private:
  std::vector<std::string>& calls_;
};

}  // namespace

std::vector<std::pair<std::string, std::string>> name_table() {
  std::vector<std::pair<std::string, std::string>> rows;
  for (const DType& dtype : all_dtypes())
    rows.emplace_back(cat("ct.", dtype.python, dtype.bits == 1 ? "_" : ""), dtype.julia);
  for (const auto& [python, julia] : kEnumMembers) rows.emplace_back("ct." + python, julia);
  return rows;
}

Term Translator::expression(const Node& node) {
  line_ = node.line;
  switch (node.kind) {
    case Syntax::Local: return variable(node.text);
    case Syntax::Global: return global(node.text);
    case Syntax::External: return external(node.text);
    case Syntax::Integer: {
      Term term = integer_literal(0);
      term.text = node.text;
      term.number = std::strtod(node.text.c_str(), nullptr);
      return term;
    }
    case Syntax::Float: return float_literal(std::strtod(node.text.c_str(), nullptr));
    case Syntax::Bool: {
      Term term = integer_literal(node.text == "true" ? 1 : 0);
      term.text = node.text;
      term.element.category = Category::Bool;
      return term;
    }
    case Syntax::None: return {};
    case Syntax::String: return {.kind = Kind::Option, .text = quoted(node.text), .label = node.text};
    case Syntax::Tuple: {
      std::vector<Term> items;
      for (const Node& child : node.children) items.push_back(expression(child));
      return tuple_term(std::move(items));
    }
    case Syntax::Attribute: return attribute(node);
    case Syntax::Subscript: return subscript(node);
    case Syntax::Call: return call(node);
    case Syntax::Choice: return choice(node);
    case Syntax::Unary:
      return unary(julia_operator(node.text),
                   node.text == "not" && is_logical(node[0]) ? condition(node[0]) : expression(node[0]));
    case Syntax::Binary: {
      if (is_logical(node)) return logical(node, /*as_condition=*/false);
      Term left = expression(node[0]);
      Term right = expression(node[1]);
      if (node.text != "@") return binary(julia_operator(node.text), std::move(left), std::move(right));
      Call product{"matmul", "*", {{"x", left}, {"y", right}}};
      return matmul(product);
    }
    default: refuse((node.text.empty() ? "this expression" : node.text) + " has no translation");
  }
}

Term Translator::guarded(const std::function<Term()>& translate) {
  std::vector<Line> outer = std::exchange(lines_, {});
  Term value = translate();
  std::vector<std::string> steps;
  for (const Line& line : std::exchange(lines_, std::move(outer))) steps.push_back(line.code);
  if (steps.empty()) return value;
  steps.push_back(value.text);
  return value.spelled("(" + joined(steps, "; ") + ")");
}

Term Translator::variable(const std::string& name) {
  const auto found = variables_.find(name);
  if (found == variables_.end())
    refuse(
        cat("`", name, "` is not set here. In Julia, a variable first set inside a loop is gone after it"));
  if (found->second.is(Kind::Conflict))
    refuse(cat("`", name, "` holds different kinds of value after the branches above"));
  return found->second;
}

Term Translator::global(const std::string& key) {
  const Definition& definition = pass_.module.definitions.at(key);
  if (definition.node.kind == Syntax::Function)
    refuse(cat("the function `", definition.name, "` is used as a value"));
  if (!pass_.output.constants.contains(key)) {
    const Entered entered(pass_, key, *this);
    Translator constant(pass_, key);
    const Term value = constant.guarded([&] { return constant.expression(definition.node); });
    const std::string& name = global_name(pass_, key);
    pass_.output.constant_lines +=
        laid_out(cat("const ", name, " = ", value.text), 0, definition.node.comment);
    Term held = value.spelled(name);
    held.is_stable = true;
    for (size_t i = 0; i < held.items.size(); ++i)
      held.items[i] = held.items[i].spelled(cat(name, "[", i + 1, "]"));
    pass_.output.constants[key] = held;
  }
  const Term& constant = pass_.output.constants.at(key);
  if (outline_.assignments.contains(constant.text))
    refuse(cat("a variable would hide the constant `", constant.text, "`: rename one"));
  return constant;
}

Term Translator::external(const std::string& path) {
  const size_t dot = path.find('.');
  const std::string module = path.substr(0, dot), name = path.substr(dot + 1);
  if (const DType* dtype = dtype_named(name); dtype != nullptr && dot != std::string::npos)
    return {.kind = Kind::Type, .text = std::string(dtype->julia), .element = Element::of(name)};
  if (const auto member = kEnumMembers.find(name); module == "ct" && member != kEnumMembers.end())
    return {.kind = Kind::Option, .text = member->second, .label = name.substr(name.find('.') + 1)};
  if (module == "math" || module == "np" || module == "torch") {
    if (name == "inf") return float_literal(INFINITY);
    if (name == "nan") return float_literal(NAN);
    if (name == "pi") return float_literal(std::numbers::pi);
    if (name == "e") return float_literal(std::numbers::e);
  }
  refuse(cat("`", path, "` has no counterpart in cuTile.jl"));
}

Term Translator::attribute(const Node& node) {
  Term object = expression(node[0]);
  if (node.text == "dtype") {
    Term type = object.spelled(cat("eltype(", object.text, ")"));
    if (object.is(Kind::Constant)) return type_of(object = with_dtype(object));
    return {.kind = Kind::Type, .text = type.text, .element = object.element, .sources = object.sources};
  }
  if (object.is(Kind::Scalar) && object.parameter >= 0) object = array(object);
  if (node.text == "ndim") return constant_term(Category::Integer, cat("ndims(", object.text, ")"));
  if (node.text != "shape") refuse(cat("the attribute `", node.text, "` has no translation"));
  if (object.rank == kUnknownRank)
    refuse(cat("the rank of `", object.text, "` is not settled by the kernel: give it with --signature"));
  std::vector<Term> extents;
  extents.reserve(object.rank);
  for (int axis = 0; axis < object.rank; ++axis) extents.push_back(extent(object, axis));
  return tuple_term(std::move(extents));
}

Term Translator::subscript(const Node& node) {
  if (node[0].kind == Syntax::Attribute && (node[0].text == "shape" || node[0].text == "strides")) {
    Term object = expression(node[0][0]);
    if (!object.is(Kind::Tile)) object = array(object);
    const int axis = static_cast<int>(known_integer(expression(node[1]), "an axis"));
    if (node[0].text == "shape") return extent(object, axis);
    const std::string along = dimension(object, axis);
    return scalar_term(Element::of("int32"), cat(object.text, ".strides[", along, "]"));
  }

  Term object = expression(node[0]);
  const std::vector<Node> keys = node[1].kind == Syntax::Tuple ? node[1].children : std::vector{node[1]};
  std::vector<bool> is_new;
  for (const Node& key : keys)
    if (key.kind == Syntax::None || key.kind == Syntax::Colon) is_new.push_back(key.kind == Syntax::None);
  if (is_new.size() == keys.size()) return with_new_axes(number(object), is_new);

  const Term index = expression(node[1]);
  if (object.is(Kind::Tuple)) {
    const auto count = static_cast<int64_t>(object.items.size());
    const int64_t at = known_integer(index, "a tuple's index");
    if (at < -count || at >= count) refuse("the tuple has no such item");
    return object.items[(at + count) % count];
  }
  if (object.parameter < 0) refuse("a tile can be subscripted only with None and `:`");
  Term picked = array(object, kUnknownRank, Role::List);
  picked.kind = Kind::Array;
  return anchored(picked.spelled(call_text(support("pick"), {object.text, one_based(index).text})));
}

Term Translator::truth(const Term& value) {
  if (value.is(Kind::Nothing)) return constant_term(Category::Bool, "false");
  Term condition = number(value);
  if (condition.is(Kind::Tile)) {
    Call only{"item", "", {{"x", condition}}};
    condition = item(only);
  }
  return condition.category() == Category::Bool ? condition : is_nonzero(condition);
}

Term Translator::choice(const Node& node) {
  const Term condition = this->condition(node[0]);
  Term sides[2];
  for (int i = 0; i < 2; ++i) sides[i] = guarded([&] { return expression(node[i + 1]); });
  if (!condition.is(Kind::Constant) || sides[0].kind != sides[1].kind)
    for (int i = 0; i < 2; ++i)
      if (!sides[1 - i].is(Kind::Nothing))
        sides[i] = guarded([&] { return with_dtype(sides[i], &sides[1 - i]); });
  if (!condition.is(Kind::Constant)) refuse_if_array(sides[0]);
  const Term result = either(sides[0], sides[1]);
  if (result.is(Kind::Conflict))
    refuse("the two sides of this conditional expression are different kinds of value");
  const Term chosen = result.spelled(
      cat(condition.within(Precedence::Or), " ? ", sides[0].within(Precedence::Or), " : ", sides[1].text),
      Precedence::Choice);
  return chosen.is(Kind::Tuple) ? named(chosen, "chosen") : chosen;
}

Term Translator::condition(const Node& node) {
  return is_logical(node) ? logical(node, /*as_condition=*/true) : truth(expression(node));
}

Term Translator::logical(const Node& node, bool as_condition) {
  const auto operand = [&](const Node& side) {
    if (as_condition) return condition(side);
    const Term value = expression(side);
    if (value.category() != Category::Bool)
      refuse(cat("`", node.text, "` gives one of its operands here, and Julia's takes only Bools"));
    return truth(value);
  };
  const Term left = operand(node[0]);
  const Term right = guarded([&] { return operand(node[1]); });
  return applied(broadcast(left, {left, right}), node.text == "and" ? "&&" : "||", {left, right});
}

Term Translator::call(const Node& node) {
  const Node& callee = node[0];
  if (callee.kind == Syntax::Attribute) return call_operation("." + callee.text, node, expression(callee[0]));
  if (callee.kind == Syntax::Global && pass_.module.definitions.at(callee.text).node.kind == Syntax::Function)
    return call_helper(node);
  const size_t dot = callee.text.find('.');
  if (callee.kind == Syntax::External &&
      (dot == std::string::npos || !dtype_named(callee.text.substr(dot + 1))))
    return call_operation(callee.text, node, std::nullopt);
  const Term type = expression(callee);
  if (!type.is(Kind::Type) || node.children.size() != 2) refuse(cat("`", type.text, "` cannot be called"));
  return convert(expression(node[1]), type);
}

Term Translator::call_helper(const Node& node) {
  const std::string& key = node[0].text;
  const Definition& helper = pass_.module.definitions.at(key);
  const std::vector<Node>& parameters = helper.node[0].children;
  std::vector<std::optional<Term>> given(parameters.size());
  for (size_t i = 1; i < node.children.size(); ++i) {
    const bool by_name = node[i].kind == Syntax::Keyword;
    size_t at = by_name ? 0 : i - 1;
    while (by_name && at < parameters.size() && parameters[at].text != node[i].text) ++at;
    if (at >= parameters.size()) refuse(cat("`", helper.name, "` has no parameter for argument ", i));
    given[at] = expression(by_name ? node[i][0] : node[i]);
  }
  std::vector<Term> arguments;
  std::vector<std::string> texts;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!given[i] && parameters[i].children.size() < 2)
      refuse(cat("`", helper.name, "` needs the argument `", parameters[i].text, "`"));
    arguments.push_back(given[i] ? *given[i] : expression(parameters[i][1]));
    texts.push_back(arguments.back().text);
  }

  const Entered entered(pass_, key, *this);
  Translator callee(pass_, key);
  const Term result = callee.function(arguments, /*is_kernel=*/false);
  const std::string signature = call_text("", callee.parameter_names());
  std::vector<std::string>& variants = pass_.output.variants[key];
  const std::string text = signature + callee.body_text();
  const size_t variant = std::find(variants.begin(), variants.end(), text) - variants.begin();
  const std::string name = global_name(pass_, key) + (variant == 0 ? "" : cat("_v", variant + 1));
  if (variant == variants.size()) {
    variants.push_back(text);
    pass_.output.functions += heading(helper, name + signature) + callee.body_text() + "end\n\n";
  }

  if (result.is(Kind::Conflict)) refuse(cat("`", helper.name, "` returns different kinds of value"));
  const std::function<Term(const Term&, const std::string&)> held = [&](const Term& value,
                                                                        const std::string& as) {
    Term term = value.spelled(as);
    for (size_t i = 0; i < term.items.size(); ++i)
      term.items[i] = held(value.items[i], cat(as, "[", i + 1, "]"));
    return term;
  };
  if (callee.has_effects_) has_effects_ = statement_has_effects_ = true;
  return held(result, call_text(name, texts));
}

}  // namespace tilewright::translate
