// operations.cpp: the table of the functions that can be translated.
#include <algorithm>
#include <sstream>

#include "translate/translator.h"

namespace tilewright::translate {
namespace {

struct Operation {
  std::string_view name;
  std::string_view parameters;
  Term (Translator::*handler)(Call&);
  std::string_view julia;
  /// For the skill's tables and the tests. A and B are float matrices, C an int32 matrix and V a vector.
  /// x and y are (M, N) float tiles, w is (N, M), i and j are (M, N) int32, r is (M,) int32, and p a block
  /// id.
  std::string_view example;
};

using T = Translator;
constexpr std::string_view kRounded = "x y rounding_mode flush_to_zero";
constexpr std::string_view kExtreme = "x y flush_to_zero propagate_nan";
constexpr std::string_view kReduces = "x axis keepdims rounding_mode flush_to_zero propagate_nan";
constexpr std::string_view kScans = "x axis reverse rounding_mode flush_to_zero";
constexpr std::string_view kMath = "x rounding_mode flush_to_zero";
constexpr std::string_view kUpdates = "array indices update check_bounds memory_order memory_scope";

// clang-format off
constexpr Operation kOperations[] = {
  {"ct.bid", "axis", &T::grid, "ct.bid", "ct.bid(0)"},
  {"ct.num_blocks", "axis", &T::grid, "ct.num_blocks", "ct.num_blocks(0)"},
  {"ct.num_tiles", "array axis shape order", &T::num_tiles, "ct.num_tiles", "ct.num_tiles(A, 1, (M, N))"},
  {"ct.load", "array index shape order padding_mode check_bounds latency allow_tma memory_order memory_scope",
   &T::load, "ct.load", "ct.load(A, (p, 0), (M, N), order=(1, 0), padding_mode=ct.PaddingMode.ZERO)"},
  {"ct.store", "array index tile order check_bounds latency allow_tma memory_order memory_scope",
   &T::store, "ct.store", "ct.store(B, (p, 0), x)"},
  {"ct.gather", "array indices mask padding_value check_bounds latency", &T::gather, "ct.gather",
   "ct.gather(A, (i, j), padding_value=1.0)"},
  {"ct.scatter", "array indices value mask check_bounds latency", &T::scatter, "ct.scatter", "ct.scatter(V, r, 2.0)"},
  {"ct.load_advanced_indexing", "array indices padding_mode latency allow_tma", &T::indexed_view, "ct.load",
   "ct.load_advanced_indexing(A, (r, ct.Slice(p, N)), padding_mode=ct.PaddingMode.ZERO)"},
  {"ct.store_advanced_indexing", "array indices tile latency allow_tma", &T::indexed_view, "ct.store",
   "ct.store_advanced_indexing(B, (r, ct.Slice(0, N)), x)"},
  {"ct.Slice", "start length", &T::slice_object, "", ""},
  {".slice", "x axis start stop", &T::slice, "view", "ct.num_tiles(A.slice(0, p, p + 3), 0, (1, N))"},
  {"ct.atomic_cas", "array indices expected desired check_bounds memory_order memory_scope", &T::atomic,
   "ct.atomic_cas", "ct.atomic_cas(C, (p, 0), 0, 5, memory_order=ct.MemoryOrder.ACQUIRE)"},
  {"ct.atomic_xchg", kUpdates, &T::atomic, "ct.atomic_xchg", "ct.atomic_xchg(C, (p, 0), 5)"},
  {"ct.atomic_add", kUpdates, &T::atomic, "ct.atomic_add", "ct.atomic_add(C, (r, p), r)"},
  {"ct.atomic_max", kUpdates, &T::atomic, "ct.atomic_max", "ct.atomic_max(C, (r, p), r)"},
  {"ct.atomic_min", kUpdates, &T::atomic, "ct.atomic_min", "ct.atomic_min(C, (r, p), r)"},
  {"ct.atomic_and", kUpdates, &T::atomic, "ct.atomic_and", "ct.atomic_and(C, (r, p), r)"},
  {"ct.atomic_or", kUpdates, &T::atomic, "ct.atomic_or", "ct.atomic_or(C, (r, p), r)"},
  {"ct.atomic_xor", kUpdates, &T::atomic, "ct.atomic_xor", "ct.atomic_xor(C, (r, p), r)"},

  {"ct.arange", "size dtype start step", &T::arange, "ct.arange", "ct.arange(N, dtype=ct.int32)"},
  {"ct.full", "shape fill_value dtype", &T::full, "fill", "ct.full((M, N), 2.5, ct.float32)"},
  {"ct.zeros", "shape dtype", &T::full, "zeros", "ct.zeros((M, N), A.dtype)"},
  {"ct.ones", "shape dtype", &T::full, "ones", "ct.ones((M, N), ct.int32)"},
  {"ct.astype", "x dtype rounding_mode", &T::astype, "convert", "ct.astype(x, ct.float16)"},
  {"ct.bitcast", "x dtype", &T::bitcast, "reinterpret", "ct.bitcast(x, ct.int32)"},
  {"ct.pack_to_bytes", "x", &T::bitcast, "reinterpret", "ct.pack_to_bytes(r)"},
  {"ct.unpack_from_bytes", "x dtype", &T::bitcast, "reinterpret", "ct.unpack_from_bytes(ct.pack_to_bytes(r), ct.int16)"},
  {"ct.reshape", "x shape", &T::reshape, "reshape", "ct.reshape(x, (N, -1))"},
  {"ct.broadcast_to", "x shape", &T::reshape, "ct.broadcast_to", "ct.broadcast_to(r, (N, M))"},
  {"ct.expand_dims", "x axis", &T::expand_dims, "reshape", "ct.expand_dims(r, 1)"},
  {"ct.permute", "x axes", &T::permute, "permutedims", "ct.permute(x.reshape((2, M // 2, N)), (2, 0, 1))"},
  {"ct.transpose", "x axis0 axis1", &T::transpose, "transpose", "ct.transpose(x)"},
  {"ct.cat", "tiles axis", &T::concatenate, "cat", "ct.cat((x, y), 0)"},
  {"ct.extract", "x index shape", &T::extract, "ct.extract", "ct.extract(x, (0, 1), (M, N // 2))"},
  {"ct.insert", "x index value", &T::extract, "ct.insert", "ct.insert(x, (1, 0), ct.zeros((M // 2, N), x.dtype))"},
  {".item", "x", &T::item, "", "ct.load(V, p, 1).item()"},

  {"ct.sum", kReduces, &T::reduce, "sum", "ct.sum(x, 1)"},
  {"ct.prod", kReduces, &T::reduce, "prod", "ct.prod(x, 0, keepdims=True)"},
  {"ct.max", kReduces, &T::reduce, "maximum", "ct.max(x)"},
  {"ct.min", kReduces, &T::reduce, "minimum", "ct.min(x, -1, keepdims=True)"},
  {"ct.argmax", kReduces, &T::reduce, "argmax", "ct.argmax(x, 1)"},
  {"ct.argmin", kReduces, &T::reduce, "argmin", "ct.argmin(x, 0, keepdims=True)"},
  {"ct.cumsum", kScans, &T::scan, "cumsum", "ct.cumsum(x, 1)"},
  {"ct.cumprod", kScans, &T::scan, "cumprod", "ct.cumprod(x, 0, reverse=True)"},
  {"ct.mma", "x y acc use_fast_acc", &T::mma, "muladd", "ct.mma(x, w, ct.ones((M, M), ct.float32))"},
  {"ct.mma_scaled", "x x_scale y y_scale acc", &T::mma, "ct.muladd_scaled", ""},
  {"ct.matmul", "x y", &T::matmul, "*", "ct.matmul(x, w)"},

  {"ct.add", kRounded, &T::binary_call, "+", "ct.add(x, y, flush_to_zero=True)"},
  {"ct.sub", kRounded, &T::binary_call, "-", "ct.sub(x, 1)"},
  {"ct.mul", kRounded, &T::binary_call, "*", "ct.mul(i, 0.5)"},
  {"ct.truediv", kRounded, &T::binary_call, "/", "ct.truediv(x, y, rounding_mode=ct.RoundingMode.APPROX)"},
  {"ct.floordiv", "x y", &T::binary_call, "fld", "ct.floordiv(i - j, 3)"},
  {"ct.cdiv", "x y", &T::binary_call, "cld", "ct.cdiv(p, N)"},
  {"ct.mod", "x y", &T::binary_call, "mod", "ct.mod(i - j, 3)"},
  {"ct.divmod", "x y", &T::divmod, "", "ct.divmod(i, 3)[1]"},
  {"ct.pow", "x y", &T::binary_call, "^", "ct.pow(x, 2)"},
  {"ct.atan2", "x y", &T::binary_call, "atan", "ct.atan2(x, y)"},
  {"ct.maximum", kExtreme, &T::binary_call, "max", "ct.maximum(x, y)"},
  {"ct.minimum", kExtreme, &T::binary_call, "min", "ct.minimum(x, 0.5)"},
  {"ct.bitwise_and", "x y", &T::binary_call, "&", "ct.bitwise_and(i + 1, j)"},
  {"ct.bitwise_or", "x y", &T::binary_call, "|", "ct.bitwise_or(i, j)"},
  {"ct.bitwise_xor", "x y", &T::binary_call, "xor", "ct.bitwise_xor(i, j)"},
  {"ct.bitwise_lshift", "x y", &T::binary_call, "<<", "ct.bitwise_lshift(p + 1, 2)"},
  {"ct.bitwise_rshift", "x y", &T::binary_call, ">>", "ct.bitwise_rshift(i, 1)"},
  {"ct.bitwise_not", "x", &T::unary_call, "~", "ct.bitwise_not(i)"},
  {"ct.greater", "x y", &T::binary_call, ">", "ct.greater(x, 0)"},
  {"ct.greater_equal", "x y", &T::binary_call, ">=", "ct.greater_equal(i, j)"},
  {"ct.less", "x y", &T::binary_call, "<", "ct.less(i, j)"},
  {"ct.less_equal", "x y", &T::binary_call, "<=", "ct.less_equal(i, x)"},
  {"ct.equal", "x y", &T::binary_call, "==", "ct.equal(i, j)"},
  {"ct.not_equal", "x y", &T::binary_call, "!=", "ct.not_equal(i, p)"},
  {"ct.where", "cond x y", &T::where, "ifelse", "ct.where(i < j, x, 0)"},
  {"ct.negative", "x", &T::unary_call, "-", "ct.negative(x)"},
  {"ct.abs", "x", &T::unary_call, "abs", "ct.abs(x)"},
  {"ct.exp", kMath, &T::math, "exp", "ct.exp(x)"},
  {"ct.exp2", kMath, &T::math, "exp2", "ct.exp2(x - y, flush_to_zero=True)"},
  {"ct.log", "x", &T::math, "log", "ct.log(i + 1)"},
  {"ct.log2", "x", &T::math, "log2", "ct.log2(x * x)"},
  {"ct.sqrt", kMath, &T::math, "sqrt", "ct.sqrt(x * x)"},
  {"ct.rsqrt", kMath, &T::math, "ct.rsqrt", "ct.rsqrt(x * x)"},
  {"ct.sin", "x", &T::math, "sin", "ct.sin(x)"},
  {"ct.cos", "x", &T::math, "cos", "ct.cos(x)"},
  {"ct.tan", "x", &T::math, "tan", "ct.tan(x)"},
  {"ct.sinh", "x", &T::math, "sinh", "ct.sinh(x)"},
  {"ct.cosh", "x", &T::math, "cosh", "ct.cosh(x)"},
  {"ct.tanh", kMath, &T::math, "tanh", "ct.tanh(x)"},
  {"ct.floor", "x", &T::math, "floor", "ct.floor(x)"},
  {"ct.ceil", "x", &T::math, "ceil", "ct.ceil(x)"},
  {"ct.isnan", "x", &T::math, "isnan", "ct.isnan(ct.log(x))"},

  {"ct.assert_", "cond message", &T::assertion, "ct.@assert", "ct.assert_(p >= 0, \"negative\")"},
  {"ct.assume_divisible_by", "x divisor", &T::plain, "ct.assume_divisible_by", "ct.assume_divisible_by(p * 4, 4)"},
  {"ct.grid_dependency_control_wait", "", &T::plain, "ct.grid_dependency_control_wait", ""},
  {"ct.grid_dependency_control_launch_dependents", "", &T::plain, "ct.grid_dependency_control_launch_dependents", ""},

  {"min", "x y", &T::binary_call, "min", "min(p, N)"},
  {"max", "x y", &T::binary_call, "max", "max(x, y)"},
  {"abs", "x", &T::unary_call, "abs", "abs(p - 1)"},
  {"divmod", "x y", &T::divmod, "", ""},
  {"len", "x", &T::length, "length", ""},
  {"int", "x", &T::python_number, "Int", ""},
  {"float", "x", &T::python_number, "Float64", "ct.minimum(x, float(\"inf\"))"},
  {"bool", "x", &T::python_number, "Bool", ""},
};
// clang-format on

const Operation* find_operation(const std::string& name) {
  for (const Operation& operation : kOperations)
    if (operation.name == name) return &operation;
  // Methods of tiles, and the math functions that module constants use, are cuTile's functions. Not
  // numpy's, whose results are typed as float64 where those of `math` are plain constants.
  const size_t dot = name.find('.');
  if (name.starts_with(".") || name.starts_with("math.")) return find_operation("ct" + name.substr(dot));
  return nullptr;
}

/// Functions that cuTile.jl lacks.
const std::map<std::string, std::string_view> kSupport = {
    {"ifelse_promoted", R"(# `ifelse` promotes nothing, and Python's `where` does.
function ifelse_promoted(condition, a, b)
    T = promote_type(eltype(a), eltype(b))
    return ifelse.(condition, convert(ct.Tile{T}, a), convert(ct.Tile{T}, b))
end
)"},
    {"pick",
     R"(# cuTile.jl indexes tuples with constants only, so this chooses each field of an array in turn.
function pick(arrays::Tuple, i)
    a = arrays[1]
    length(arrays) == 1 && return a
    b = pick(Base.tail(arrays), i - 1)
    here = i == 1
    sizes = ntuple(d -> ifelse(here, a.sizes[d], b.sizes[d]), Val(ndims(a)))
    strides = ntuple(d -> ifelse(here, a.strides[d], b.strides[d]), Val(ndims(a)))
    layout = ct.ArraySpec{ndims(a)}(0, false)  # Neither aligned nor dense, for all that is known.
    ptr = here ? ct.Tile(a.ptr) : ct.Tile(b.ptr)
    return ct.TileArray{eltype(a),ndims(a),Int32,layout}(ptr[], sizes, strides)
end
)"},
    {"anchored",
     R"(# cuTile.jl 1.0 emits invalid code for an array with computed sizes that is first used inside a
# branch, and then outside it. This uses the array where it is made.
function anchored(array)
    ct.@assert ct.num_tiles(array, 1, ntuple(_ -> 1, Val(ndims(array)))) >= 0
    return array
end
)"},
    {"cast", R"(# cuTile.jl converts between signed and unsigned integers only by their bits.
function cast(::Type{T}, x) where {T}
    T <: Signed && x isa Unsigned && return reinterpret(T, convert(unsigned(T), x))
    T <: Unsigned && x isa Signed && return reinterpret(T, convert(signed(T), x))
    return convert(T, x)
end
)"}};

std::string flat_access(const std::string& name, int rank) {
  const bool gathers = name == "gather";
  std::string text = cat("# cuTile.jl can ", name,
                         " with at most two indices, so this takes the array's memory as a vector.\n",
                         "function ", name, rank, "(array, indices",
                         gathers ? "; padding_value=nothing, " : ", tile; ", "mask=true, latency=nothing)\n");
  for (int axis = 1; axis <= rank; ++axis) {
    const std::string index = cat("indices[", axis, "]");
    text += cat("    mask = mask .& (", index, " .>= 1) .& (", index, " .<= size(array, ", axis, "))\n");
    text += axis == 1 ? "    offsets = indices[1]\n"
                      : cat("    offsets = offsets .+ (", index, " .- 1) .* array.strides[", axis, "]\n");
  }
  text += "    mask = ct.broadcast_to(mask, size(offsets))\n    flat = reshape(array, (1,))\n";
  if (gathers)
    return text +
           "    return ct.gather(flat, offsets; mask, padding_value, check_bounds=false, latency)\nend\n";
  return text +
         "    tile = ct.broadcast_to(tile, size(offsets))\n"
         "    ct.scatter(flat, offsets, tile; mask, check_bounds=false, latency)\n"
         "    return\nend\n";
}

}  // namespace

std::vector<OperationExample> operation_examples() {
  std::vector<OperationExample> examples;
  for (const Operation& operation : kOperations)
    examples.push_back({std::string(operation.name), std::string(operation.example)});
  return examples;
}

std::optional<Term> Call::take(const std::string& parameter) {
  auto entry = arguments.extract(parameter);
  if (entry.empty() || (entry.mapped().is(Kind::Nothing))) return std::nullopt;
  return std::move(entry.mapped());
}

Term Translator::need(Call& call, const std::string& parameter) {
  std::optional<Term> argument = call.take(parameter);
  if (!argument) refuse(cat(call.name, " needs the argument `", parameter, "`"));
  return std::move(*argument);
}

bool Translator::flag(Call& call, const std::string& parameter) {
  const std::optional<Term> argument = call.take(parameter);
  return argument && known_integer(*argument, "`" + parameter + "`") != 0;
}

std::vector<std::string> Translator::keywords(Call& call, std::initializer_list<const char*> parameters) {
  std::vector<std::string> options;
  for (const std::string parameter : parameters) {
    std::optional<Term> argument = call.take(parameter);
    if (!argument) continue;
    if (parameter == "check_bounds" || parameter == "allow_tma") argument = truth(*argument);
    options.push_back(parameter + "=" + argument->within(Precedence::Or));
  }
  return options;
}

std::string Translator::support(const std::string& name, int rank) {
  std::string full = rank == 0 ? name : cat(name, rank);
  pass_.output.support[full] = rank > 0 ? flat_access(name, rank) : std::string(kSupport.at(name));
  return full;
}

Term Translator::call_operation(const std::string& name, const Node& node, std::optional<Term> receiver) {
  // The rank itself may be unknown until the launch.
  if (name == "len" && node.children.size() == 2 && node[1].kind == Syntax::Attribute &&
      node[1].text == "shape")
    return attribute({Syntax::Attribute, "ndim", node.line, "", node[1].children});
  const Operation* operation = find_operation(name);
  if (operation == nullptr) refuse(cat("`", name, "` has no translation to cuTile.jl"));

  Call call{std::string(operation->name), std::string(operation->julia)};
  std::istringstream parameters{std::string(operation->parameters)};
  const auto bind_next = [&](Term value) {
    std::string parameter;
    if (!(parameters >> parameter)) refuse(cat("too many arguments to ", name));
    call.arguments[parameter] = std::move(value);
  };
  if (receiver) bind_next(*receiver);
  for (size_t i = 1; i < node.children.size(); ++i) {
    if (node[i].kind == Syntax::Keyword)
      call.arguments[node[i].text] = expression(node[i][0]);
    else
      bind_next(expression(node[i]));
  }
  line_ = node.line;
  Term result = (this->*operation->handler)(call);
  for (const auto& [parameter, value] : call.arguments)
    if (!value.is(Kind::Nothing))
      refuse(cat("the argument `", parameter, "` of ", name, " has no translation"));
  return result;
}

}  // namespace tilewright::translate
