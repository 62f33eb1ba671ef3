// library.cpp: the names that Base and cuTile.jl give a kernel, and the checks of their arguments.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "julia/lowering.h"

namespace tilewright::julia {
namespace {

using L = Lowering;
using Handler = Object (Lowering::*)(Arguments&);

// clang-format off
constexpr std::pair<Handler, std::string_view> kFunctions[] = {
  {&L::grid, " ct.bid ct.num_blocks "}, {&L::arange, " ct.arange "}, {&L::filled, " fill zeros ones "},
  {&L::make_tile, " ct.Tile "}, {&L::reshape, " reshape vec "}, {&L::broadcast_to, " ct.broadcast_to "},
  {&L::permute, " permutedims transpose "}, {&L::dropdims, " dropdims "}, {&L::extract, " ct.extract "},
  {&L::insert, " ct.insert "}, {&L::concatenate, " cat vcat hcat "}, {&L::repeat, " repeat "},
  {&L::reinterpret, " reinterpret "},
  {&L::reduction, " sum prod maximum minimum any all count reduce mapreduce cumsum cumprod accumulate "},
  {&L::find_extreme, " argmax argmin "}, {&L::muladd, " muladd "}, {&L::muladd_scaled, " ct.muladd_scaled "},
  {&L::load, " ct.load "}, {&L::store, " ct.store "}, {&L::gather, " ct.gather "}, {&L::scatter, " ct.scatter "},
  {&L::atomic, " ct.atomic_cas ct.atomic_xchg ct.atomic_add ct.atomic_max ct.atomic_min ct.atomic_and ct.atomic_or"
               " ct.atomic_xor "},
  {&L::atomic_store, " ct.atomic_store_add ct.atomic_store_max ct.atomic_store_min ct.atomic_store_and"
                     " ct.atomic_store_or ct.atomic_store_xor "},
  {&L::view, " view "}, {&L::eachtile, " eachtile ct.eachtile "}, {&L::num_tiles, " ct.num_tiles "},
  {&L::inquire, " size length ndims eltype typeof sizeof "}, {&L::convert_call, " convert oftype promote promote_type float signed unsigned "},
  {&L::limit, " zero one typemin typemax floatmax eps "}, {&L::map, " map "}, {&L::ntuple, " ntuple "},
  {&L::on_tuple, " tail first last reverse tuple Val "}, {&L::range, " : "}, {&L::identical, " === !== ≡ ≢ <: isa isnothing "},
  {&L::divmod, " ct.divmod divrem fldmod "},
  {&L::no_effect, " print println identity ct.assume_divisible_by ct.grid_dependency_control_wait"
                  " ct.grid_dependency_control_launch_dependents "},
};

constexpr std::string_view kPlainNames =
    " ct Base ct.PaddingMode ct.Rounding ct.MemoryOrder ct.MemScope ct.TileArray ct.ArraySpec RoundNearest"
    " RoundToZero RoundDown RoundUp RoundNearestTiesAway Integer Signed Unsigned AbstractFloat Real Number ";

/// Names that cuTile.jl or Base has, and that the front end does not model.
constexpr std::string_view kUnchecked =
    " rand randn randexp error throw round clamp sign copysign setindex ct.rand ct.randn ct.randexp ct.DeviceRNG"
    " ct.Intrinsics ct.mul_hi ct.similar_type ct.indextype ct.AbstractTileArray ct.Constant ";

/// What to write for names that cuTile Python has.
constexpr std::pair<std::string_view, std::string_view> kPythonNames[] = {
  {" ct.mma ", "muladd(a, b, acc)"}, {" ct.matmul ", "a * b"}, {" ct.mma_scaled ", "ct.muladd_scaled"},
  {" ct.where ", "ifelse.(mask, a, b)"}, {" ct.astype .astype ", "convert(ct.Tile{T}, tile)"},
  {" ct.full ", "fill(value, shape)"}, 
  {" ct.cdiv cdiv ", "cld(a, b)"}, {" ct.floordiv // ", "fld(a, b)"}, {" ct.truediv ", "a ./ b"}, {" ct.pow ", "a .^ b"},
  {" ct.add ct.sub ct.mul ct.negative ct.equal ct.not_equal ct.less ct.less_equal ct.greater ct.greater_equal"
   " ct.bitwise_and ct.bitwise_or ct.bitwise_not ct.bitwise_lshift ct.bitwise_rshift ", "the dotted operator"},
  {" ct.bitwise_xor ", "xor.(a, b)"}, {" .reshape .transpose ", "Base's function of that name"},
  {" ct.permute .permute ", "permutedims(tile, order)"}, {" ct.expand_dims ", "reshape"}, {" ct.bitcast ", "reinterpret(T, tile)"},
  {" ct.float16 ct.float32 ct.float64 ct.int8 ct.int16 ct.int32 ct.int64 ct.uint8 ct.uint16 ct.uint32 ct.uint64 ct.bool_"
   " np torch ", "Julia's type, such as Float32 or Int32"},
  {" ct.bfloat16 ", "ct.BFloat16"}, {" ct.tfloat32 ", "ct.TFloat32"}, {" ct.RoundingMode ", "ct.Rounding"},
  {" ct.MemoryScope ", "ct.MemScope"}, {" ct.printf ", "println"}, {" ct.assert_ ", "ct.@assert"},
  {" .shape ", "size(x, axis)"}, {" .dtype ", "eltype(x)"}, {" .ndim ", "ndims(x)"}, {" .item ", "tile[1]"},
  {" .slice ", "view(array, first:last, :)"}, {" True False ", "true or false"}, {" None ", "nothing"},
  {" range ", "first:last, which includes `last`"}, {" len ", "length"}, {" math ", "Base's constant or function, such as Inf32"},
  {" rsqrt ", "ct.rsqrt"}, {" stride ", "array.strides[axis]"},
};
// clang-format on

bool lists(std::string_view names, const std::string& name) {
  return names.find(" " + name + " ") != std::string_view::npos;
}

Handler handler_of(const std::string& name) {
  static const std::map<std::string, Handler> kHandlers = [] {
    std::map<std::string, Handler> handlers;
    for (const auto& [handler, names] : kFunctions) {
      std::istringstream words{std::string(names)};
      for (std::string word; words >> word;) handlers[word] = handler;
    }
    return handlers;
  }();
  const auto found = kHandlers.find(name);
  return found == kHandlers.end() ? nullptr : found->second;
}

}  // namespace

std::optional<Object> Lowering::library_name(const std::string& name) {
  if (name == "ct.BFloat16" || name == "ct.TFloat32") return type_object(number_type(name.substr(3)));
  if (const NumberType* type = number_type(name); type != nullptr && name != "TFloat32")
    return type_object(type);
  if (is_scalar_function(name) || handler_of(name) != nullptr || lists(kPlainNames, name))
    return name_object(name);
  if (name == "true" || name == "false") return bool_object(name == "true");
  if (name == "nothing") return Object{};
  if (name == "pi" || name == "π") return real_object(std::numbers::pi);
  if (!lists(" Inf Inf16 Inf32 Inf64 NaN NaN16 NaN32 NaN64 ", name)) return std::nullopt;
  return convert(real_object(name[0] == 'I' ? INFINITY : NAN),
                 number_type("Float" + (name.size() > 3 ? name.substr(3) : "64")));
}

void Lowering::unknown_name(const std::string& name) {
  for (const auto& [names, instead] : kPythonNames)
    if (lists(names, name))
      fail("python-name", cat("cuTile.jl has no `", name, "` with Python's meaning"), cat("use ", instead));
  if (lists(kUnchecked, name))
    fail("unsupported", cat("`", name, "` is outside the subset of Julia that can be checked"),
         "rewrite it with tile operations");
  if (program_.is_host_name(name, *kernel_))
    fail("unsupported", cat("`", name, "` comes from host code, which is not checked"),
         "pass it to the kernel, or define it as a `const`");
  fail("undefined",
       cat("`", name, "` is not defined in this file, nor among the names that a kernel can use"),
       "define it, or correct its spelling");
}

Object Lowering::call_library(const Object& callee, Arguments in) {
  in.name = callee.text;
  Object result;
  if (callee.is(Kind::Type)) {
    const Object number = argument(in, 0);
    if (number.is(Kind::Tile))
      fail("broadcast", cat(callee.type->name, " converts one number, not a tile"),
           cat("write ", callee.type->name, ".(tile)"));
    const std::string mode = in.positional.size() > 1 ? in.positional[1].text : "";
    if (mode == "RoundDown" || mode == "RoundUp" || mode == "RoundNearestTiesAway")
      result_.unsupported = cat(builder_.location.prefix(), "the executor cannot convert with ", mode);
    result = convert(need(number, Kind::Number, "what is converted"), callee.type, mode == "RoundToZero");
  } else if (callee.is_name("ct.TileArray") && in.positional.size() == 3 &&
             in.positional[0].is(Kind::Pointer) && in.positional[1].is(Kind::Tuple) &&
             same_type(in.positional[1], in.positional[2])) {
    result = {.kind = Kind::Array,
              .type = in.positional[0].type,
              .items = in.positional,
              .text = callee.items.size() < 4             ? ""
                      : callee.items[3].is(Kind::Nothing) ? "no spec"
                                                          : callee.items[3].text,
              .parameter = in.positional[0].parameter};
  } else if (callee.is_name("ct.ArraySpec")) {
    result = name_object(constant(argument(in, 1), "whether an array is dense") != 0 ? "" : "strided");
  } else if (const Handler handler = callee.is(Kind::Name) ? handler_of(callee.text) : nullptr) {
    result = (this->*handler)(in);
  } else if (callee.is(Kind::Name) && is_scalar_function(callee.text)) {
    const bool has_tile =
        std::any_of(in.positional.begin(), in.positional.end(), [](auto& o) { return o.is(Kind::Tile); });
    result = has_tile ? on_tiles(callee.text, in.positional) : scalar(callee.text, in.positional);
  } else {
    if (is_untyped(callee) && in.positional.size() == 1) need(callee, Kind::Type, "what is called");
    fail("argument", cat(describe(callee), " cannot be called"),
         "if a variable hides a function, rename the variable");
  }
  for (const auto& [keyword, value] : in.keywords) {
    const bool from_python = lists(" axis keepdims dtype acc reverse rounding_mode flush_to_zero ", keyword);
    fail(from_python ? "python-name" : "argument", cat("`", in.name, "` has no keyword `", keyword, "`"),
         lists(" rounding_mode flush_to_zero ", keyword) ? "use ct.@fpmode"
         : keyword == "axis"                             ? "use dims, which counts from 1"
                                                         : "remove it");
  }
  return result;
}

Object Lowering::argument(Arguments& in, size_t position, const std::string& keyword) {
  if (position < in.positional.size()) return in.positional[position];
  if (std::optional<Object> value = in.take(keyword)) return *value;
  if (in.keywords.contains("axis"))
    fail("python-name", cat("`", in.name, "` has no keyword `axis`"),
         "use dims, or a plain argument; both count from 1");
  fail("argument",
       cat("`", in.name, "` needs ",
           keyword.empty() ? cat("at least ", position + 1, " arguments") : "`" + keyword + "`"),
       "add it");
}

Object Lowering::need(const Object& object, Kind kind, const std::string& what) {
  static const std::map<Kind, std::string> kNames = {{Kind::Number, "a number"},
                                                     {Kind::Tile, "a tile"},
                                                     {Kind::Array, "an array"},
                                                     {Kind::Tuple, "a tuple"},
                                                     {Kind::Type, "a type"}};
  if (object.is(kind)) return object;
  if (is_untyped(object) && kind == Kind::Type)
    throw BetterGuess{object.parameter, {.kind = ArgumentType::Kind::Constant, .form = "Type"}};
  if (is_untyped(object) && kind == Kind::Tuple)
    fail("unsupported", cat(what, " is a parameter whose length is not known"),
         "annotate it, as in NTuple{2,Int}");
  const bool wraps = object.is(Kind::Number) && (kind == Kind::Tile || kind == Kind::Tuple);
  fail("argument", cat(what, " must be ", kNames.at(kind), ", but is ", describe(object)),
       !wraps               ? "pass " + kNames.at(kind)
       : kind == Kind::Tile ? "wrap it in ct.Tile(...)"
                            : "write (n,)");
}

int64_t Lowering::constant(const Object& object, const std::string& what) {
  if (need(object, Kind::Number, what).type->is_float())
    fail("types", cat(what, " must be an integer, but is ", describe(object)),
         "divide with ÷, fld or cld, not with /");
  if (!object.is_constant())
    fail("constant", what + " must be known when the kernel is compiled",
         "pass it as ct.Constant(...) at the launch");
  return object.integer;
}

bool Lowering::flag(Arguments& in, const std::string& keyword, bool otherwise) {
  const std::optional<Object> value = in.take(keyword);
  if (!value) return otherwise;
  if (value->is_constant() && value->type->is_bool()) return value->integer != 0;
  need_type(*value, "Bool");
  fail("constant", cat("`", keyword, "` must be a constant Bool, but is ", describe(*value)),
       "pass true or false");
}

int Lowering::axis(const Object& object, int rank) {
  const int64_t number = constant(object, "an axis");
  if (number == 0) fail("zero-based", "axes count from 1", "add 1 to the axis");
  if (number < 0 || number > rank)
    fail("axis", cat("there is no axis ", number, " among ", rank), cat("use an axis from 1 to ", rank));
  return static_cast<int>(number) - 1;
}

Shape Lowering::extents(const Objects& arguments, size_t first) {
  const bool is_tuple = arguments.size() == first + 1 && arguments[first].is(Kind::Tuple);
  const Objects items = is_tuple
                            ? arguments[first].items
                            : Objects(arguments.begin() + static_cast<ptrdiff_t>(first), arguments.end());
  Shape shape;
  for (const Object& item : items) {
    int64_t extent = constant(item, "a tile's extent");
    if (item.type->name != "Int64")
      fail("types", cat("a tile's extent must be an Int, but is ", describe(item)),
           "write Int(n), or leave the constant unconverted");
    constants_are_related_ |= item.is_guess && item.is_derived;
    if (item.is_guess)
      extent = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(extent, 1))));
    if (extent < 1 || !std::has_single_bit(static_cast<uint64_t>(extent)))
      fail("shape", cat("a tile's extent must be a power of two, but is ", extent),
           extent == -1 ? "write every extent out" : "round it up, and mask what is too much");
    shape.push_back(extent);
  }
  check_size(shape);
  return shape;
}

