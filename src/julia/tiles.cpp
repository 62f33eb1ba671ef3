// tiles.cpp: making tiles and changing their shapes. Julia's first axis is the IR's last.
#include <algorithm>
#include <numeric>

#include "julia/lowering.h"

namespace tilewright::julia {
namespace {

Object holding(Object tile, Value* value) {
  tile.kind = Kind::Tile;
  tile.value = value;
  tile.shape = reversed(value->type.shape);
  return tile;
}

Shape padded(Shape shape, size_t rank) {
  shape.resize(std::max(shape.size(), rank), 1);
  return shape;
}

}  // namespace

Object Lowering::as_tile(const Object& object) {
  if (object.is(Kind::Tile)) return object;
  Object tile = holding(object, ir(need(object, Kind::Number, "a tile's element")));
  if (object.is_constant() && !object.is_guess && !object.type->is_float()) tile.lowest = object.integer;
  return tile;
}

Object Lowering::as_number(const Object& tile) {
  Object number = reshaped(tile, {});
  number.kind = Kind::Number;
  return number;
}

Object Lowering::zeros(const NumberType* type, const Shape& shape) {
  return tile_object(type, builder_.zero(Type::of(type->scalar, reversed(shape))));
}

Object Lowering::reshaped(const Object& tile, const Shape& shape) {
  if (tile.shape == shape) return tile;
  if (element_count(tile.shape) != element_count(shape)) {
    const std::string message = cat(describe(tile), " cannot be reshaped to ", shape_text(shape));
    constants_are_related_ = true;
    if (std::none_of(doubts_.begin(), doubts_.end(), [](const Doubts& doubts) { return doubts.value; }))
      fail("shape", message, "keep the number of elements");
    warn("shape", message, "keep the number of elements");
    return zeros(tile.type, shape);
  }
  if (tile.shape.empty()) return holding(tile, builder_.splat(tile.value, reversed(shape)));
  return holding(tile,
                 builder_.value(Opcode::Reshape, {tile.value}, tile.value->type.with_shape(reversed(shape))));
}

Object Lowering::expanded(const Object& tile, const Shape& shape) {
  if (tile.shape == shape) return tile;
  check_size(shape);
  const Shape source = padded(tile.shape, shape.size());
  for (size_t i = 0; i < source.size(); ++i)
    if (source.size() > shape.size() || (source[i] != 1 && source[i] != shape[i]))
      fail("shape", cat(describe(tile), " does not broadcast to ", shape_text(shape)),
           "Julia aligns shapes at their first axis: reshape it");
  if (tile.shape.empty()) return holding(tile, builder_.splat(tile.value, reversed(shape)));
  Object aligned = reshaped(tile, source);
  if (source == shape) return aligned;
  return holding(
      tile, builder_.value(Opcode::Broadcast, {aligned.value}, tile.value->type.with_shape(reversed(shape))));
}

Shape Lowering::common_shape(const Objects& tiles) {
  Shape shape;
  for (const Object& tile : tiles) {
    const Shape before = shape;
    shape = padded(shape, tile.shape.size());
    for (size_t i = 0; i < tile.shape.size(); ++i) {
      if (shape[i] != 1 && tile.shape[i] != 1 && shape[i] != tile.shape[i])
        fail("shape",
             cat("the shapes ", shape_text(before), " and ", shape_text(tile.shape), " do not broadcast"),
             "Julia aligns shapes at their first axis: check the axes, and write `*` or muladd for a matrix "
             "product");
      shape[i] = std::max(shape[i], tile.shape[i]);
    }
  }
  return shape;
}

Object Lowering::permuted(const Object& tile, const std::vector<int>& order) {
  if (std::is_sorted(order.begin(), order.end())) return tile;
  Shape shape, ir_order;
  for (const int source : order) {
    shape.push_back(tile.shape[source]);
    ir_order.push_back(tile.rank() - 1 - source);
  }
  return holding(tile,
                 builder_.value(Opcode::Transpose, {tile.value}, tile.value->type.with_shape(reversed(shape)),
                                {{"order", reversed(ir_order)}}));
}

Object Lowering::positions(const Shape& shape, int axis) {
  Shape alone(shape.size(), 1);
  alone[axis] = shape[axis];
  Value* iota =
      builder_.value(Opcode::Iota, {}, Type::of(Scalar::I32, {shape[axis]}), {{"start", int64_t{0}}});
  return reshaped(tile_object(number_type("Int32"), iota), alone);
}

Object Lowering::grid(Arguments& in) {
  const int along = axis(argument(in, 0), 3);
  const bool is_id = in.name == "ct.bid";
  Object number =
      number_object(number_type("Int32"), builder_.value(is_id ? Opcode::ProgramId : Opcode::NumPrograms, {},
                                                         Type::of(Scalar::I32), {{"axis", int64_t{along}}}));
  if (!is_id) return number;
  number.lowest = 0;
  return scalar("+", {number, integer_object(1, "Int32")});
}

Object Lowering::arange(Arguments& in) {
  const Shape shape = extents({argument(in, 0)});
  if (shape.size() != 1 || in.positional.size() > 1)
    fail("argument", "ct.arange takes one length", "write ct.arange(n; dtype=T)");
  const Object type = need(in.take("dtype").value_or(type_object(number_type("Int32"))), Kind::Type, "dtype");
  const auto option = [&](const char* keyword) {
    return convert(need(in.take(keyword).value_or(integer_object(1)), Kind::Number, keyword), type.type);
  };
  Object counted = positions(shape, 0);
  counted.value = builder_.resize(counted.value, type.type->is_integer() ? type.type->scalar : Scalar::I32);
  if (type.type->is_integer()) counted.type = type.type;
  counted.lowest = 0;
  const Object scaled = broadcast(name_object("*"), {broadcast(type, {counted}), option("step")});
  return broadcast(name_object("+"), {scaled, option("start")});
}

Object Lowering::filled(Arguments& in) {
  const Object first = argument(in, 0);
  const bool is_typed = in.name == "fill" || first.is(Kind::Type);
  const Object value = in.name == "fill" ? first
                                         : convert(integer_object(in.name == "ones" ? 1 : 0),
                                                   is_typed ? first.type : number_type("Float64"));
  if (in.name == "fill" && first.is(Kind::Tuple))
    fail("python-name", "fill takes the value first", "write fill(value, shape)");
  if (!is_typed && in.positional.back().is(Kind::Type))
    fail("python-name", cat(in.name, " takes the type first"), cat("write ", in.name, "(T, shape)"));
  const bool has_doubles =
      std::any_of(result_.arguments.begin(), result_.arguments.end(), [](const ArgumentType& argument) {
        return argument.type == "Float64" && argument.kind != ArgumentType::Kind::Constant;
      });
  if (value.is_constant() && value.type->name == "Float64" && !has_doubles) {
    const bool is_meant = at_->children.size() > 1 && (*at_)[1].is(Syntax::Call) &&
                          ((*at_)[1][0].is_name("Float64") || (*at_)[1][0].is_name("convert"));
    if (!first.is(Kind::Type) && !is_meant)
      fail("float64", "this is a tile of Float64", "write fill(0f0, shape) or zeros(Float32, shape)");
    warn("float64", "this is a tile of Float64, and no argument is one",
         "use Float32 unless the precision is needed");
  }
  return expanded(as_tile(value), extents(in.positional, is_typed ? 1 : 0));
}

Object Lowering::make_tile(Arguments& in) {
  Object object = argument(in, 0);
  if (!object.is(Kind::Pointer)) return as_tile(object);
  if (object.text.empty()) object.text = "tile";
  return object;
}

Object Lowering::reshape(Arguments& in) {
  Object x = argument(in, 0);
  if (!x.is(Kind::Array))
    return reshaped(need(x, Kind::Tile, "what is reshaped"),
                    in.name == "vec" ? Shape{element_count(x.shape)} : extents(in.positional, 1));
  if (!x.text.empty())
    fail("argument", "this array is not known to be dense, so it cannot be reshaped",
         "give it a contiguous ct.ArraySpec");
  x.items[1] = x.items[2] = tuple_object({});
  x.parameter = -1;
  int64_t stride = 1;
  for (const Object& size : need(argument(in, 1), Kind::Tuple, "an array's new shape").items) {
    x.items[1].items.push_back(integer_object(constant(size, "an array's new extent"), "Int32"));
    x.items[2].items.push_back(integer_object(stride, "Int32"));
    stride = element_count({stride, size.integer});
  }
  return x;
}

Object Lowering::broadcast_to(Arguments& in) {
  return expanded(need(argument(in, 0), Kind::Tile, "what is broadcast"),
                  extents({need(argument(in, 1), Kind::Tuple, "the shape")}));
}

Object Lowering::permute(Arguments& in) {
  Object x = argument(in, 0);
  if (!x.is(Kind::Array)) need(x, Kind::Tile, "what is permuted");
  if (in.positional.size() == 1 && x.is(Kind::Tile) && x.rank() == 1) return reshaped(x, {1, x.shape[0]});
  if ((in.positional.size() == 1 && x.rank() != 2) || (in.name == "transpose" && in.positional.size() > 1))
    fail("rank", cat("`", in.name, "` cannot reorder ", describe(x), " this way"),
         "write permutedims(tile, order)");
  const std::vector<int> order =
      in.positional.size() == 1 ? std::vector{1, 0} : permutation(in.positional[1], x.rank());
  if (x.is(Kind::Tile)) return permuted(x, order);
  const Object source = x;
  x.parameter = -1;
  for (size_t i = 0; i < order.size(); ++i)
    for (const int part : {1, 2}) x.items[part].items[i] = source.items[part].items[order[i]];
  return x;
}

Object Lowering::dropdims(Arguments& in) {
  const Object x = need(argument(in, 0), Kind::Tile, "the first argument"),
               dims = argument(in, SIZE_MAX, "dims");
  Shape shape = x.shape;
  for (const Object& item : dims.is(Kind::Tuple) ? dims.items : Objects{dims}) {
    int64_t& extent = shape[axis(item, x.rank())];
    if (extent != 1)
      fail("axis", cat("axis ", item.integer, " of ", describe(x), " cannot be dropped"),
           "drop the axis that was reduced");
    extent = 0;
  }
  std::erase(shape, 0);
  return reshaped(x, shape);
}

Object Lowering::extract(Arguments& in) {
  Object x = need(argument(in, 0), Kind::Tile, "the first argument");
  const Objects index = need(argument(in, 1), Kind::Tuple, "the index").items;
  const Shape shape = extents({argument(in, 2)});
  if (index.size() != x.shape.size() || shape.size() != x.shape.size())
    fail("rank", cat(describe(x), " needs ", x.rank(), " indices"), "give one for each axis");
  for (int i = 0; i < x.rank(); ++i) {
    const int64_t at = constant(index[i], "an index into a tile");
    if (at < 1) fail("zero-based", "a tile's parts count from 1", "add 1 to the index");
    if (at > x.shape[i] / shape[i]) {
      if (doubts_.empty())
        fail("shape", cat(describe(x), " has no part ", at, " of extent ", shape[i]),
             "check the index and the shape");
      return zeros(x.type, shape);
    }
    if (shape[i] == x.shape[i]) continue;
    Shape kept = x.shape;
    kept[i] = shape[i];
    const Object picks = expanded(
        broadcast(name_object("+"), {positions(kept, i), integer_object((at - 1) * shape[i], "Int32")}),
        kept);
    x = holding(
        x, builder_.value(Opcode::Gather, {x.value, picks.value}, x.value->type.with_shape(reversed(kept)),
                          {{"axis", int64_t{x.rank() - 1 - i}}}));
  }
  return x;
}

Object Lowering::insert(Arguments& in) {
  const Object x = need(argument(in, 0), Kind::Tile, "the first argument"), index = argument(in, 1);
  Object part = argument(in, 2);
  if (part.is(Kind::Number)) part = reshaped(as_tile(convert(part, x.type)), Shape(x.shape.size(), 1));
  call("ct.extract", {x, index, shape_object(need(part, Kind::Tile, "what is inserted").shape)});
  Object inside = bool_object(true);
  Objects counts = {part};
  for (int i = 0; i < x.rank(); ++i) {
    const Object block =
        broadcast(name_object("div"), {positions(x.shape, i), integer_object(part.shape[i])});
    inside = broadcast(
        name_object("&"),
        {inside, broadcast(name_object("=="), {block, integer_object(index.items[i].integer - 1)})});
    counts.push_back(integer_object(std::max<int64_t>(x.shape[i] / part.shape[i], 1)));
  }
  return broadcast(name_object("ifelse"), {inside, call("repeat", counts), x});
}

Object Lowering::repeat(Arguments& in) {
  Object x = need(argument(in, 0), Kind::Tile, "what is repeated");
  const std::optional<Object> inner = in.take("inner"), outer = in.take("outer");
  for (const bool is_inner : {true, false}) {
    const std::optional<Object>& given = is_inner ? inner : outer;
    const Shape counts = padded(given      ? extents({*given})
                                : is_inner ? Shape{}
                                           : extents(in.positional, 1),
                                x.shape.size());
    Shape split, wide, merged = padded(x.shape, counts.size());
    for (size_t i = 0; i < counts.size(); ++i) {
      split.insert(split.end(), {is_inner ? 1 : merged[i], is_inner ? merged[i] : 1});
      wide.insert(wide.end(), {is_inner ? counts[i] : merged[i], is_inner ? merged[i] : counts[i]});
      check_size(wide);
      merged[i] *= counts[i];
    }
    if (merged != x.shape) x = reshaped(expanded(reshaped(x, split), wide), merged);
  }
  return x;
}

Object Lowering::joined(const Objects& tiles, int axis) {
  if (tiles.size() == 1) return tiles[0];
  const auto middle = tiles.begin() + static_cast<ptrdiff_t>(tiles.size() / 2);
  const Object a = joined({tiles.begin(), middle}, axis), b = joined({middle, tiles.end()}, axis);
  if (a.shape != b.shape)
    fail("shape", cat(describe(a), " cannot be joined to ", describe(b)), "join tiles of one shape");
  // The IR's join makes a new first axis, which belongs just after `axis`.
  Shape shape = a.shape;
  shape.insert(shape.begin(), 2);
  check_size(shape);
  const Object pair =
      holding(a, builder_.value(Opcode::Join, {a.value, b.value}, a.value->type.with_shape(reversed(shape))));
  std::vector<int> order(a.shape.size());
  std::iota(order.begin(), order.end(), 1);
  order.insert(order.begin() + axis + 1, 0);
  shape = a.shape;
  shape[axis] *= 2;
  return reshaped(permuted(pair, order), shape);
}

Object Lowering::concatenate(Arguments& in) {
  if (argument(in, 0).is(Kind::Tuple))
    fail("python-name", "cat takes its tiles one by one", "write cat(a, b; dims)");
  if (in.keywords.contains("dims") && in.keywords.at("dims").is(Kind::Tuple))
    fail("unsupported", "a cat along several axes cannot be checked", "join along one axis at a time");
  const int along = in.name == "cat" ? axis(argument(in, SIZE_MAX, "dims"), 16) : in.name == "hcat" ? 1 : 0;
  const NumberType* type = number_type("Bool");
  size_t rank = along + 1;
  for (Object& tile : in.positional) {
    tile = as_tile(tile);
    type = promote_type(type, tile.type);
    rank = std::max(rank, tile.shape.size());
  }
  for (Object& tile : in.positional)
    tile = reshaped(broadcast(type_object(type), {tile}), padded(tile.shape, rank));
  return joined(in.positional, along);
}

Object Lowering::reinterpret(Arguments& in) {
  if (argument(in, 0).is_name("reshape"))
    fail("unsupported", "reinterpret(reshape, ...) cannot be checked", "reinterpret, and then reshape");
  const NumberType* type = need(argument(in, 0), Kind::Type, "the first argument").type;
  const Object given = argument(in, 1);
  Object x = as_tile(given);
  const auto bitcast = [&](const Object& tile, const NumberType* to) {
    if (tile.type->scalar == to->scalar) return tile_object(to, tile.value);
    return tile_object(
        to, builder_.value(Opcode::Bitcast, {tile.value}, tile.value->type.with_scalar(to->scalar)));
  };
  if (x.type->bits == type->bits)
    return given.is(Kind::Number) ? number_object(type, bitcast(x, type).value) : bitcast(x, type);

  Shape shape = x.shape;
  if (shape.empty() || type->is_bool() || x.type->is_bool() || shape[0] * x.type->bits < type->bits)
    fail("types", cat(describe(given), " cannot be reinterpreted as ", type->name),
         "keep the number of bits");
  shape[0] = shape[0] * x.type->bits / type->bits;
  check_size(shape);
  if (x.type->bits == 4 || type->bits == 4)
    return zeros(type, shape);  // `convert` has said that it cannot run.
  const auto word = [](int bits) { return type_object(number_type(cat("UInt", bits))); };
  for (x = bitcast(x, word(x.type->bits).type); x.type->bits != type->bits;) {
    const int bits = x.type->bits;
    const int64_t count = element_count(x.shape);
    if (bits > type->bits) {
      const Object row = reshaped(x, {1, count});
      const Object high = broadcast(name_object(">>"), {row, integer_object(bits / 2)});
      x = joined({broadcast(word(bits / 2), {row}), broadcast(word(bits / 2), {high})}, 0);
    } else {
      const Object pairs = broadcast(word(bits * 2), {reshaped(x, {2, count / 2})});
      const auto half = [&](int64_t which) {
        return call("ct.extract", {pairs, shape_object({which, 1}), shape_object({1, count / 2})});
      };
      x = broadcast(name_object("|"),
                    {half(1), broadcast(name_object("<<"), {half(2), integer_object(bits)})});
    }
  }
  return reshaped(bitcast(x, type), shape);
}

}  // namespace tilewright::julia
