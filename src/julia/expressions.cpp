// expressions.cpp: names, literals, fields, subscripts, macros and broadcasting.
#include <algorithm>
#include <cerrno>

#include "julia/lowering.h"

namespace tilewright::julia {
namespace {

const std::map<std::string, std::string> kEnums = {
    {"ct.PaddingMode", " Undetermined Zero NegZero Nan PosInf NegInf "},
    {"ct.Rounding", " NearestEven Zero NegInf PosInf Approx "},
    {"ct.MemoryOrder", " Weak Relaxed Acquire Release AcqRel "},
    {"ct.MemScope", " Block Device System "}};

bool same_family(const NumberType& a, const NumberType& b) {
  return a.is_float() == b.is_float() && a.is_bool() == b.is_bool();
}

/// What `@.` makes of an expression.
Node dotted(Node node) {
  if (node.is(Syntax::Call)) node.kind = Syntax::Broadcast;
  for (Node& child : node.children) child = dotted(std::move(child));
  return node;
}

}  // namespace

Object Lowering::evaluate(const Node& node) {
  const Scoped<const Node*> here(at_, &node);
  const Scoped<size_t> deeper = descend();
  if (builder_.location.line != node.line) builder_.location = {program_.file, node.line};
  Object value = value_of(node);
  spend_on(value);
  return value;
}

Object Lowering::value_of(const Node& node) {
  switch (node.kind) {
    case Syntax::Name: return lookup(node.text);
    case Syntax::Number: return literal(node.text);
    case Syntax::String: return name_object(node.text);
    case Syntax::Field: return field(evaluate(node[0]), node.text);
    case Syntax::Tuple: return tuple_object(arguments_of(node).positional);
    case Syntax::Typed: return evaluate(node[0]);
    case Syntax::Macro: return macro(node);
    case Syntax::Block: return value_of_block(node);
    case Syntax::For:
    case Syntax::While: loop(node); return {};
    case Syntax::Index: {
      const Object object = evaluate(node[0]);
      return subscript(object, arguments_of(node).positional);
    }
    case Syntax::Curly: {
      Object type = evaluate(node[0]);
      if (!type.is(Kind::Name) && !type.is(Kind::Type))
        fail("argument", cat(describe(type), " takes no type parameters"), "remove the braces");
      type.items = arguments_of(node).positional;
      return type;
    }
    case Syntax::Call:
    case Syntax::Broadcast: {
      const Object callee = evaluate(node[0]);
      Arguments in = arguments_of(node, node.is(Syntax::Broadcast));
      if (node.is(Syntax::Call)) return call(callee, std::move(in));
      if (!in.keywords.empty())
        fail("argument", "a broadcast over tiles takes no keywords",
             "call it without the dot, or use ct.@fpmode");
      return broadcast(callee, std::move(in.positional));
    }
    case Syntax::Assign: {
      Object value = evaluate(node[1]);
      assign(node[0], value);
      return value;
    }
    case Syntax::If:
      branch(
          condition(node[0]), [&] { run_block(node[1]); }, [&] { run_block(node[2]); });
      return frame_.variables["$value"];
    case Syntax::And:
    case Syntax::Or: {
      const bool is_and = node.is(Syntax::And);
      const Work right = [&] { assign({Syntax::Name, "$value"}, evaluate(node[1])); };
      const Work decided = [&] { frame_.variables["$value"] = bool_object(!is_and); };
      branch(condition(node[0]), is_and ? right : decided, is_and ? decided : right);
      return frame_.variables["$value"];
    }
    case Syntax::Function: {
      spend_on(frame_.variables);
      Object closure{
          .kind = Kind::Function, .node = &node, .captured = std::make_shared<Variables>(frame_.variables)};
      if (!node.text.empty()) frame_.variables[node.text] = closure;
      return closure;
    }
    default:
      if (node.text.starts_with("an in-place"))
        fail("immutable", "a tile cannot be changed in place", "write `x = x .+ y`");
      fail("unsupported",
           cat(node.is(Syntax::Other) ? node.text : "this",
               " is outside the subset of Julia that can be checked"),
           "rewrite it with tile operations");
  }
}

Object Lowering::literal(const std::string& text) {
  std::string digits;
  std::copy_if(text.begin(), text.end(), std::back_inserter(digits), [](char c) { return c != '_'; });
  const int bits_a_digit = digits.starts_with("0x")   ? 4
                           : digits.starts_with("0o") ? 3
                           : digits.starts_with("0b") ? 1
                                                      : 0;
  errno = 0;
  if (bits_a_digit > 0) {
    // Its width is that of its digits.
    const uint64_t number = std::strtoull(digits.c_str() + 2, nullptr, 1 << bits_a_digit);
    const size_t bits = (digits.size() - 2) * bits_a_digit;
    if (errno == 0)
      return integer_object(static_cast<int64_t>(number), cat("UInt", bits <= 8    ? 8
                                                                      : bits <= 16 ? 16
                                                                      : bits <= 32 ? 32
                                                                                   : 64));
  } else if (digits.find_first_of(".eEf") == std::string::npos) {
    const uint64_t number = std::strtoull(digits.c_str(), nullptr, 10);
    if (errno == 0)
      return integer_object(static_cast<int64_t>(number), number > INT64_MAX ? "UInt64" : "Int64");
  } else {
    const bool single = digits.find('f') != std::string::npos;
    std::replace(digits.begin(), digits.end(), 'f', 'e');
    return real_object(std::strtod(digits.c_str(), nullptr), single ? "Float32" : "Float64");
  }
  fail("types", "this integer is wider than 64 bits", "use a smaller one");
}

Object Lowering::lookup(const std::string& name) {
  if (const auto found = frame_.variables.find(name); found != frame_.variables.end()) {
    const Object& object = found->second;
    if (!object.is(Kind::Broken)) return object;
    if (object.text.empty()) fail("", "", "");
    const bool is_missing = object.text.find(" set ") != std::string::npos;
    fail(is_missing ? "undefined" : "unstable-type", cat("`", name, "` ", object.text),
         is_missing ? "give it a value beforehand"
         : object.text.starts_with("is another array")
             ? "load from each array where it is known, and choose between the tiles"
             : "give it one type and shape throughout, as in Int32(0), 0f0 or zeros(Float32, shape)");
  }
  if (frame_.locals.contains(name))
    fail("undefined", cat("`", name, "` is a variable of this function, and is not set yet"),
         library_name(name) ? "rename the variable, which hides the function" : "set it first");
  if (program_.functions.contains(name)) return {.kind = Kind::Function, .text = name};
  if (program_.constants.contains(name)) {
    if (globals_.contains(name)) return globals_.at(name);
    if (call_depth_ > 100) fail("undefined", cat("`", name, "` is defined by itself"), "give it a value");
    const Scoped<int> deeper(call_depth_, call_depth_ + 1);
    const Scoped<Frame> top(frame_, {});
    Object value = evaluate(*nearest_first(program_.constants, name, kernel_->line)[0]);
    if (value.is_constant()) globals_[name] = value;
    return value;
  }
  const auto imported = program_.imports.find(name);
  const std::optional<Object> object =
      library_name(imported == program_.imports.end() ? name : imported->second);
  if (!object) unknown_name(name);
  return *object;
}

Object Lowering::field(const Object& object, const std::string& name) {
  if (object.is_name("ct") || object.is_name("Base")) {
    const std::string full = object.is_name("ct") ? "ct." + name : name;
    if (const std::optional<Object> member = library_name(full)) return *member;
    // Every module sees the names of Base.
    if (const std::optional<Object> member = library_name(name)) return *member;
    unknown_name(full);
  }
  if (const auto members = kEnums.find(object.text); object.is(Kind::Name) && members != kEnums.end()) {
    if (members->second.find(" " + name + " ") != std::string::npos)
      return name_object(object.text + "." + name);
    fail("python-name", cat(object.text, " has no member ", name),
         "use one of:" + members->second.substr(0, members->second.size() - 1));
  }
  if (name != "ptr" && name != "sizes" && name != "strides") {
    try {
      unknown_name("." + name);
    } catch (const Diagnostic& diagnostic) {
      if (diagnostic.rule != "undefined" || !is_untyped(object)) throw;
      fail("unsupported", "a struct is outside the subset of Julia that can be checked",
           "pass its fields one by one");
    }
  }
  return need_array(object).items[name == "ptr" ? 0 : name == "sizes" ? 1 : 2];
}

Object Lowering::subscript(const Object& object, Objects indices) {
  if (object.is(Kind::Tuple) && indices.size() == 1) {
    const int64_t index = constant(indices[0], "a tuple's index");
    if (index < 1 && !indices[0].is_guess)
      fail("zero-based", "a tuple's first item is number 1", "add 1 to the index");
    if (std::max<int64_t>(index, 1) > std::ssize(object.items))
      fail("axis", cat(describe(object), " has no item ", index), "use a smaller index");
    return object.items.at(std::max<int64_t>(index, 1) - 1);
  }
  if (indices.empty() && object.is(Kind::Number)) return object;
  if (indices.empty() && object.is(Kind::Pointer) && object.text == "tile")
    return {.kind = Kind::Pointer, .type = object.type, .value = object.value, .parameter = object.parameter};
  if (object.is(Kind::Type))
    fail("unsupported", "an array literal is outside the subset of Julia that can be checked",
         "build it with fill and cat");
  if (object.is(Kind::Tiled)) return call("ct.load", {object, tuple_object(indices)});
  for (const Object& index : indices)
    if (!index.is(Kind::Number))
      fail("argument", cat("a subscript must be an integer, but this is ", describe(index)),
           "use reshape, ct.extract, ct.gather or view");
  const Object ones = shape_object(Shape(indices.size(), 1));
  if (object.is(Kind::Tile)) return as_number(call("ct.extract", {object, tuple_object(indices), ones}));
  if (need_array(object, static_cast<int>(indices.size())).rank() != static_cast<int>(indices.size()))
    fail("rank", cat(describe(object), " is given ", indices.size(), " subscripts"),
         "give one for each axis");
  return as_number(call("ct.load", {object, tuple_object(indices), ones}));
}

Arguments Lowering::arguments_of(const Node& node, bool fused) {
  Arguments in;
  bool has_tile = false;
  const Node* scalar_part = nullptr;
  for (size_t i = node.is(Syntax::Tuple) ? 0 : 1; i < node.children.size(); ++i) {
    const Node& child = node[i];
    const Object value = evaluate(child.is(Syntax::Keyword) || child.is(Syntax::Splat) ? child[0] : child);
    if (child.is(Syntax::Keyword))
      in.keywords[child.text] = value;
    else if (child.is(Syntax::Splat) && value.is(Kind::Tuple))
      in.positional.insert(in.positional.end(), value.items.begin(), value.items.end());
    else
      in.positional.push_back(value);
    has_tile |= value.is(Kind::Tile);
    if (child.is(Syntax::Broadcast) && value.is(Kind::Number)) scalar_part = &child;
  }
  if (fused && has_tile && scalar_part != nullptr) {
    at_ = scalar_part;
    fail("broadcast", "a dotted operation on scalars alone cannot be part of a broadcast over tiles",
         "remove this dot");
  }
  return in;
}

Object Lowering::macro(const Node& node) {
  if (node.text == "compiler_options") {
    for (const Node& option : node.children)
      if (!option.is(Syntax::Assign) || std::string_view(" num_ctas occupancy opt_level num_worker_warps ")
                                                .find(" " + option[0].text + " ") == std::string_view::npos)
        fail("argument", "ct.@compiler_options takes num_ctas, occupancy, opt_level and num_worker_warps",
             "write `name=value` for each");
    return {};
  }
  if (node.children.empty()) return {};
  const Node& last = node.children.back();
  if (node.text == "inbounds" || node.text == "inline") return evaluate(last);
  if (node.text == "." || node.text == "__dot__") {
    if (!rewritten_.contains(&node)) rewritten_[&node] = dotted(last);
    return evaluate(rewritten_.at(&node));
  }
  if (node.text == "view" && last.is(Syntax::Index)) {
    Objects operands = arguments_of(last).positional;
    operands.insert(operands.begin(), evaluate(last[0]));
    return call("view", operands);
  }
  if (node.text == "assert") {
    builder_.create(Opcode::Assert, {ir(condition(node[0]))}, {},
                    {{"message", std::string("assertion failed")}});
    return {};
  }
  if (node.text != "fpmode")
    fail("unsupported", cat("@", node.text, " is outside the subset of Julia that can be checked"),
         "write it out");

  if (!last.is(Syntax::Block))
    fail("float-mode", "ct.@fpmode takes a block", "put `begin` and `end` around the expression");
  const Scoped<std::string> rounding(rounding_, rounding_);
  const Scoped<bool> flushes(flushes_, flushes_);
  for (size_t i = 0; i + 1 < node.children.size(); ++i) {
    const std::string option = node[i].is(Syntax::Assign) ? node[i][0].text : "";
    if (option != "rounding_mode" && option != "flush_to_zero")
      fail("float-mode", "ct.@fpmode takes rounding_mode and flush_to_zero", "write `name=value` for each");
    const Object value = evaluate(node[i][1]);
    if (value.is(Kind::Nothing)) continue;
    if (option == "rounding_mode")
      rounding_ = value.text;
    else
      flushes_ = constant(value, option) != 0;
  }
  return evaluate(last);
}

Object Lowering::broadcast(const Object& callee, Objects operands) {
  const auto first = [&](Kind kind) {
    return std::find_if(operands.begin(), operands.end(),
                        [&](const Object& operand) { return operand.is(kind); });
  };
  if (const auto tuple = first(Kind::Tuple); tuple != operands.end()) {
    Objects items;
    for (size_t i = 0; i < tuple->items.size(); ++i) {
      Arguments in;
      for (const Object& operand : operands) {
        if (operand.is(Kind::Tuple) && operand.items.size() != tuple->items.size())
          fail("shape", "these tuples differ in length", "make them equal");
        in.positional.push_back(operand.is(Kind::Tuple) ? operand.items[i] : operand);
      }
      items.push_back(call(callee, in));
    }
    return tuple_object(items);
  }
  if (first(Kind::Tile) == operands.end()) return call(callee, {"", operands});

  // A scalar takes the type of the first tile of its family.
  const Objects given = operands;
  for (Object& operand : operands) {
    if (!operand.is(Kind::Number)) continue;
    const auto like = std::find_if(given.begin(), given.end(), [&](const Object& tile) {
      return tile.is(Kind::Tile) && same_family(*tile.type, *operand.type);
    });
    if (like != given.end()) operand = convert(operand, like->type);
  }
  return map_elements(callee, operands, common_shape(operands));
}

Object Lowering::map_elements(const Object& callee, const Objects& tiles, const Shape& shape) {
  Arguments in;
  for (const Object& tile : tiles) {
    Object lanes = tile.is(Kind::Tile) ? expanded(tile, shape) : tile;
    if (tile.is(Kind::Tile)) lanes.kind = Kind::Number;
    lanes.shape.clear();
    in.positional.push_back(lanes);
  }
  Object result = call(callee, in);
  if (!result.is(Kind::Number))
    fail("broadcast",
         cat("a function that is applied to each element must give a number, but this gives ",
             describe(result)),
         "remove the dot");
  result.value = ir(result, reversed(shape));
  result.kind = Kind::Tile;
  result.shape = shape;
  return result;
}

}  // namespace tilewright::julia