// Guessed tiles may be larger than any real one, but their bits must still be counted in an int64.
void Lowering::check_size(const Shape& shape) const {
  double elements = 1;
  for (const int64_t extent : shape) elements *= static_cast<double>(extent);
  if (elements > (doubts_.empty() ? kElementLimit.most : 0x1p56))
    fail("shape", cat("a tile of shape ", shape_text(shape), " is too large"), "use smaller tiles");
}

std::vector<int> Lowering::permutation(const Object& order, int rank) {
  std::vector<int> axes;
  for (const Object& item : need(order, Kind::Tuple, "an order of axes").items)
    axes.push_back(axis(item, rank));
  if (static_cast<int>(std::set<int>(axes.begin(), axes.end()).size()) != rank ||
      static_cast<int>(axes.size()) != rank)
    fail("axis", cat("this is not an order of ", rank, " axes"), "name each axis once");
  return axes;
}

Object Lowering::inquire(Arguments& in) {
  Object object = argument(in, 0);
  if (object.is(Kind::Number) && in.name != "typeof" && in.name != "eltype") object = need_array(object);
  if (in.name == "length" && object.is(Kind::Tuple))
    return integer_object(static_cast<int64_t>(object.items.size()));
  if (object.is(Kind::Tiled) && in.name == "size") {
    Objects counts;
    for (const Object& step : object.items[2].items) {
      const int along = permutation(object.items[3], object.items[0].rank())[counts.size()];
      counts.push_back(
          scalar("cld", {object.items[0].items[1].items[along], integer_object(step.integer, "Int32")}));
    }
    return in.positional.size() == 1 ? tuple_object(counts)
                                     : counts[axis(in.positional[1], static_cast<int>(counts.size()))];
  }
  if (object.type == nullptr || (in.name == "typeof" && !object.is(Kind::Number)))
    fail("unsupported", cat("`", in.name, "` of ", describe(object), " cannot be checked"),
         "ask for eltype or size instead");
  if (in.name == "eltype" || in.name == "typeof")
    return {.kind = Kind::Type, .type = object.type, .parameter = object.parameter};
  if (in.name == "sizeof") return integer_object((object.type->bits + 7) / 8);
  if (in.name == "ndims") return integer_object(object.rank());
  Object sizes = object.is(Kind::Array) ? object.items[1] : shape_object(object.shape);
  for (Object& size : sizes.items) size.is_guess = size.is_constant() && !doubts_.empty();
  if (in.name == "length") return sizes.items.empty() ? integer_object(1) : call("prod", {sizes});
  if (in.positional.size() == 1) return sizes;
  const int64_t along = constant(in.positional[1], "an axis");
  if (object.is(Kind::Array) && along > object.rank() && along < 16)
    need_array(object, static_cast<int>(along));
  return sizes.items[axis(in.positional[1], object.rank())];
}

