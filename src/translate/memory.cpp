// memory.cpp: loads, stores, gathers, scatters, atomics and views of arrays.
#include <algorithm>

#include "translate/translator.h"

namespace tilewright::translate {
namespace {

/// Whether some of the code runs only sometimes, or several times.
bool has_regions(const Node& node) {
  using enum Syntax;
  return node.kind == If || node.kind == For || node.kind == While || node.kind == Choice ||
         (node.kind == Binary && (node.text == "and" || node.text == "or")) ||
         std::any_of(node.children.begin(), node.children.end(), has_regions);
}

}  // namespace

/// The elements that a gather, a scatter or an atomic touches.
struct Translator::Addresses {
  Term array;
  std::vector<Term> indices;  ///< 1-based tiles, in Julia's order.
  Term shape;                 ///< To which they broadcast.
  std::vector<std::string> options;

  std::string index_text() const {
    std::vector<std::string> parts;
    for (const Term& index : indices) parts.push_back(index.text);
    return parts.size() == 1 ? parts[0] : tuple_text(parts);
  }
};

Term Translator::shifted(const Term& given, int amount) {
  if (given.is_literal && given.is(Kind::Constant))
    return integer_literal(known_integer(given, "an index") + amount);
  Term index = integer(given);
  if (index.element.is_unsigned() || (index.category() == Category::Bool && !index.is(Kind::Constant)))
    index = convert(index, index.is(Kind::Tile) ? "int32" : "int64");
  const Offset offset = index.offset.value_or(Offset{index.text, index.precedence});
  Term base = index.spelled(offset.base, offset.precedence);
  base.number.reset();
  const int64_t total = offset.amount + amount;
  return total == 0 ? base : applied(base, total < 0 ? "-" : "+", {base, integer_literal(std::abs(total))});
}

std::vector<Term> Translator::indices_of(const Term& index) {
  std::vector<Term> indices = index.is(Kind::Tuple) ? index.items : std::vector{index};
  for (Term& item : indices) item = integer(item);
  return indices;
}

std::string Translator::tile_index(const std::vector<Term>& indices) {
  std::vector<std::string> parts;
  for (auto index = indices.rbegin(); index != indices.rend(); ++index) {
    if (index->is(Kind::Tile)) refuse(cat("the index `", index->text, "` must be a scalar"));
    parts.push_back(one_based(*index).text);
  }
  return joined(parts);
}

std::vector<std::string> Translator::access_options(Call& call, int rank) {
  std::vector<std::string> options;
  if (const std::optional<Term> order = call.take("order"); order && order->label != "C") {
    std::vector<Term> identity;
    identity.reserve(rank);
    for (int axis = 0; axis < rank; ++axis) identity.push_back(integer_literal(axis));
    const std::string text =
        permutation(order->label == "F" ? tuple_term({identity.rbegin(), identity.rend()}) : *order);
    if (text != permutation(tuple_term(identity))) options.push_back("order=" + text);
  }
  for (std::string& option : keywords(
           call, {"padding_mode", "check_bounds", "latency", "allow_tma", "memory_order", "memory_scope"}))
    options.push_back(std::move(option));
  return options;
}

Term Translator::stored_in(Term array, const Term& value) {
  const DType* stored = value.element.known;
  if (value.is(Kind::Constant) && has_small_floats(array)) return convert(value, type_of(array));
  if (value.is(Kind::Constant)) return array.element.is("float32") ? value : as_single(value);
  if (value.element == array.element) return value;
  if (stored != nullptr && stored->category == value.category())
    suggest_dtype(array, stored->python);
  else if (value.category() == Category::Integer)
    suggest_dtype(array, "int32");
  return value.element.is_unsigned() == array.element.is_unsigned() ? value : convert(value, type_of(array));
}

Term Translator::anchored(const Term& array) {
  const auto& definitions = pass_.module.definitions;
  const bool is_needed = std::any_of(definitions.begin(), definitions.end(), [&](const auto& entry) {
    const auto& kernels = pass_.module.kernels;
    const bool is_another =
        entry.first != pass_.kernel.key && std::count(kernels.begin(), kernels.end(), entry.first) != 0;
    return !is_another && has_regions(entry.second.node);
  });
  return is_needed ? array.spelled(call_text(support("anchored"), {array.text})) : array;
}

Term Translator::num_tiles(Call& call) {
  const std::vector<Term> shape = shape_of(need(call, "shape"));
  const int rank = static_cast<int>(shape.size());
  Term x = array(need(call, "array"), rank);
  const int64_t axis = known_integer(need(call, "axis"), "an axis");
  const std::string along = dimension(x, axis);
  if (const std::optional<Term> order = call.take("order"); order && order->label != "C") {
    const int64_t at = (axis + rank) % rank;
    if (order->label != "F" && static_cast<int>(order->items.size()) != rank)
      refuse("the order must name every axis");
    const int64_t source = order->label == "F" ? rank - 1 - at : known_integer(order->items[at], "an axis");
    return binary("cld", extent(x, static_cast<int>(source)), shape[at]);
  }
  const Term reversed = tuple_term({shape.rbegin(), shape.rend()});
  return scalar_term(Element::of("int32"), call_text(call.julia, {x.text, along, reversed.text}));
}

Term Translator::load(Call& call) {
  const std::vector<Term> indices = indices_of(need(call, "index"));
  const int rank = static_cast<int>(indices.size());
  const Term x = array(need(call, "array"), rank);
  std::vector<Term> shape = shape_of(need(call, "shape"));
  std::vector<std::string> options = access_options(call, rank);
  const std::string index = tile_index(indices);
  const bool is_scalar = shape.empty();
  if (is_scalar && options.empty()) return x.shaped(cat(x.within(Precedence::Atom), "[", index, "]"), {});

  if (is_scalar) shape.assign(rank, integer_literal(1));
  options.insert(options.begin(), {"index=" + (rank == 1 ? index : "(" + index + ")"),
                                   "shape=" + tuple_term({shape.rbegin(), shape.rend()}).text});
  call.arguments["x"] = tile_of(x, call_text(call.julia, {x.text}, options), shape);
  return is_scalar ? item(call) : need(call, "x");
}

Term Translator::store(Call& call) {
  const std::vector<Term> indices = indices_of(need(call, "index"));
  const int rank = static_cast<int>(indices.size());
  const Term x = array(need(call, "array"), rank);
  const Term value = stored_in(x, number(need(call, "tile")));
  std::vector<std::string> options = access_options(call, rank);
  const std::string index = rank == 1 ? tile_index(indices) : "(" + tile_index(indices) + ")";
  has_effects_ = true;
  if (!value.is(Kind::Tile)) return {.text = call_text(call.julia, {x.text, index, value.text}, options)};
  options.insert(options.begin(), {"index=" + index, "tile=" + value.within(Precedence::Or)});
  return {.text = call_text(call.julia, {x.text}, options)};
}

Translator::Addresses Translator::addresses(Call& call, bool as_vector) {
  const std::vector<Term> indices = indices_of(need(call, "indices"));
  const int rank = static_cast<int>(indices.size());
  if (rank == 0) refuse("cuTile.jl cannot address an array with no axes");
  Addresses at{array(need(call, "array"), rank), {}, broadcast(indices[0], indices)};
  for (auto index = indices.rbegin(); index != indices.rend(); ++index) {
    Term one = one_based(*index);
    if (one.is(Kind::Constant)) one = scalar_term(Element::of("int64"), one.text);
    // A vector of one element, unlike a tile with no axes, can be subscripted to give a scalar.
    if (as_vector && !at.shape.is(Kind::Tile) && at.indices.empty())
      at.indices.push_back(one.shaped(cat("fill(", one.text, ", (1,))"), {"1"}));
    else
      at.indices.push_back(as_tile(one));
  }
  if (call.julia.starts_with("ct.atomic")) return at;

  // cuTile.jl ignores a vector's stride, and the flat form above two axes needs a dense first axis.
  if (rank != 2) for_sources(at.array, [](Parameter& parameter) { parameter.unit_stride = true; });
  if (rank > 2) {
    for_sources(at.array, [&](Parameter& parameter) {
      if (parameter.role == Role::List)
        refuse("cuTile.jl cannot address a list's member with over two indices");
    });
    call.take("check_bounds");
    call.julia = support(call.julia.substr(3), rank);
  }
  const std::optional<Term> checked = call.take("check_bounds");
  const bool unchecked = checked && checked->text != "true";
  if (const std::optional<Term> mask = call.take("mask"))
    at.options.push_back("mask=" + fitted(at, convert(*mask, "bool"), unchecked));
  if (unchecked) at.options.push_back("check_bounds=" + truth(*checked).text);
  for (std::string& option : keywords(call, {"latency"})) at.options.push_back(std::move(option));
  return at;
}

/// `value` as a tile, which with `exactly` has the indices' own shape.
std::string Translator::fitted(Addresses& at, const Term& value, bool exactly) {
  const Term shape = broadcast(at.indices[0], at.indices);
  const Term tile = as_tile(value);
  if (!exactly || same_shape(tile, shape)) return tile.within(Precedence::Or);
  if (same_shape(shape, shape))
    return call_text("ct.broadcast_to", {tile.text, reversed_tuple(shape.extents)});
  std::vector<std::string> names;
  for (Term& index : at.indices) names.push_back((index = named(index, "indices")).text);
  return call_text("ct.broadcast_to", {tile.text, cat("size(", joined(names, " .+ "), ")")});
}

Term Translator::gather(Call& call) {
  const std::optional<Term> padding = call.take("padding_value");
  if (padding && number(*padding).is(Kind::Tile))
    refuse("cuTile.jl's gather takes only a scalar for padding");
  Addresses at = addresses(call, /*as_vector=*/true);

  if (has_small_floats(at.array)) {
    const Term given = padding.value_or(integer_literal(0));
    at.options.insert(at.options.begin(), "padding_value=" + convert(given, type_of(at.array)).text);
  } else if (padding && !(padding->is_literal && padding->number == 0 && padding->text[0] != '-')) {
    at.options.insert(at.options.begin(), "padding_value=" + stored_in(at.array, *padding).text);
  }
  const std::string text = call_text(call.julia, {at.array.text, at.index_text()}, at.options);
  if (!at.shape.is(Kind::Tile)) return at.array.shaped(text + "[1]", {});
  Term result = at.array.shaped(text, at.shape.extents);
  result.kind = Kind::Tile;
  result.rank = at.shape.rank;
  return result;
}

Term Translator::scatter(Call& call) {
  Term value = number(need(call, "value"));
  Addresses at = addresses(call, /*as_vector=*/false);
  value = value.is(Kind::Constant) ? convert(value, type_of(at.array)) : stored_in(at.array, value);
  const std::string stored = fitted(at, value, /*exactly=*/at.indices.size() == 1);
  has_effects_ = true;
  return {.text = call_text(call.julia, {at.array.text, at.index_text(), stored}, at.options)};
}

Term Translator::atomic(Call& call) {
  Addresses at = addresses(call, /*as_vector=*/false);
  std::vector<std::string> arguments = {at.array.text, at.index_text()};
  const bool swaps = call.name == "ct.atomic_cas";
  if (swaps || call.name == "ct.atomic_and" || call.name == "ct.atomic_or" || call.name == "ct.atomic_xor")
    suggest_dtype(at.array, "int32");
  if (swaps) for_sources(at.array, [](Parameter& parameter) { parameter.is_lock = true; });
  for (const char* operand : {"expected", "desired", "update"})
    if (const std::optional<Term> value = call.take(operand)) {
      const Term given = value->is(Kind::Constant) ? *value : stored_in(at.array, *value);
      arguments.push_back(convert(given, type_of(at.array)).text);
    }
  const std::string text =
      call_text(call.julia, arguments, keywords(call, {"check_bounds", "memory_order", "memory_scope"}));
  has_effects_ = statement_has_effects_ = true;
  if (at.shape.rank == kUnknownRank) refuse("the rank of the indices differs between branches");
  return at.array.shaped(text, at.shape.extents);
}

Term Translator::slice(Call& call) {
  Term x = array(need(call, "x"));
  if (x.rank == kUnknownRank) {
    // A later use of the slice may settle it.
    for (const char* parameter : {"axis", "start", "stop"}) integer(need(call, parameter));
    if (!pass_.unsettled)
      pass_.unsettled =
          Note{{definition_.file, line_},
               cat("the rank of `", x.text, "` is not settled by the kernel: give it with --signature")};
    return x;
  }
  std::vector<std::string> arguments(x.rank + 1, ":");
  const int along = std::stoi(dimension(x, known_integer(need(call, "axis"), "an axis")));
  arguments[0] = x.text;
  const Term first = one_based(need(call, "start"));
  const Term last = shifted(need(call, "stop"), 0);
  arguments[along] = first.within(Precedence::Atom) + ":" + last.within(Precedence::Atom);
  return anchored(x.spelled(call_text("view", arguments)));
}

Term Translator::slice_object(Call& call) {
  return {.kind = Kind::Slice,
          .items = {integer(need(call, "start")), shape_of(number(need(call, "length"))).at(0)}};
}

Term Translator::indexed_view(Call& call) {
  const Term indices = need(call, "indices");
  if (!indices.is(Kind::Tuple)) refuse("the indices must be a tuple");
  const int rank = static_cast<int>(indices.items.size());
  const Term x = array(need(call, "array"), rank);
  std::vector<Term> shape;
  std::vector<std::string> parts;
  for (Term index : indices.items) {
    if (!index.is(Kind::Slice)) {
      index = tile(index);
      shape.push_back(extent(index, 0));
      parts.push_back(one_based(index).text);
      continue;
    }
    const Term start = named(index.items[0], "start");
    const Term last =
        start.number == 0 ? index.items[1] : applied(start, "+", {shifted(start, 0), index.items[1]});
    shape.push_back(index.items[1]);
    parts.push_back(one_based(start).within(Precedence::Atom) + ":" + last.within(Precedence::Atom));
  }
  parts.push_back(x.text);
  const std::string view = call_text("view", {parts.rbegin(), parts.rend()});
  const std::optional<Term> stored = call.take("tile");
  const std::vector<std::string> options = access_options(call, rank);
  if (!stored)
    return tile_of(x, call_text(call.julia, {view, tuple_term({shape.rbegin(), shape.rend()}).text}, options),
                   shape);
  has_effects_ = true;
  return {.text = call_text(call.julia, {view, stored_in(x, tile(*stored)).text}, options)};
}

}  // namespace tilewright::translate
