// reductions.cpp: reductions, scans and matrix products.
#include <algorithm>

#include "julia/lowering.h"

namespace tilewright::julia {
namespace {

/// The first is what `*` accumulates in.
std::vector<std::string_view> accumulators_for(const NumberType& type) {
  if (type.is_integer())
    return type.bits == 8 ? std::vector<std::string_view>{"Int32"} : std::vector<std::string_view>{};
  if (type.name == "Float16" || type.bits == 8) return {"Float16", "Float32"};
  return {type.name == "Float64" ? "Float64" : "Float32"};
}

Shape batch_of(const Object& tile) { return {tile.shape.begin() + 2, tile.shape.end()}; }

Shape with_batch(Shape matrix, const Shape& batch) {
  matrix.insert(matrix.end(), batch.begin(), batch.end());
  return matrix;
}

}  // namespace

/// A reduction keeps its axis, with an extent of 1.
Objects Lowering::combine(Opcode opcode, const Objects& tiles, int axis, bool reverse,
                          const std::function<Objects(const Objects&)>& combiner) {
  Shape kept = tiles[0].shape, given = kept;
  if (opcode == Opcode::Reduce) {
    kept[axis] = 1;
    given.erase(given.begin() + axis);
  }
  Values operands;
  for (const Object& tile : tiles) operands.push_back(tile.value);
  Op& op = builder_.create(opcode, operands, {}, {{"axis", int64_t{tiles[0].rank() - 1 - axis}}});
  if (reverse) op.attributes["reverse"] = int64_t{1};
  {
    const Scoped<Builder> inside(builder_, Builder(op.add_region(), builder_.location));
    Objects elements;
    for (int side = 0; side < 2; ++side)
      for (const Object& tile : tiles)
        elements.push_back(number_object(tile.type, op.region().add_argument(tile.value->type.element())));
    Values yields;
    for (const Object& combined : combiner(elements)) {
      if (!same_type(combined, elements[yields.size()]))
        fail("types", cat("combining elements of ", describe(tiles[0]), " gives ", describe(combined)),
             "keep their type; add up Bools with count");
      yields.push_back(ir(combined));
    }
    builder_.create(Opcode::Yield, yields);
  }
  Objects results;
  for (const Object& tile : tiles)
    results.push_back(
        reshaped(tile_object(tile.type, op.add_result(tile.value->type.with_shape(reversed(given)))), kept));
  return results;
}

Object Lowering::reduction(Arguments& in) {
  static const std::map<std::string, std::string> kCombiners = {
      {"sum", "+"}, {"prod", "*"},  {"maximum", "max"}, {"minimum", "min"}, {"any", "|"},
      {"all", "&"}, {"count", "+"}, {"cumsum", "+"},    {"cumprod", "*"}};
  const bool is_named = kCombiners.contains(in.name),
             scans = in.name.starts_with("cum") || in.name == "accumulate";
  const size_t position = is_named ? 0 : in.name == "mapreduce" ? 2 : 1;
  Object x = argument(in, position);
  const Object combiner = is_named ? name_object(kCombiners.at(in.name)) : in.positional[position - 1];
  if (!is_named && in.positional.size() > position + 1)
    fail("unsupported", "a reduction of several tiles at once cannot be checked", "reduce them one by one");
  if (in.positional.size() > position + 1)
    fail("python-name", cat("`", in.name, "` takes one tile here"),
         in.name.ends_with("imum")
             ? cat("compare two tiles with ", combiner.text, ".(a, b); give an axis as `dims=`")
             : "give the axis as `dims=`");
  if (x.is(Kind::Tuple) && !x.items.empty() && is_named)
    return x.items.size() == 1 ? x.items[0] : scalar(combiner.text, x.items);
  need(x, Kind::Tile, "what is reduced");
  if (in.name == "mapreduce") x = broadcast(in.positional[0], {x});
  if (in.name == "count") x = broadcast(type_object(number_type("Int32")), {x});
  if (!is_named) argument(in, SIZE_MAX, "init");
  const bool keeps_nan = in.name.ends_with("imum") && flag(in, "propagate_nan") && x.type->is_float();
  const bool reverse = scans && flag(in, "rev");

  const std::optional<Object> dims =
      scans || in.keywords.contains("axis") ? argument(in, SIZE_MAX, "dims") : in.take("dims");
  const bool to_scalar = !dims || dims->is_name(":");
  std::set<int> axes;
  for (int i = 0; to_scalar && i < x.rank(); ++i) axes.insert(i);
  if (!to_scalar && dims->is(Kind::Range))
    for (int i = axis(dims->items[0], x.rank()); i <= axis(dims->items[2], x.rank());
         i += 1 + axis(dims->items[1], x.rank()))
      axes.insert(i);
  else if (!to_scalar)
    for (const Object& item : dims->is(Kind::Tuple) ? dims->items : Objects{*dims}) {
      if (!axes.empty() && constant(item, "an axis") > x.rank())
        warn("axis", cat(describe(x), " has no axis ", item.integer, ", so that one is passed over"),
             "check `dims`");
      else
        axes.insert(axis(item, x.rank()));
    }
  for (const int along : axes) {
    if (x.shape[along] == 1 && element_count(x.shape) > 1 && axes.size() == 1 && !doubts_.empty())
      warn("axis", cat("axis ", along + 1, " of ", describe(x), " has one element, so this does nothing"),
           "check `dims`");
    x = combine(scans ? Opcode::Scan : Opcode::Reduce, {x}, along, reverse,
                [&](const Objects& pair) -> Objects {
                  if (!keeps_nan) return {call(combiner, {"", pair})};
                  return {number_object(
                      x.type, builder_.binary(in.name == "maximum" ? Opcode::FMaximum : Opcode::FMinimum,
                                              pair[0].value, pair[1].value))};
                })[0];
  }
  return to_scalar ? as_number(x) : x;
}

Object Lowering::find_extreme(Arguments& in) {
  const Object x = need(argument(in, 0), Kind::Tile, "the first argument");
  const int along = axis(argument(in, SIZE_MAX, "dims"), x.rank());
  const bool keeps_nan = flag(in, "propagate_nan");
  const auto f = [&](const char* name, const Object& a, const Object& b) { return scalar(name, {a, b}); };
  const Objects found =
      combine(Opcode::Reduce, {x, expanded(positions(x.shape, along), x.shape)}, along, false,
              [&](const Objects& v) -> Objects {
                const Object nan[] = {f("!=", v[0], v[0]), f("!=", v[2], v[2])};
                const Object wins = f("|", f(in.name == "argmax" ? ">" : "<", v[0], v[2]),
                                      f(keeps_nan ? ">" : "<", nan[0], nan[1]));
                const Object ties = f("|", f("==", v[0], v[2]), f("&", nan[0], nan[1]));
                const Object first = f("|", wins, f("&", ties, f("<", v[1], v[3])));
                return {scalar("ifelse", {first, v[0], v[2]}), scalar("ifelse", {first, v[1], v[3]})};
              });
  return broadcast(name_object("+"), {found[1], integer_object(1)});
}

Object Lowering::dot(Object a, Object b, Object accumulator) {
  const bool b_is_vector = b.rank() == 1;
  if (a.rank() == 0 || b.rank() == 0 ||
      (std::min(a.rank(), b.rank()) == 1 && std::max(a.rank(), b.rank()) != 2))
    fail("product", cat(describe(a), " and ", describe(b), " have no matrix product"),
         "write .* to multiply their elements");
  const Shape given[] = {a.shape, b.shape};
  if (a.rank() == 1) a = reshaped(a, {a.shape[0], 1});
  if (b_is_vector) b = reshaped(b, {b.shape[0], 1});
  const int64_t rows = a.shape[0], depth = a.shape[1], columns = b.shape[1];
  if (depth != b.shape[0])
    fail("product",
         cat("the shapes ", shape_text(given[0]), " and ", shape_text(given[1]), " have no matrix product"),
         given[0] == given[1] || std::min(rows, columns) == 1 || depth == 1
             ? "write .* to multiply their elements"
         : columns == rows ? "swap the operands: with reversed axes, Python's a @ b is b * a"
                           : "make the first's columns match the second's rows");
  const Shape batch = common_shape({{.shape = batch_of(a)}, {.shape = batch_of(b)}});
  const Shape full = with_batch({rows, columns}, batch), result = b_is_vector ? Shape{rows} : full;
  check_size(full);
  if (accumulator.value == nullptr) accumulator = zeros(accumulator.type, result);
  if (accumulator.shape != result && batch.empty())
    fail("accumulator",
         cat("the product has shape ", shape_text(result), ", but the accumulator ",
             shape_text(accumulator.shape)),
         "give it the product's shape");

  const Shape flat = batch.empty() ? Shape{} : Shape{element_count(batch)};
  const auto operand = [&](Object tile, const Shape& matrix) {
    if (tile.type->is_integer()) tile = cast(tile, number_type("Int32"));
    return reshaped(expanded(tile, with_batch(matrix, batch)), with_batch(matrix, flat)).value;
  };
  Value* addend = operand(accumulator, {rows, columns});
  Attributes attributes;
  if (a.type->scalar == Scalar::F32) attributes["precision"] = std::string("ieee");
  Value* sum = builder_.value(Opcode::Dot, {operand(b, {depth, columns}), operand(a, {rows, depth}), addend},
                              addend->type, attributes);
  return reshaped(tile_object(accumulator.type, sum), result);
}

Object Lowering::product(const Object& a, const Object& b) {
  const std::vector<std::string_view> types = accumulators_for(*a.type);
  if (types.empty() || a.type->is_bool())
    fail("product", cat("`*` is a matrix product, which ", describe(a), " does not have"),
         "write .* to multiply their elements");
  const Object sum = dot(a, b, {Kind::Tile, number_type(types[0])});
  if (a.type != b.type)
    fail("types", cat("a product of ", a.type->name, " and ", b.type->name, " is not defined"),
         "convert one to the other's type");
  return broadcast(type_object(a.type), {sum});
}

Object Lowering::muladd(Arguments& in) {
  if (in.keywords.contains("acc"))
    fail("python-name", "muladd has no keyword `acc`", "write muladd(a, b, acc)");
  const Object a = argument(in, 0), b = argument(in, 1), accumulator = argument(in, 2);
  if (a.is(Kind::Number) && b.is(Kind::Number)) return scalar("fma", in.positional);
  for (const Object& operand : in.positional) need(operand, Kind::Tile, "each argument of muladd");
  flag(in, "fast_acc");
  if (accumulator.type->is_integer() && a.type->is_float()) need_type(a, "Int8");
  if (a.type != b.type && !(a.type->is_integer() && b.type->is_integer() && b.type->bits == 8)) {
    need_type(b, a.type->name);
    need_type(a, b.type->name);
    fail("types", cat("a product of ", a.type->name, " and ", b.type->name, " is not defined"),
         "convert one to the other's type");
  }
  const std::vector<std::string_view> types = accumulators_for(*a.type);
  if (std::find(types.begin(), types.end(), accumulator.type->name) == types.end())
    fail("accumulator", cat("a product of ", a.type->name, " cannot accumulate in ", accumulator.type->name),
         types.empty() ? "multiply floats or 8-bit integers" : cat("use ", types.back()));
  return dot(a, b, accumulator);
}

Object Lowering::muladd_scaled(Arguments& in) {
  const Object single = type_object(number_type("Float32"));
  const auto scaled = [&](size_t position, int depth_axis) {
    const Object factor = need(argument(in, position), Kind::Tile, "a factor"),
                 scale = need(argument(in, position + 1), Kind::Tile, "a scale");
    if (factor.rank() < 2 || scale.rank() != factor.rank())
      fail("rank", "a factor and its scales need the same axes, at least two", "reshape them");
    Shape counts(factor.shape.size(), 1);
    counts[depth_axis] = std::max<int64_t>(factor.shape[depth_axis] / scale.shape[depth_axis], 1);
    const Object wide = call("repeat", {broadcast(single, {scale})}, {{"inner", shape_object(counts)}});
    return broadcast(name_object("*"), {broadcast(single, {factor}), expanded(wide, factor.shape)});
  };
  const Object a = scaled(0, 1), b = scaled(2, 0);
  return call("muladd", {a, b, argument(in, 4)});
}

}  // namespace tilewright::julia