Object Lowering::convert_call(Arguments& in) {
  const Object first = argument(in, 0);
  if (in.name == "float")
    return need(first, Kind::Number, "float's argument").type->is_float()
               ? first
               : convert(first, number_type("Float64"));
  if (in.name == "signed" || in.name == "unsigned") {
    if (first.type == nullptr || !first.type->is_integer())
      fail("types", cat("`", in.name, "` needs an integer or its type, but has ", describe(first)),
           "convert it first");
    const Object type = type_object(number_type(cat(in.name == "signed" ? "Int" : "UInt", first.type->bits)));
    return first.is(Kind::Type) ? type : call("reinterpret", {type, first});
  }
  const Object second = argument(in, 1);
  if (in.name == "promote") {
    const NumberType* type = number_type("Bool");
    for (const Object& number : in.positional)
      type = promote_type(type, need(number, Kind::Number, "each argument").type);
    for (Object& number : in.positional) number = convert(number, type);
    return tuple_object(in.positional);
  }
  if (in.name == "promote_type")
    return type_object(promote_type(need(first, Kind::Type, "each argument").type,
                                    need(second, Kind::Type, "each argument").type));
  if (first.is_name("ct.Tile") && first.items.size() == 1)
    return broadcast(need(first.items[0], Kind::Type, "a tile's element"), {as_tile(second)});
  if (second.is(Kind::Tile))
    fail("argument", "a tile converts to a type of tile", "write convert(ct.Tile{T}, tile)");
  return convert(need(second, Kind::Number, "what is converted"),
                 need(first, in.name == "oftype" ? Kind::Number : Kind::Type, "the first argument").type);
}

