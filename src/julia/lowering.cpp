// lowering.cpp: a kernel's parameters, method dispatch, and diagnostics.
#include "julia/lowering.h"

#include <algorithm>
#include <utility>

#include "ir/verify.h"

namespace tilewright::julia {
namespace {

constexpr int kDeepestCalls = 64;

/// Empty for a name that is no abstract number type.
std::optional<bool> in_abstract_type(const NumberType& type, const std::string& name) {
  if (name == "Any" || name == "Number" || name == "Real") return true;
  if (name == "Integer" || name == "ScalarInt") return !type.is_float();
  if (name == "AbstractFloat" || name == "ScalarFloat") return type.is_float();
  if (name == "Signed" || name == "Unsigned")
    return type.is_integer() && type.is_signed() == (name == "Signed");
  return std::nullopt;
}

bool is_subtype_sign(const Node& node) {
  return node.is(Syntax::Call) && node.children.size() > 1 && node[0].is_name("<:");
}

int specificity(const Node& annotation, const Node& function) {
  if (annotation.is(Syntax::Curly) && !annotation[0].is_name("Union")) {
    int total = 0;
    for (const Node& part : annotation.children) total += specificity(part, function);
    return total;
  }
  if (is_subtype_sign(annotation)) return specificity(annotation.children.back(), function);
  const std::string& name = annotation.text;
  for (const Node& variable : function[2].children)
    if ((is_subtype_sign(variable) ? variable[1] : variable).text == name)
      return is_subtype_sign(variable) ? specificity(variable, {.children = {{}, {}, {}}}) : 0;
  if (name == "Any") return 0;
  if (name == "Number" || name == "Real") return 1;
  return name == "Integer" ? 2 : in_abstract_type(*number_type("Bool"), name) ? 3 : 4;
}

}  // namespace

std::optional<Object> Arguments::take(const std::string& keyword) {
  auto entry = keywords.extract(keyword);
  if (entry.empty() || entry.mapped().is(Kind::Nothing)) return std::nullopt;
  return std::move(entry.mapped());
}

Lowering::Lowering(const Program& program, std::vector<ArgumentType> arguments, std::vector<Doubts> doubts)
    : program_(program), doubts_(std::move(doubts)) {
  result_.arguments = std::move(arguments);
}

void Lowering::fail(std::string rule, std::string message, std::string fix) const {
  throw Diagnostic{at_->line, at_->column, std::move(rule), std::move(message), std::move(fix)};
}

void Lowering::report(Diagnostic diagnostic) {
  const bool compares_extents = diagnostic.rule == "shape" || diagnostic.rule == "product" ||
                                diagnostic.rule == "accumulator" || diagnostic.rule == "unstable-type";
  if (compares_extents && constants_are_related_ && !doubts_.empty()) {
    if (std::exchange(warned_of_shapes_, true)) return;
    diagnostic.is_error = false;
  }
  failed_ |= diagnostic.is_error;
  const auto repeats = [&](const Diagnostic& other) {
    return other.line == diagnostic.line && other.rule == diagnostic.rule;
  };
  if (!diagnostic.rule.empty() &&
      std::none_of(result_.diagnostics.begin(), result_.diagnostics.end(), repeats))
    result_.diagnostics.push_back(std::move(diagnostic));
}

void Lowering::spend(size_t steps) {
  if ((steps_ += steps) > kStepLimit.most) kStepLimit.check(steps_, {program_.file, at_->line});
}

void Lowering::spend_on(const Object& object) {
  const Scoped<size_t> deeper = descend();
  spend(object.shape.size() / 8);
  for (const Object& item : object.items) spend_on(item);
}

void Lowering::spend_on(const Variables& variables) {
  for (const auto& [name, object] : variables) spend_on(object);
}

Lowering::Scoped<size_t> Lowering::descend() {
  spend(1);
  if (depth_ >= kUnfoldedNestingLimit.most)
    kUnfoldedNestingLimit.check(depth_ + 1, {program_.file, at_->line});
  return {depth_, depth_ + 1};
}

void Lowering::warn(std::string rule, std::string message, std::string fix) {
  report({at_->line, at_->column, std::move(rule), std::move(message), std::move(fix), false});
}

Object Lowering::parameter_object(const Node& parameter, int index, Block& body) {
  ArgumentType& argument = result_.arguments[index];
  const Node* annotation = annotation_of(parameter);
  const NumberType* type = number_type(argument.type);
  if (type == nullptr) throw UserError(cat("cuTile.jl has no type ", argument.type));
  const bool is_number = argument.kind <= ArgumentType::Kind::Constant;
  if (const NumberType* declared =
          annotation != nullptr && is_number ? number_type(annotation->text) : nullptr;
      declared != nullptr && (declared->is_float() || !type->is_float())) {
    if (!type->is_float()) argument.real = static_cast<double>(argument.integer);
    argument.type = (type = declared)->name;
  }
  const auto add = [&](Kind kind, const NumberType* of) {
    const Type held = kind == Kind::Pointer ? Type::pointer_to(of->scalar) : Type::of(of->scalar);
    return Object{.kind = kind, .type = of, .value = body.add_argument(held), .parameter = index};
  };
  const auto add_array = [&] {
    Object array{.kind = Kind::Array, .type = type, .items = {add(Kind::Pointer, type)}, .parameter = index};
    for (int part = 0; part < 2; ++part) {
      array.items.push_back(tuple_object({}));
      for (int axis = 0; axis < argument.rank; ++axis) {
        array.items.back().items.push_back(add(Kind::Number, number_type("Int32")));
        array.items.back().items.back().parameter = -1;
      }
    }
    return array;
  };

  if (argument.kind == ArgumentType::Kind::Scalar) return add(Kind::Number, type);
  if (argument.kind == ArgumentType::Kind::Array) return add_array();
  if (is_number) return constant_object(annotation, index);
  Object arrays = tuple_object({});
  for (int i = 0; i < argument.count; ++i) arrays.items.push_back(add_array());
  arrays.parameter = index;
  return arrays;
}

Object Lowering::constant_object(const Node* annotation, int index) {
  ArgumentType& argument = result_.arguments[index];
  const NumberType* type = number_type(argument.type);
  const bool is_curly = annotation != nullptr && annotation->is(Syntax::Curly);
  if (annotation != nullptr && (is_curly ? (*annotation)[0] : *annotation).is_name("Val"))
    argument.form = "Val";
  if (argument.form == "Nothing") return {};
  if (argument.form == "Type") return {.kind = Kind::Type, .type = type, .parameter = index};

  Object object = tuple_object({});
  for (int i = 0; i < argument.count; ++i) {
    object.items.push_back(integer_object(argument.integer));
    object.items.back().is_guess = object.items.back().is_derived = true;
  }
  if (argument.count == 0)
    object = type->is_float() ? convert(real_object(argument.real), type)
                              : integer_object(argument.integer, type->name);
  object.parameter = index;
  object.is_guess = !doubts_.empty() && doubts_[index].value;
  if (argument.form != "Val") return object;
  // A method for one value, such as `::Val{true}`, is checked with that.
  const Node* only = is_curly ? &annotation->children.back() : nullptr;
  if (only != nullptr && !doubts_.empty() &&
      (only->is(Syntax::Number) || only->is(Syntax::String) || only->is_name("true") ||
       only->is_name("false")))
    object = evaluate(*only);
  return call("Val", {object});
}

Lowered Lowering::run(const Node& kernel) {
  Kernel lowered{.name = "kernel", .location = {program_.file, kernel.line}};
  builder_ = Builder(*lowered.body);
  at_ = kernel_ = &kernel;
  attempt(kernel, [&] {
    if (kernel.text == "$")
      fail("unsupported", "a kernel that @eval puts together cannot be checked", "write it out");
    if (kernel[0].children.size() != result_.arguments.size())
      fail("signature",
           cat(kernel.text, " has ", kernel[0].children.size(), " parameters, but gets ",
               result_.arguments.size(), " arguments"),
           "give it the parameters of the Python kernel, in their order");
    Variables bound;
    for (size_t i = 0; i < result_.arguments.size(); ++i) {
      const Node& parameter = kernel[0][i];
      at_ = &parameter;
      const Object object = parameter_object(parameter, static_cast<int>(i), *lowered.body);
      const Node* annotation = annotation_of(parameter);
      if (annotation != nullptr && (annotation->text == "Constant" ||
                                    (annotation->is(Syntax::Curly) && (*annotation)[0].text == "Constant")))
        fail("python-name", "a parameter is not annotated as ct.Constant",
             "annotate it with its plain type, and pass ct.Constant(value) at the launch");
      if (annotation != nullptr && !matches(object, *annotation, kernel, bound))
        fail("signature", cat("`", parameter_name(parameter), "` does not accept ", describe(object)),
             "widen its annotation");
      bound[parameter_name(parameter)] = object;
    }
    const Object returned = invoke(kernel, std::move(bound));
    at_ = kernel[1].children.empty() ? &kernel : &kernel[1].children.back();
    const bool is_unchecked = std::any_of(result_.diagnostics.begin(), result_.diagnostics.end(),
                                          [](const Diagnostic& each) { return each.rule == "unsupported"; });
    if (!returned.is(Kind::Nothing) &&
        !(returned.is(Kind::Broken) && returned.text.empty() && (at_->is(Syntax::Return) || is_unchecked)))
      fail("missing-return",
           cat(kernel.text, " gives the value of its last statement, but a kernel must give `nothing`"),
           "end it with a bare `return`");
  });
  if (failed_) return std::move(result_);

  builder_.create(Opcode::Yield, {});
  lowered.divisors.assign(lowered.body->arguments.size(), 1);
  // Guessed tiles may be larger than any real one.
  if (const std::optional<Violation> violation = doubts_.empty() ? verify(lowered) : std::nullopt)
    result_.unsupported =
        cat(violation->op != nullptr ? violation->op->location.prefix() : "", violation->message);
  result_.kernel = std::move(lowered);
  return std::move(result_);
}

// An annotation that this does not understand accepts anything.
bool Lowering::matches(const Object& object, const Node& annotation, const Node& function, Variables& bound) {
  const Scoped<size_t> deeper = descend();
  if (is_subtype_sign(annotation)) return matches(object, annotation.children.back(), function, bound);
  if (annotation.is_name("true") || annotation.is_name("false"))
    return object.is_constant() && object.type->is_bool() &&
           (object.integer != 0) == annotation.is_name("true");
  if (annotation.is(Syntax::String)) return object.is_name(annotation.text);
  if (annotation.is(Syntax::Number))
    return object.is_constant() && annotation.text == std::to_string(object.integer);
  const std::string& name = annotation.is(Syntax::Curly) ? annotation[0].text : annotation.text;
  const size_t count = annotation.is(Syntax::Curly) ? annotation.children.size() - 1 : 0;
  const bool is_number = object.is(Kind::Number) || object.is(Kind::Type);

  for (const Node& variable : function[2].children) {
    if ((is_subtype_sign(variable) ? variable[1] : variable).text != name || count > 0) continue;
    if (is_subtype_sign(variable) && variable.children.back().text != name &&
        !matches(object, variable.children.back(), function, bound))
      return false;
    const Object meant = object.is(Kind::Number) && object.text.empty() ? type_object(object.type) : object;
    const auto [entry, is_new] = bound.try_emplace(name, meant);
    if (entry->second.is(Kind::Number)) entry->second.text.clear();
    return is_new || (entry->second.type == meant.type && entry->second.integer == meant.integer);
  }
  if (const NumberType* type = number_type(name)) return is_number && object.type == type;
  if (name == "Any") return true;
  if (in_abstract_type(*number_type("Bool"), name)) return is_number && *in_abstract_type(*object.type, name);
  if (name == "Union")
    return std::any_of(annotation.children.begin() + (count > 0 ? 1 : 0), annotation.children.end(),
                       [&](const Node& member) { return matches(object, member, function, bound); });
  if (name == "Nothing") return object.is(Kind::Nothing);
  if (name == "Tuple" || name == "NTuple") return object.is(Kind::Tuple);
  if (name == "Type")
    return object.is(Kind::Type) && (count == 0 || matches(object, annotation[1], function, bound));
  if (name != "TileArray" && name != "AbstractTileArray" && name != "Tile" && name != "Val") return true;

  // The text marks a number that a type variable stands for itself, and not for its type.
  const auto as_parameter = [](Object number) {
    if (number.is(Kind::Number)) number.text = "itself";
    return number;
  };
  if (name == "Val")
    return object.is_name("Val") && !object.items.empty() &&
           (count == 0 || matches(as_parameter(object.items[0]), annotation[1], function, bound));
  if (!object.is(name == "Tile" ? Kind::Tile : Kind::Array)) return false;
  if (count >= 1 && !matches(type_object(object.type), annotation[1], function, bound)) return false;
  return count < 2 || name == "Tile" ||
         matches(as_parameter(integer_object(object.rank())), annotation[2], function, bound);
}

bool Lowering::bind(const Node& function, Arguments in, Variables& bound) {
  size_t next = 0;
  for (const Node& parameter : function[0].children) {
    const std::string& name = parameter_name(parameter);
    const bool has_default = parameter.is(Syntax::Keyword) || parameter.is(Syntax::Assign);
    Object object;
    if (parameter.is(Syntax::Splat)) {
      object = tuple_object({in.positional.begin() + static_cast<ptrdiff_t>(next), in.positional.end()});
      next = in.positional.size();
    } else if (auto entry = in.keywords.extract(name)) {
      object = entry.mapped();
    } else if (next < in.positional.size()) {
      object = in.positional[next++];
    } else if (has_default) {
      const Scoped<Frame> defaults(frame_, {bound});
      object = evaluate(parameter.children.back());
    } else {
      return false;
    }
    const Node* annotation = parameter.is(Syntax::Splat) ? nullptr : annotation_of(parameter);
    if (annotation != nullptr && !matches(object, *annotation, function, bound)) return false;
    bound[name] = object;
  }
  return next == in.positional.size() && in.keywords.empty();
}

Object Lowering::invoke(const Node& function, Variables bound) {
  if (call_depth_ >= kDeepestCalls)
    fail("unsupported", "these calls recurse without end", "make the recursion depend on constants only");
  const Scoped<int> deeper(call_depth_, call_depth_ + 1);
  const Scoped<Frame> frame(frame_, {std::move(bound)});
  add_assigned(function[1], frame_.locals);
  return value_of_block(function[1]);
}

Object Lowering::call(const Object& callee, Arguments in) {
  const Scoped<size_t> deeper = descend();
  for (const Object& object : in.positional) spend_on(object);
  if (!callee.is(Kind::Function)) return call_library(callee, std::move(in));
  std::vector<const Node*> methods;
  if (callee.node != nullptr) methods.push_back(callee.node);
  for (const Node* method : nearest_first(program_.functions, callee.text, kernel_->line))
    methods.push_back(method);
  // The method whose annotations say most stands in for the most specific one.
  const auto annotations = [](const Node* method) {
    int total = 0;
    for (const Node& parameter : (*method)[0].children)
      if (const Node* annotation = annotation_of(parameter)) total += specificity(*annotation, *method);
    return total;
  };
  std::stable_sort(methods.begin(), methods.end(),
                   [&](auto* a, auto* b) { return annotations(a) > annotations(b); });
  for (const Node* method : methods) {
    Variables bound;
    if (!bind(*method, in, bound)) continue;
    if (callee.captured) {
      spend_on(*callee.captured);
      bound.insert(callee.captured->begin(), callee.captured->end());
    }
    return invoke(*method, std::move(bound));
  }
  std::string types;
  for (const Object& object : in.positional) types += (types.empty() ? "" : ", ") + describe(object);
  fail("argument", cat("no method of `", callee.text, "` takes ", types.empty() ? "no arguments" : types),
       "match the call to the definition");
}

Object Lowering::call(const std::string& name, Objects positional, Variables keywords) {
  return call_library(name_object(name), {name, std::move(positional), std::move(keywords)});
}

Object Lowering::need_array(const Object& object, int rank) {
  if (object.parameter >= 0 && !doubts_.empty()) {
    Doubts& doubts = doubts_[object.parameter];
    ArgumentType better = result_.arguments[object.parameter];
    if (!object.is(Kind::Array) && doubts.kind)
      throw BetterGuess{object.parameter, {ArgumentType::Kind::Array, "", std::max(rank, 1)}};
    better.rank = rank;
    if (object.is(Kind::Array) && rank > 0 && rank != object.rank() && doubts.rank)
      throw BetterGuess{object.parameter, better};
    doubts.rank &= rank == 0;
  }
  return need(object, Kind::Array, "the first argument");
}

bool Lowering::is_untyped(const Object& object) const {
  return object.is(Kind::Number) && object.parameter >= 0 && !doubts_.empty() &&
         doubts_[object.parameter].kind;
}

void Lowering::need_type(const Object& object, std::string_view type) {
  if (object.parameter < 0 || doubts_.empty() || !doubts_[object.parameter].type) return;
  ArgumentType better = result_.arguments[object.parameter];
  better.type = type;
  better.integer = 1;
  throw BetterGuess{object.parameter, better};
}

}  // namespace tilewright::julia
