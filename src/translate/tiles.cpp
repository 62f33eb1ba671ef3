// tiles.cpp: making tiles, changing their shapes, reductions and products.
#include <algorithm>

#include "translate/translator.h"

namespace tilewright::translate {
namespace {

std::string shape_text(const std::vector<Term>& shape) {
  std::vector<std::string> parts;
  parts.reserve(shape.size());
  for (const Term& extent : shape) parts.push_back(extent.text);
  return reversed_tuple(parts);
}

}  // namespace

int64_t Translator::known_integer(const Term& value, const std::string& what) {
  if (!value.is(Kind::Constant) || !value.number || value.category() == Category::Float)
    refuse(cat(what, " must be the same integer in every launch"));
  return static_cast<int64_t>(std::clamp(*value.number, -1e9, 1e9));
}

std::vector<Term> Translator::shape_of(const Term& shape) {
  std::vector<Term> extents = shape.is(Kind::Tuple) ? shape.items : std::vector{shape};
  for (const Term& extent : extents) {
    if (!extent.is(Kind::Constant)) refuse(cat("the extent `", extent.text, "` is not a plain constant"));
    for_sources(extent, [](Parameter& parameter) { parameter.in_shape = true; });
  }
  return extents;
}

Term Translator::tile_of(const Term& like, std::string text, const std::vector<Term>& shape) {
  std::vector<std::string> extents;
  extents.reserve(shape.size());
  for (const Term& extent : shape) extents.push_back(extent.is_stable ? extent.text : "");
  return like.shaped(std::move(text), std::move(extents));
}

Term Translator::as_tile(const Term& value) {
  if (value.is(Kind::Tile)) return value;
  Term result = with_dtype(value);
  result.kind = Kind::Tile;
  return result.spelled(cat("ct.Tile(", result.text, ")"));
}

std::string Translator::dimension(Term& value, int64_t axis) {
  if (value.rank != kUnknownRank && (axis < -value.rank || axis >= value.rank))
    refuse(cat("`", value.text, "` has no axis ", axis));
  if (axis < 0) return std::to_string(-axis);
  if (value.rank != kUnknownRank) return std::to_string(value.rank - axis);
  value = named(value, value.is(Kind::Array) ? "array" : "tile");
  return cat("ndims(", value.text, ")", axis == 0 ? "" : cat(" - ", axis));
}

Term Translator::extent(Term& value, int axis) {
  if (value.is(Kind::Tile) && axis >= 0 && axis < value.rank && !value.extents[axis].empty()) {
    Term known = constant_term(Category::Integer, value.extents[axis]);
    known.is_stable = true;
    if (!known.is_simple()) known.precedence = Precedence::Choice;
    return known;
  }
  value = named(value, value.is(Kind::Array) ? "array" : "tile");
  const std::string text = call_text("size", {value.text, dimension(value, axis)});
  return value.is(Kind::Array) ? scalar_term(Element::of("int32"), text)
                               : constant_term(Category::Integer, text);
}

std::string Translator::permutation(const Term& axes) {
  const auto rank = static_cast<int64_t>(axes.items.size());
  if (!axes.is(Kind::Tuple)) refuse("an order of axes must be a tuple");
  std::vector<std::string> parts;
  for (const Term& axis : axes.items)
    parts.push_back(cat(rank - (known_integer(axis, "an axis") + rank) % rank));
  return reversed_tuple(parts);
}

Term Translator::with_new_axes(Term value, const std::vector<bool>& is_new) {
  const int kept = static_cast<int>(std::count(is_new.begin(), is_new.end(), false));
  // Subscripts with one `:` for each axis are by far the commonest, so the rank is taken to be that.
  if (value.rank == kUnknownRank) {
    note(cat("`", value.text, "` is taken to have ", kept, " axes here"));
    value = value.shaped(value.text, std::vector<std::string>(kept));
  }
  if (kept > value.rank) refuse(cat("`", value.text, "` has only ", value.rank, " axes"));
  std::vector<Term> shape;
  shape.reserve(is_new.size());
  int axis = 0;
  for (const bool fresh : is_new) shape.push_back(fresh ? integer_literal(1) : extent(value, axis++));
  while (axis < value.rank) shape.push_back(extent(value, axis++));
  value = as_tile(value);
  return tile_of(value, call_text("reshape", {value.text, shape_text(shape)}), shape);
}

Term Translator::grid(Call& call) {
  const int64_t axis = known_integer(need(call, "axis"), "a grid axis");
  if (axis < 0 || axis > 2) refuse("a grid axis must be 0, 1 or 2");
  pass_.kernel.grid_rank = std::max(pass_.kernel.grid_rank, static_cast<int>(axis) + 1);
  const Term id = scalar_term(Element::of("int32"), cat(call.julia, "(", axis + 1, ")"));
  return call.name == "ct.bid" ? binary("-", id, integer_literal(1)) : id;
}

Term Translator::arange(Call& call) {
  const std::vector<Term> shape = shape_of(number(need(call, "size")));
  const Term type = need(call, "dtype");
  const Term start = number(call.take("start").value_or(integer_literal(0)));
  std::vector<std::string> options = keywords(call, {"step"});
  options.insert(options.begin(), "start=" + start.text);
  // Tile IR counts in integers only.
  const bool direct = type.category() == Category::Integer;
  if (!direct && (start.text != "0" || options.size() > 1))
    refuse("a float arange must start at 0 and step by 1");
  if (direct && !type.element.is("int32")) options.insert(options.begin(), "dtype=" + type.text);
  const Term like = direct ? type : scalar_term(Element::of("int32"), "");
  Term counted = tile_of(like, call_text("ct.arange", {shape.at(0).text}, options), shape);
  if (std::erase(options, "start=0") != 0)
    counted.offset = {call_text("ct.arange", {shape[0].text}, options), Precedence::Atom, -1};
  return convert(counted, type);
}

Term Translator::full(Call& call) {
  const std::vector<Term> shape = shape_of(need(call, "shape"));
  const Term type = need(call, "dtype");
  const Term value =
      call.name == "ct.full" ? number(need(call, "fill_value")) : integer_literal(call.name == "ct.ones");
  Term typed = convert(value, type);
  if (shape.empty()) return typed;
  if (value.is_literal && value.number && !has_small_floats(type) &&
      (*value.number == 1 || (*value.number == 0 && value.text[0] != '-')))
    return tile_of(type, call_text(*value.number == 0 ? "zeros" : "ones", {type.text, shape_text(shape)}),
                   shape);
  return tile_of(type, call_text("fill", {typed.text, shape_text(shape)}), shape);
}

Term Translator::reshape(Call& call) {
  Term x = number(need(call, "x"));
  std::vector<Term> shape = shape_of(need(call, "shape"));
  if (shape.empty()) {
    call.arguments["x"] = x;
    return item(call);
  }
  for (Term& extent : shape) {
    if (extent.number != -1) continue;
    x = named(x, "tile");
    Term rest = constant_term(Category::Integer, cat("length(", x.text, ")"));
    for (const Term& other : shape)
      if (&other != &extent && other.text != "1") rest = binary("fld", rest, other);
    extent = rest;
  }
  if (!x.is(Kind::Tile)) {
    x = with_dtype(x);
    return tile_of(x, call_text("fill", {x.text, shape_text(shape)}), shape);
  }
  const Term result = tile_of(x, call_text(call.julia, {x.text, shape_text(shape)}), shape);
  return same_shape(x, result) ? x : result;
}

Term Translator::permute(Call& call) {
  const Term x = tile(need(call, "x"));
  const Term axes = need(call, "axes");
  const std::string order = permutation(axes);
  const auto rank = static_cast<int64_t>(axes.items.size());
  std::vector<std::string> extents;
  for (const Term& axis : axes.items) {
    const int64_t source = known_integer(axis, "an axis");
    if (source < -rank || source >= rank) refuse("the axes are not a permutation");
    extents.push_back(x.rank == rank ? x.extents[(source + rank) % rank] : "");
  }
  return x.shaped(
      order == "(2, 1)" ? call_text("transpose", {x.text}) : call_text("permutedims", {x.text, order}),
      extents);
}

Term Translator::transpose(Call& call) {
  const Term x = call.arguments["x"] = tile(need(call, "x"));
  const std::optional<Term> first = call.take("axis0"), second = call.take("axis1");
  const int rank = first ? x.rank : 2;
  if (rank == kUnknownRank) refuse(cat("the rank of `", x.text, "` differs between branches"));
  std::vector<Term> axes;
  axes.reserve(rank);
  for (int axis = 0; axis < rank; ++axis) axes.push_back(integer_literal(axis));
  const int64_t a = first ? known_integer(*first, "an axis") : 0,
                b = second ? known_integer(*second, "an axis") : 1;
  if (std::min(a, b) < -rank || std::max(a, b) >= rank) refuse(cat("`", x.text, "` has no such axes"));
  std::swap(axes[(a + rank) % rank], axes[(b + rank) % rank]);
  call.arguments["axes"] = tuple_term(axes);
  return permute(call);
}

Term Translator::expand_dims(Call& call) {
  const Term x = number(need(call, "x"));
  if (x.rank == kUnknownRank) refuse(cat("the rank of `", x.text, "` differs between branches"));
  const int64_t axis = known_integer(need(call, "axis"), "an axis");
  if (axis < -x.rank - 1 || axis > x.rank) refuse(cat("`", x.text, "` cannot take a new axis ", axis));
  std::vector<bool> is_new(x.rank + 1);
  is_new[axis < 0 ? axis + x.rank + 1 : axis] = true;
  return with_new_axes(x, is_new);
}

Term Translator::item(Call& call) {
  Term x = number(need(call, "x"));
  if (!x.is(Kind::Tile)) return x;
  if (x.rank == kUnknownRank) return x.shaped(cat("reshape(", x.text, ", (1,))[1]"), {});
  return x.shaped(cat(x.within(Precedence::Atom), "[", joined(std::vector<std::string>(x.rank, "1")), "]"),
                  {});
}

Term Translator::extract(Call& call) {
  const Term x = tile(need(call, "x"));
  std::vector<std::string> index;
  for (const Term& item : indices_of(need(call, "index"))) {
    if (!item.is(Kind::Constant)) refuse(cat("cuTile.jl's ", call.julia, " takes only constant indices"));
    index.push_back(one_based(item).text);
  }
  if (call.name.ends_with("insert")) {
    const Term value = number(need(call, "value"));
    return x.spelled(call_text(call.julia, {x.text, reversed_tuple(index), value.text}));
  }
  const std::vector<Term> shape = shape_of(need(call, "shape"));
  if (shape.empty())
    return x.shaped(cat(x.within(Precedence::Atom), "[", joined({index.rbegin(), index.rend()}), "]"), {});
  return tile_of(x, call_text(call.julia, {x.text, reversed_tuple(index), shape_text(shape)}), shape);
}

Term Translator::concatenate(Call& call) {
  const Term tiles = need(call, "tiles");
  if (!tiles.is(Kind::Tuple) || tiles.items.empty()) refuse("ct.cat takes a tuple of tiles");
  Term result = tile(tiles.items[0]);
  const int64_t axis = known_integer(need(call, "axis"), "an axis");
  const std::string along = dimension(result, axis);
  std::vector<std::string> parts = {result.text};
  for (size_t i = 1; i < tiles.items.size(); ++i) parts.push_back(tile(tiles.items[i]).text);
  if (result.rank != kUnknownRank) result.extents[(axis + result.rank) % result.rank].clear();
  return result.spelled(call_text("cat", parts, {"dims=" + along}));
}

Term Translator::reduce(Call& call) {
  Term x = number(need(call, "x"));
  const bool finds_index = call.julia.starts_with("arg");
  if (!x.is(Kind::Tile)) return finds_index ? convert(integer_literal(0), "int32") : x;
  if (x.category() == Category::Bool) x = convert(x, "int32");
  const bool keep = flag(call, "keepdims");
  const std::optional<Term> axis = call.take("axis");
  std::vector<std::string> options = keywords(call, {"propagate_nan"});
  if (x.rank == kUnknownRank && (finds_index || (!axis && keep))) refuse("the rank differs between branches");
  if (finds_index && !axis && x.rank > 1) {
    if (keep) refuse("keepdims needs an axis here");
    x = named(x, "tile");
    x = x.shaped(cat("reshape(", x.text, ", (length(", x.text, "),))"), {""});
  }

  std::set<int64_t> axes;
  std::set<std::string> dimensions;
  std::vector<Term> given =
      axis ? (axis->is(Kind::Tuple) ? axis->items : std::vector{*axis}) : std::vector<Term>{};
  for (int i = 0; !axis && i < x.rank; ++i) given.push_back(integer_literal(i));
  for (const Term& each : given) {
    const int64_t number = known_integer(each, "an axis");
    dimensions.insert(dimension(x, number));
    axes.insert(number < 0 ? number + x.rank : number);
  }
  const bool to_scalar = !keep && (!axis || static_cast<int>(axes.size()) == x.rank);
  if (dimensions.empty() && !to_scalar) return x;
  const std::string dims =
      "dims=" +
      (dimensions.size() == 1 ? *dimensions.begin() : tuple_text({dimensions.begin(), dimensions.end()}));
  if (!to_scalar || finds_index) options.insert(options.begin(), dims);

  std::vector<std::string> extents;
  for (int i = 0; i < x.rank && !to_scalar; ++i)
    if (keep || !axes.contains(i)) extents.push_back(axes.contains(i) ? "1" : x.extents[i]);
  Term result = in_float_mode(call, {x}, [&](const std::vector<Term>& in) {
    std::string text = call_text(call.julia, {in[0].text}, options);
    if (!to_scalar && !keep) text = call_text("dropdims", {text}, {dims});
    return x.shaped(to_scalar && finds_index ? text + "[1]" : text, extents);
  });
  if (x.rank == kUnknownRank && !to_scalar) {
    result.kind = Kind::Tile;
    result.rank = kUnknownRank;
  }
  if (!finds_index) return result;
  result.element = Element::of("int32");
  result.sources.clear();
  return binary("-", result, integer_literal(1));
}

Term Translator::scan(Call& call) {
  Term x = tile(need(call, "x"));
  if (x.category() == Category::Bool) x = convert(x, "int32");
  std::vector<std::string> options = {
      "dims=" + dimension(x, known_integer(call.take("axis").value_or(integer_literal(0)), "an axis"))};
  if (const std::optional<Term> reverse = call.take("reverse"))
    options.push_back("rev=" + truth(*reverse).text);
  return in_float_mode(call, {x}, [&](const std::vector<Term>& in) {
    return x.spelled(call_text(call.julia, {in[0].text}, options));
  });
}

// The transpose of a product is the product of the transposes in the other order.
Term Translator::mma(Call& call) {
  const Term accumulator = tile(need(call, "acc"));
  std::vector<std::string> operands;
  for (const std::string factor : {"y", "x"}) {
    Term value = tile(need(call, factor));
    if (accumulator.element.is("int32")) suggest_dtype(integer(value), "int8");
    if (accumulator.category() == Category::Float && value.category() == Category::Unknown)
      assume_float(value);
    operands.push_back(value.text);
    if (const std::optional<Term> scale = call.take(factor + "_scale")) {
      operands.push_back(tile(*scale).text);
      suggest_dtype(value, "float8_e4m3fn");
      suggest_dtype(*scale, "float8_e8m0fnu");
    }
  }
  operands.push_back(accumulator.text);
  std::vector<std::string> options;
  if (const std::optional<Term> fast = call.take("use_fast_acc"))
    options.push_back("fast_acc=" + truth(*fast).text);
  return accumulator.spelled(call_text(call.julia, operands, options));
}

Term Translator::matmul(Call& call) {
  Term x = tile(need(call, "x")), y = tile(need(call, "y"));
  if (x.rank == kUnknownRank || y.rank == kUnknownRank) refuse("a factor's rank differs between branches");
  if (std::min(x.rank, y.rank) == 1 && std::max(x.rank, y.rank) > 2)
    refuse("cuTile.jl has no batched product with a vector");
  if (const DType* common = promote(x.element, y.element).exact()) {
    x = convert(x, common->python);
    y = convert(y, common->python);
  }
  if (x.rank == 1 && y.rank == 1) return x.shaped(call_text("sum", {binary("*", x, y).text}), {});

  std::vector<std::string> extents(std::max({x.rank, y.rank, 2}) - 2);
  if (x.rank > 1) extents.push_back(x.extents[x.rank - 2]);
  if (y.rank > 1) extents.push_back(y.extents.back());
  const std::string text = y.rank == 1 ? cat("transpose(", x.text, ") * ", y.within(Precedence::Unary))
                                       : cat(y.within(Precedence::Unary), " * ", x.within(Precedence::Unary));
  return x.shaped("", extents).spelled(text, Precedence::Product);
}

Term Translator::length(Call& call) {
  const Term x = need(call, "x");
  if (x.is(Kind::Tuple)) return integer_literal(static_cast<int64_t>(x.items.size()));
  return scalar_term(Element::of("int32"),
                     cat("Int32(length(", array(x, kUnknownRank, Role::List).text, "))"));
}

Term Translator::plain(Call& call) {
  if (!call.arguments.contains("x")) return {.text = call.julia + "()"};
  const Term x = integer(need(call, "x"));
  return x.spelled(call_text(call.julia, {x.text, need(call, "divisor").text}));
}

Term Translator::assertion(Call& call) {
  const Term condition = convert(need(call, "cond"), "bool");
  std::vector<std::string> arguments = {condition.is(Kind::Tile) ? cat("all(", condition.text, ")")
                                                                 : condition.text};
  if (const std::optional<Term> message = call.take("message")) arguments.push_back(message->text);
  return {.text = call_text(call.julia, arguments)};
}

}  // namespace tilewright::translate