Object Lowering::limit(Arguments& in) {
  const Object like = argument(in, 0);
  const NumberType* type = like.is(Kind::Number) ? like.type : need(like, Kind::Type, "the argument").type;
  if (in.name == "zero" || in.name == "one") return convert(integer_object(in.name == "one" ? 1 : 0), type);
  if (!type->is_float()) {
    const uint64_t highest = UINT64_MAX >> (64 - type->bits + (type->is_signed() ? 1 : 0));
    return integer_object(static_cast<int64_t>(in.name == "typemin" ? ~highest : highest), type->name);
  }
  if (type->bits < 16)
    fail("unsupported", cat("`", in.name, "` of ", type->name, " cannot be checked"), "write the number out");
  const int fraction = type->name == "BFloat16" ? 7 : type->bits == 16 ? 10 : type->bits == 32 ? 23 : 52;
  const double step = std::ldexp(1, -fraction),
               largest = std::ldexp(2 - step, (1 << (type->bits - fraction - 2)) - 1);
  return convert(real_object(in.name == "eps"        ? step
                             : in.name == "floatmax" ? largest
                             : in.name == "typemax"  ? INFINITY
                                                     : -INFINITY),
                 type);
}

Object Lowering::map(Arguments& in) {
  const Object first = argument(in, 1);
  const Objects operands(in.positional.begin() + 1, in.positional.end());
  for (const Object& operand : operands)
    if (operand.kind != first.kind || operand.shape != first.shape)
      fail("shape", "map takes tiles of one shape", "broadcast with a dot instead");
  return broadcast(in.positional[0], operands);
}

