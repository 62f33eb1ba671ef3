// memory.cpp: loads, stores, gathers, scatters and atomics, all as masked accesses through pointers.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "julia/lowering.h"

namespace tilewright::julia {
namespace {

std::vector<int> in_order(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::string atomic_kind(std::string name, const NumberType& type) {
  name.erase(0, name.rfind('_') + 1);
  if (name == "add" && type.is_float()) return "fadd";
  return (name == "max" || name == "min") && type.family == NumberType::Family::Unsigned ? "u" + name : name;
}

}  // namespace

struct Lowering::Access {
  Object array;
  Value* pointers = nullptr;
  Value* mask = nullptr;
  Shape shape;      ///< Of the pointers.
  Shape requested;  ///< Of the tile that the kernel sees.
  std::string padding;
};

void Lowering::check_index(const Object& index, bool is_checked) {
  if (!index.is_numeric() || !index.type->is_integer()) {
    need_type(index, "Int32");
    fail("types", cat("an index must be an integer, but this is ", describe(index)),
         "divide with fld or cld, not with /");
  }
  // A branch may guard the index, and a checked gather may mean to reach over the edge.
  const std::optional<int64_t> lowest = index.is_constant() && !index.is_guess ? index.integer : index.lowest;
  if (!lowest || *lowest > 0 || (!branches_.empty() && !index.is_constant())) return;
  const char* const fix = "indices count from 1: add 1, or start the loop or the arange at 1";
  if (is_checked)
    return warn("zero-based", cat("this index reaches ", *lowest, ", which is outside the array"), fix);
  fail("zero-based", cat("an index is ", *lowest, index.is_constant() ? "" : " at first"), fix);
}

// cuTile.jl wraps each size and stride in an assumption at its first use, and reuses that value afterwards.
void Lowering::note_tensor_view(const Object& array) {
  for (const int part : {1, 2})
    for (const Object& number : array.items[part].items) {
      if (number.value == nullptr || number.value->op == nullptr) continue;
      const std::vector<size_t>& first = first_used_in_.try_emplace(number.value, branches_).first->second;
      if (first.size() > branches_.size() || !std::equal(first.begin(), first.end(), branches_.begin()))
        fail("view",
             "this view was first used inside a branch that has ended, so cuTile.jl emits invalid code",
             "use it where it is made, as in `ct.@assert ct.num_tiles(view, 1, shape) >= 0`");
    }
}

Value* Lowering::pointer_to_offset(const Object& array, const Shape& lanes) {
  if (array.items[0].text == "chosen")
    fail("types", "cuTile.jl cannot offset a pointer that a branch gave",
         "write `(condition ? ct.Tile(a) : ct.Tile(b))[]`");
  return ir(array.items[0], lanes);
}

/// `starts` are 0-based and in elements. One that is a tile gives every position along its axis.
Lowering::Access Lowering::window(const Object& array, Objects starts, const Shape& shape,
                                  const std::vector<int>& order) {
  const auto f = [&](const char* name, const Object& a, const Object& b) {
    return broadcast(name_object(name), {a, b});
  };
  note_tensor_view(array);
  const Object wide = type_object(number_type("Int64"));
  Object offsets = as_tile(integer_object(0)), mask = as_tile(bool_object(true));
  for (size_t i = 0; i < shape.size(); ++i) {
    const Object counted = positions(shape, static_cast<int>(i));
    const Object at = starts[i].is(Kind::Tile) ? broadcast(wide, {reshaped(starts[i], counted.shape)})
                                               : f("+", broadcast(wide, {counted}), starts[i]);
    mask = f("&", mask, f("&", f(">=", at, integer_object(0)), f("<", at, array.items[1].items[order[i]])));
    offsets = f("+", offsets, f("*", at, array.items[2].items[order[i]]));
    if (array.parameter < 0) continue;
    Shape& largest = result_.largest_tiles[array.parameter];
    largest.resize(shape.size(), 1);
    largest[order[i]] = std::max(largest[order[i]], shape[i]);
  }
  Value* base = ir(array.items[0], reversed(shape));
  return {array, builder_.value(Opcode::AddPtr, {base, expanded(offsets, shape).value}, base->type),
          expanded(mask, shape).value, shape};
}

/// For a store, `stored` is the tile's shape.
Lowering::Access Lowering::tile_access(Arguments& in, const Object& target, const Shape* stored) {
  const bool is_gathered = target.is(Kind::Gathered), is_tiled = target.is(Kind::Tiled);
  const Object index =
      is_gathered ? tuple_object({target.items.begin() + 1, target.items.end()}) : argument(in, 1, "index");
  Objects starts = index.is(Kind::Tuple) ? index.items : Objects{index};
  const Object array =
      is_gathered || is_tiled ? target.items[0] : need_array(target, static_cast<int>(starts.size()));
  const size_t rank = array.rank();
  if (starts.size() < rank && !is_tiled) {
    warn("rank", cat(describe(array), " is given ", starts.size(), " indices, so the rest are 1"),
         "give one for each axis");
    starts.resize(rank, integer_object(1, "Int32"));
  }
  if (starts.size() != rank)
    fail("rank", cat(describe(array), " is given ", starts.size(), " indices"), "give one for each axis");

  const Shape requested =
      stored != nullptr
          ? *stored
          : extents({is_tiled ? target.items[1]
                              : need(argument(in, is_gathered ? 1 : 2, "shape"), Kind::Tuple, "the shape")});
  Shape shape = requested;
  shape.resize(rank, 1);
  if (element_count(shape) != element_count(requested))
    fail("rank", cat("a tile of shape ", shape_text(requested), " does not fit ", describe(array)),
         "reshape it to one extent for each axis");
  const std::optional<Object> order = is_tiled      ? target.items[3]
                                      : is_gathered ? std::nullopt
                                                    : in.take("order");
  // Julia promotes the indices together.
  if (!is_gathered &&
      std::all_of(starts.begin(), starts.end(),
                  [](const Object& start) { return start.is(Kind::Number) && start.type->is_integer(); }) &&
      starts.size() > 1)
    call("promote", starts);
  for (size_t i = 0; i < rank; ++i) {
    Object& start = starts[i];
    start = start.is_name(":") ? integer_object(1) : start.is(Kind::Range) ? Object(start.items[0]) : start;
    if (!is_gathered && start.is(Kind::Tile))
      fail("argument", cat("a tile's index must be a number, but is ", describe(start)),
           "take its element with tile[1], or use ct.gather");
    check_index(start, is_gathered);
    if (!is_gathered && !start.is_constant()) start = cast(start, number_type("Int64"));
    const int64_t step = is_gathered ? 1 : is_tiled ? target.items[2].items[i].integer : shape[i];
    start = broadcast(name_object("*"),
                      {broadcast(name_object("-"), {start, integer_object(1)}), integer_object(step)});
  }

  Access access =
      window(array, starts, shape, order ? permutation(*order, array.rank()) : in_order(array.rank()));
  access.requested = requested;
  const std::optional<Object> mode = is_tiled            ? target.items[4]
                                     : stored == nullptr ? in.take("padding_mode")
                                                         : std::nullopt;
  if (mode && !mode->text.starts_with("ct.PaddingMode."))
    fail("argument", cat("padding_mode is ", describe(*mode)), "use a member of ct.PaddingMode");
  if (flag(in, "check_bounds", true) && mode) access.padding = mode->text.substr(mode->text.rfind('.') + 1);
  for (const char* hint : {"latency", "allow_tma", "memory_order", "memory_scope"}) in.take(hint);
  return access;
}

/// Undetermined padding is a NaN, so that a kernel which depends on it shows.
Object Lowering::padding(const NumberType* type, const std::string& mode, const Shape& shape) {
  if (mode == "Zero" || !is_float(type->scalar)) return zeros(type, shape);
  const double number = mode == "NegZero"  ? -0.0
                        : mode == "PosInf" ? INFINITY
                        : mode == "NegInf" ? -INFINITY
                                           : NAN;
  return expanded(as_tile(cast(real_object(number, "Float32"), type)), shape);
}

Object Lowering::load(Arguments& in) {
  const Access at = tile_access(in, argument(in, 0), nullptr);
  Value* fill = padding(at.array.type, at.padding, at.shape).value;
  Object tile =
      tile_object(at.array.type, builder_.value(Opcode::Load, {at.pointers, at.mask, fill}, fill->type));
  tile.parameter = at.array.parameter;
  return reshaped(tile, at.requested);
}

Object Lowering::store(Arguments& in) {
  const Object target = argument(in, 0);
  const bool by_position = in.positional.size() > 1;
  const Object given = argument(in, target.is(Kind::Gathered) ? 1 : 2, "tile");
  const Object tile = by_position ? as_tile(given) : need(given, Kind::Tile, "`tile`");
  const Access at = tile_access(in, target, &tile.shape);
  Object stored = broadcast(type_object(at.array.type), {tile});
  builder_.create(Opcode::Store, {at.pointers, reshaped(stored, at.shape).value, at.mask});
  return stored;
}

Object Lowering::atomic_store(Arguments& in) {
  const Object tile = as_tile(argument(in, 2));
  const Access at = tile_access(in, argument(in, 0), &tile.shape);
  Value* update = reshaped(broadcast(type_object(at.array.type), {tile}), at.shape).value;
  builder_.value(Opcode::AtomicRmw, {at.pointers, update, at.mask}, update->type,
                 {{"kind", atomic_kind(in.name, *at.array.type)},
                  {"order", std::string("relaxed")},
                  {"scope", std::string("gpu")}});
  return {};
}

/// `values` is the tile that a scatter stores, or else nothing.
Lowering::Access Lowering::addressed(Arguments& in, const Object& values, bool is_atomic) {
  const auto f = [&](const char* name, const Object& a, const Object& b) {
    return broadcast(name_object(name), {a, b});
  };
  const Object index = argument(in, 1);
  Objects indices = index.is(Kind::Tuple) ? index.items : Objects{index};
  const int rank = static_cast<int>(indices.size());
  const Object array = need_array(argument(in, 0), rank);
  const bool is_lone_number = is_atomic && index.is(Kind::Number);
  if (rank != array.rank() && !is_lone_number)
    fail("rank", cat(describe(array), " is given ", rank, " indices"), "give one for each axis");
  if (!is_atomic && rank > 2)
    fail("rank", cat(in.name, " takes at most two indices"),
         "reshape the array to a vector, and compute offsets and a mask");
  if (!is_atomic && rank == 1 && index.is(Kind::Tuple))
    fail("argument", "a vector's index is not a tuple", "remove the parentheses");
  const bool is_checked = flag(in, "check_bounds", true) && !is_lone_number;
  const std::optional<Object> given_mask = in.take("mask");
  for (Object& item : indices) {
    item = is_lone_number ? as_tile(item) : need(item, Kind::Tile, "each index");
    if (!given_mask) check_index(item, is_checked);
    if (!item.type->is_integer()) check_index(item, true);
  }

  Objects all = indices;
  if (rank == 2) all.push_back(values);
  const Shape shape = common_shape(all);
  if (values.is(Kind::Tile) && rank == 1 && values.shape != shape)
    fail("shape",
         cat("the indices have shape ", shape_text(shape), ", but the values ", shape_text(values.shape)),
         "use ct.broadcast_to");
  // Offsets are 32 bits wide, and a vector's stride is ignored except by atomics on tiles of indices.
  Object offsets = as_tile(integer_object(0, "Int32")), mask = as_tile(bool_object(true));
  for (int i = 0; i < rank; ++i) {
    const Object at = broadcast(type_object(number_type("Int32")), {f("-", indices[i], integer_object(1))});
    const bool is_strided = rank > 1 || (is_atomic && !is_lone_number);
    offsets = f("+", offsets, is_strided ? f("*", at, array.items[2].items[i]) : at);
    if (is_checked)
      mask = f("&", mask, f("&", f(">=", at, integer_object(0)), f("<", at, array.items[1].items[i])));
    if (array.parameter < 0) continue;
    Shape& largest = result_.largest_tiles[array.parameter];
    largest.resize(rank, 1);
    largest[i] = std::max(largest[i], element_count(indices[i].shape));
  }
  if (given_mask) {
    const Object chosen = is_lone_number ? as_tile(*given_mask) : need(*given_mask, Kind::Tile, "the mask");
    if (!chosen.type->is_bool() || (!is_checked && !is_atomic && chosen.shape != shape))
      fail("shape", cat("the mask is ", describe(chosen)),
           cat("give a ", shape_text(shape), " tile of Bool"));
    mask = f("&", mask, chosen);
  }
  in.take("latency");
  Value* base = pointer_to_offset(array, reversed(shape));
  return {array, builder_.value(Opcode::AddPtr, {base, expanded(offsets, shape).value}, base->type),
          expanded(mask, shape).value, shape};
}

Object Lowering::gather(Arguments& in) {
  const std::optional<Object> value = in.take("padding_value");
  const auto checks = in.keywords.find("check_bounds");
  const bool is_masked =
      in.keywords.contains("mask") || checks == in.keywords.end() || checks->second.integer != 0;
  const Access at = addressed(in, {}, /*is_atomic=*/false);
  const NumberType* type = at.array.type;
  if (!value && is_masked && type->is_small_float())
    fail("types", cat("the padding is a constant, and cuTile.jl has none of ", type->name),
         cat("pass padding_value=", type->name, ".(ct.Tile(0f0))[]"));
  Value* fill =
      (value ? expanded(as_tile(convert(need(*value, Kind::Number, "padding_value"), type)), at.shape)
             : zeros(type, at.shape))
          .value;
  Object tile = tile_object(type, builder_.value(Opcode::Load, {at.pointers, at.mask, fill}, fill->type));
  tile.parameter = at.array.parameter >= 0 ? at.array.parameter : at.array.items[0].parameter;
  return tile;
}

Object Lowering::scatter(Arguments& in) {
  const Object values = need(argument(in, 2), Kind::Tile, "what is scattered");
  const Access at = addressed(in, values, /*is_atomic=*/false);
  builder_.create(
      Opcode::Store,
      {at.pointers, expanded(broadcast(type_object(at.array.type), {values}), at.shape).value, at.mask});
  return {};
}

Object Lowering::atomic(Arguments& in) {
  const Access at = addressed(in, {}, /*is_atomic=*/true);
  const NumberType* type = at.array.type;
  const auto operand = [&](size_t position) {
    const Object value = argument(in, position);
    if (value.is(Kind::Tile) && value.type != type)
      fail("types", cat(in.name, " cannot update ", describe(at.array), " with ", describe(value)),
           "convert the tile");
    return expanded(as_tile(value.is(Kind::Number) ? convert(value, type) : value), at.shape).value;
  };
  for (const char* hint : {"memory_order", "memory_scope"}) in.take(hint);
  Attributes attributes = {{"order", std::string("acq_rel")}, {"scope", std::string("gpu")}};
  Value* first = operand(2);
  Value* old = nullptr;
  if (in.name != "ct.atomic_cas") {
    attributes["kind"] = atomic_kind(in.name, *type);
    old = builder_.value(Opcode::AtomicRmw, {at.pointers, first, at.mask}, first->type, attributes);
  } else {
    // The IR's has no mask, so a lane that is masked off swaps the array's first element for itself.
    const auto where = [&](Value* a, Value* b) {
      return builder_.value(Opcode::Select, {at.mask, a, b}, a->type);
    };
    Value* pointers = where(at.pointers, ir(at.array.items[0], reversed(at.shape)));
    old = builder_.value(Opcode::AtomicCas, {pointers, first, where(operand(3), first)}, first->type,
                         attributes);
  }
  return at.shape.empty() ? number_object(type, old) : tile_object(type, old);
}

Object Lowering::view(Arguments& in) {
  const int rank = static_cast<int>(in.positional.size()) - 1;
  Object array = need_array(argument(in, 0), rank);
  if (rank != array.rank())
    fail("rank", cat(describe(array), " is given ", rank, " indices"), "give one for each axis");
  const auto tiles = std::count_if(in.positional.begin(), in.positional.end(),
                                   [](const Object& o) { return o.is(Kind::Tile); });
  for (int i = 0; i < rank; ++i) {
    const Object& index = in.positional[i + 1];
    if (index.is_name(":") || (index.is(Kind::Tile) && tiles == 1 && rank > 1 && index.rank() == 1)) continue;
    if (!index.is(Kind::Range))
      fail("argument", cat("a view cannot be indexed by ", describe(index)),
           "use ranges, `:`, and at most one vector of indices");
    check_index(index.items[0], /*is_checked=*/false);
    if (tiles > 0) continue;
    if (array.text == "no spec")
      fail("argument", "an array whose ct.ArraySpec is `nothing` has no views",
           "use ct.ArraySpec{N}(0, false)");
    const auto part = [&](size_t which) { return convert(index.items[which], number_type("Int32")); };
    Object &size = array.items[1].items[i], &stride = array.items[2].items[i];
    Value* offset = ir(scalar("*", {scalar("-", {part(0), integer_object(1, "Int32")}), stride}));
    array.items[0].value =
        builder_.value(Opcode::AddPtr, {pointer_to_offset(array), offset}, array.items[0].value->type);
    if (index.items[1].is_constant() && index.items[1].integer == 1) {
      size = scalar("max",
                    {scalar("+", {scalar("-", {part(2), part(0)}), part(1)}), integer_object(0, "Int32")});
      continue;
    }
    size = scalar("max", {scalar("fld", {scalar("+", {scalar("-", {part(2), part(0)}), part(1)}), part(1)}),
                          integer_object(0, "Int32")});
    stride = scalar("*", {stride, part(1)});
  }
  return tiles > 0 ? Object{.kind = Kind::Gathered, .items = in.positional} : array;
}

Object Lowering::eachtile(Arguments& in) {
  const Object shape = need(argument(in, 1), Kind::Tuple, "the shape");
  const Object array = need_array(argument(in, 0), static_cast<int>(shape.items.size()));
  Shape steps = extents({shape}), order(array.rank());
  if (const std::optional<Object> given = in.take("step")) {
    steps.clear();
    for (const Object& step : need(*given, Kind::Tuple, "step").items)
      steps.push_back(constant(step, "a step"));
  }
  steps.resize(order.size(), 1);
  std::iota(order.begin(), order.end(), 1);
  return {.kind = Kind::Tiled,
          .items = {array, shape, shape_object(steps), in.take("order").value_or(shape_object(order)),
                    in.take("padding_mode").value_or(name_object("ct.PaddingMode.Undetermined"))}};
}

Object Lowering::num_tiles(Arguments& in) {
  const Shape shape = extents({need(argument(in, 2), Kind::Tuple, "the shape")});
  const Object array = need_array(in.positional[0], static_cast<int>(shape.size()));
  if (array.rank() != static_cast<int>(shape.size()))
    fail("rank", cat(describe(array), " has no tiles of shape ", shape_text(shape)),
         "give one extent for each axis");
  note_tensor_view(array);
  const int along = axis(in.positional[1], array.rank());
  return scalar("cld", {array.items[1].items[along], integer_object(shape[along], "Int32")});
}

}  // namespace tilewright::julia