Object Lowering::ntuple(Arguments& in) {
  const Object count = argument(in, 1);
  const int64_t length =
      constant(count.is_name("Val") && !count.items.empty() ? count.items[0] : count, "a tuple's length");
  if (length > 1024) fail("unsupported", "this tuple is too long", "use a loop");
  Objects items;
  for (int64_t i = 1; i <= length; ++i) items.push_back(call(in.positional[0], {"", {integer_object(i)}}));
  return tuple_object(items);
}

Object Lowering::on_tuple(Arguments& in) {
  if (in.name == "tuple") return tuple_object(in.positional);
  if (in.name == "Val") return {.kind = Kind::Name, .items = {argument(in, 0)}, .text = "Val"};
  const Objects items = need(argument(in, 0), Kind::Tuple, "the argument").items;
  if (items.empty()) fail("argument", "this tuple is empty", "test its length first");
  if (in.name == "first" || in.name == "last") return in.name == "first" ? items.front() : items.back();
  return tuple_object(in.name == "tail" ? Objects(items.begin() + 1, items.end())
                                        : Objects(items.rbegin(), items.rend()));
}

Object Lowering::range(Arguments& in) {
  Objects parts = {argument(in, 0), argument(in, 1)};
  const NumberType* type = number_type("Bool");
  for (const Object& part : in.positional) {
    if (need(part, Kind::Number, "a range's bound").type->is_float()) need_type(part, "Int32");
    type = promote_type(type, part.type);
  }
  parts.insert(parts.end() - (in.positional.size() == 3 ? 0 : 1),
               in.positional.size() == 3 ? in.positional[2] : integer_object(1));
  for (Object& part : parts) part = convert(part, type);
  return {.kind = Kind::Range, .items = parts};
}

Object Lowering::identical(Arguments& in) {
  const Object a = argument(in, 0), b = in.name == "isnothing" ? Object{} : argument(in, 1);
  if (in.name == "<:" || in.name == "isa") {
    Variables unused;
    const Node no_function{.children = {{}, {}, {}}};
    const std::string name =
        b.is(Kind::Type) ? std::string(b.type->name) : b.text.substr(b.text.find('.') + 1);
    return bool_object(matches(a, {Syntax::Name, name}, no_function, unused));
  }
  const bool wanted = in.name != "!==" && in.name != "≢";
  if (a.is(Kind::Number) && same_type(a, b)) return scalar(wanted ? "==" : "!=", {a, b});
  return bool_object(same_type(a, b) == wanted);
}

Object Lowering::no_effect(Arguments& in) {
  return in.name == "identity" || in.name == "ct.assume_divisible_by" ? argument(in, 0) : Object{};
}

Object Lowering::divmod(Arguments& in) {
  const Objects operands = {argument(in, 0), argument(in, 1)};
  const bool truncates = in.name == "divrem";
  return tuple_object({broadcast(name_object(truncates ? "div" : "fld"), operands),
                       broadcast(name_object(truncates ? "rem" : "mod"), operands)});
}

}  // namespace tilewright::julia
