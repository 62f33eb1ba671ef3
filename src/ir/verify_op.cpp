#include "ir/verify_op.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/verify_attributes.h"

namespace tilewright {
namespace {

using Kind = Type::Kind;
using Types = std::vector<Type>;

/// Thrown at the first broken rule, so that each rule can rely on those before it.
struct BrokenRule {
  std::string message;
};

void require(bool holds, const char* message) {
  if (!holds) throw BrokenRule{message};
}

template <class Range>
Types types_of(const Range& values, size_t first = 0) {
  Types types;
  for (size_t i = first; i < values.size(); ++i) types.push_back(values[i]->type);
  return types;
}

void require_types(const Types& found, const Types& wanted, const char* what) {
  if (found == wanted) return;
  const auto text = [](const Types& types) {
    std::string list;
    for (const Type& type : types) list += (list.empty() ? "" : ", ") + type.str();
    return "(" + list + ")";
  };
  throw BrokenRule{cat(what, " must be ", text(wanted), ", not ", text(found))};
}

void require_type(const Type& found, const Type& wanted, const char* what) {
  if (found != wanted) throw BrokenRule{cat(what, " must be ", wanted.str(), ", not ", found.str())};
}

bool is_pointer(const Type& type) { return type.kind == Kind::Tile && type.pointer; }
bool is_number(const Type& type) { return type.kind == Kind::Tile && !type.pointer; }
int width_of(const Type& type) { return type.pointer ? 64 : bits_of(type.scalar); }

class Rules {
 public:
  explicit Rules(const Op& op) : op_(op) {}
  void check() const;

 private:
  const Type& in(size_t index) const {
    require(index < op_.operands.size(), "has too few operands");
    return op_.operands[index]->type;
  }
  const Type& out() const { return op_.result()->type; }
  void gives(const Type& type) const { require_type(out(), type, "the result"); }
  void gives(const Types& types) const { require_types(types_of(op_.results), types, "the results"); }
  void takes(size_t index, Kind kind, const char* message) const { require(in(index).kind == kind, message); }

  // ---- Attributes ----

  template <class T>
  const T& attribute(std::string_view key, const char* kind) const {
    const auto found = op_.attributes.find(key);
    const T* value = found == op_.attributes.end() ? nullptr : std::get_if<T>(&found->second);
    if (value == nullptr) throw BrokenRule{cat("needs the attribute '", key, "', ", kind)};
    return *value;
  }
  int64_t integer(std::string_view key) const { return attribute<int64_t>(key, "an integer"); }
  const std::string& text(std::string_view key) const { return attribute<std::string>(key, "a string"); }
  const std::vector<int64_t>& integers(std::string_view key) const {
    return attribute<std::vector<int64_t>>(key, "a list of integers");
  }
  void optional_integer(std::string_view key) const {
    if (op_.attributes.contains(key)) integer(key);
  }

  /// `choices` are separated by spaces.
  void one_of(std::string_view key, const std::string& choices) const {
    const std::string& choice = text(key);
    if (choice.find(' ') != std::string::npos ||
        (" " + choices + " ").find(" " + choice + " ") == std::string::npos)
      throw BrokenRule{cat("'", key, "' must be one of: ", choices)};
  }
  void optionally_one_of(std::string_view key, const std::string& choices) const {
    if (op_.attributes.contains(key)) one_of(key, choices);
  }

  int64_t axis(int rank) const {
    const int64_t axis = integer("axis");
    require(axis >= 0 && axis < rank, "the axis is out of range");
    return axis;
  }

  // ---- Leaves and shapes ----

  void constant() const {
    require(out().is_scalar() && !out().pointer, "the result must be a scalar number");
    if (out().is_float())
      attribute<double>("value", "a float");
    else
      require(integer("value") == wrap_to(out().scalar, integer("value")), "the value does not fit its type");
  }

  void iota() const {
    require(out().rank() == 1, "the result must have one axis");
    gives(Type::of(Scalar::I32, out().shape));
    integer("start");
  }

  void reshapes() const {
    takes(0, Kind::Tile, "the operand must be a tile");
    gives(in(0).with_shape(out().shape));
  }

  void broadcast() const {
    reshapes();
    require(in(0).rank() == out().rank(), "must keep the rank");
    for (int i = 0; i < out().rank(); ++i)
      require(in(0).shape[i] == 1 || in(0).shape[i] == out().shape[i], "can repeat only axes of extent 1");
  }

  void transpose() const {
    require(in(0).is_tensor() || in(0).kind == Kind::Shared, "the operand must be a tensor or shared");
    const auto& order = integers("order");
    Type result = in(0).with_shape({});
    bool permutes = order.size() == in(0).shape.size();
    for (int i = 0; i < in(0).rank(); ++i) permutes &= std::count(order.begin(), order.end(), i) == 1;
    require(permutes, "the order must name each axis once");
    for (const int64_t source : order) result.shape.push_back(in(0).shape[source]);
    if (result.kind == Kind::Shared) result.inner_axis = out().inner_axis;
    gives(result);
  }

  static Type pair_of(Type half) {
    require(half.kind == Kind::Tile, "the halves must be tiles");
    half.shape.push_back(2);
    return half;
  }

  // ---- Elementwise ops ----

  void same_shapes(const Shape& shape) const {
    const auto fits = [&](const auto& value) {
      return value->type.kind == Kind::Tile && value->type.shape == shape;
    };
    require(std::all_of(op_.operands.begin(), op_.operands.end(), fits) &&
                std::all_of(op_.results.begin(), op_.results.end(), fits),
            "the operands and results must be tiles of one shape");
  }

  void arithmetic(bool is_float, bool compares = false) const {
    require(is_float ? in(0).is_float() : in(0).is_integer(), is_float ? "needs floats" : "needs integers");
    for (const Value* operand : op_.operands) require_type(operand->type, in(0), "each operand");
    gives(compares ? in(0).with_scalar(Scalar::I1) : in(0));
  }

  void converts(bool from_float, bool to_float) const {
    require(is_number(in(0)) && is_number(out()) && in(0).is_float() == from_float &&
                out().is_float() == to_float,
            "cannot convert between these types");
  }

  // ---- Whole tiles ----

  void dot() const {
    const bool has_scales = op_.operands.size() == 5 && op_.attributes.contains("scaled");
    if (!has_scales && op_.operands.size() != 3)
      throw BrokenRule{cat("needs 3 operands, but has ", op_.operands.size())};
    const Type &a = in(0), &b = in(1), &c = in(2);
    if (has_scales) scales(c);
    const int rank = c.rank();
    for (const Type* factor : {&a, &b})
      require(is_number(*factor) || factor->kind == Kind::Shared, "the factors must be numbers or shared");
    require(is_number(c) && (rank == 2 || rank == 3) && a.rank() == rank && b.rank() == rank,
            "the operands must all have two axes, or all three");
    require(a.shape[rank - 1] == b.shape[rank - 2] && a.shape[rank - 2] == c.shape[rank - 2] &&
                b.shape[rank - 1] == c.shape[rank - 1] &&
                (rank == 2 || (a.shape[0] == c.shape[0] && b.shape[0] == c.shape[0])),
            "the shapes do not form a product");
    const auto is_fp8 = [](const Type& type) { return is_float(type.scalar) && bits_of(type.scalar) == 8; };
    require((a.scalar == b.scalar || (is_fp8(a) && is_fp8(b))) &&
                (has_scales || is_float(a.scalar)) == is_float(c.scalar),
            "the element types do not go together");
    optionally_one_of("precision", "tf32 tf32x3 bf16x3 bf16x6 ieee");
    optional_integer("async");
    gives(c);
  }

  void scales(const Type& sums) const {
    one_of("unit", "tcgen05");
    for (size_t side = 0; side < 2; ++side)
      require(sums.rank() == 2 && is_number(in(3 + side)) && in(3 + side).rank() == 2 &&
                  in(3 + side).shape[0] == sums.shape[side] && in(3 + side).shape[1] == in(3).shape[1],
              "needs equally many scales for each row and each column");
  }

  void issue() const {
    require((in(0).kind == Kind::Shared || in(0).kind == Kind::Accumulator) && in(1).kind == Kind::Shared &&
                in(0).rank() == 2 && in(1).rank() == 2,
            "needs matrices in shared memory, or the first in tensor memory");
    require(in(0).shape[1] == in(1).shape[0], "the shapes do not form a product");
    require_type(in(2),
                 Type::accumulator({in(0).shape[0], in(1).shape[1] * (op_.flag("shared_by_pair") ? 2 : 1)}),
                 "the accumulator");
    require_type(in(3), Type::of(Scalar::I1), "the flag");
  }

  void async_uses() const {
    for (size_t i = 0; i < op_.operands.size(); ++i) {
      const Value& operand = *op_.operands[i];
      if (!operand.is(Opcode::Dot) || !operand.op->flag("async")) continue;
      require((op_.opcode == Opcode::Dot && i == 2) || op_.opcode == Opcode::Yield ||
                  op_.opcode == Opcode::DotWait,
              "reads an async dot without a dot_wait");
    }
  }

  void combines(bool keeps_axis) const {
    const int64_t along = axis(in(0).rank());
    Shape shape = in(0).shape;
    if (!keeps_axis) shape.erase(shape.begin() + along);
    Types elements;
    Types results;
    for (const Value* operand : op_.operands) {
      require(operand->type.is_tensor() && operand->type.shape == in(0).shape, "needs tensors of one shape");
      elements.push_back(operand->type.element());
      results.push_back(operand->type.with_shape(shape));
    }
    Types both = elements;
    both.insert(both.end(), elements.begin(), elements.end());
    region(0, both, elements);
    optional_integer("reverse");
    gives(results);
  }

  void gather() const {
    require(in(0).is_tensor() && in(1).is_integer() && in(0).rank() == in(1).rank(),
            "needs a tensor and integer indices of its rank");
    const int64_t along = axis(in(0).rank());
    for (int i = 0; i < in(0).rank(); ++i)
      require(i == along || in(0).shape[i] == in(1).shape[i], "the shapes may differ only along the axis");
    gives(in(0).with_shape(in(1).shape));
  }

  void histogram() const {
    require(in(0).is_integer() && out().rank() == 1, "counts integers into one axis of bins");
    require_type(in(1), in(0).with_scalar(Scalar::I1), "the mask");
    gives(Type::of(Scalar::I32, out().shape));
  }

  // ---- Memory ----

  /// Checks the operands of an access through pointers, and gives the type of what they point to.
  Type access(size_t pointers, size_t values, std::optional<size_t> mask) const {
    require(is_pointer(in(pointers)), "needs pointers");
    Type data = in(pointers).with_scalar(in(pointers).scalar);
    require_type(in(values), data, "the values");
    if (mask) require_type(in(*mask), data.with_scalar(Scalar::I1), "the mask");
    optionally_one_of("cache", "ca cg wb cs wt cv");
    optionally_one_of("evict", "first last");
    optional_integer("volatile");
    return data;
  }

  void ordered(const char* orders) const {
    one_of("order", orders);
    one_of("scope", "cta gpu sys");
  }

  void atomic(const Type& data) const {
    ordered("relaxed acquire release acq_rel");
    gives(data);
  }

  void atomic_rmw() const {
    atomic(access(0, 1, 2));
    one_of("kind", out().is_float() ? "fadd max min xchg" : "and or xor add max min umax umin xchg");
  }

  void make_view() const {
    require(is_pointer(in(0)) && in(0).is_scalar(), "the base must be one pointer");
    require(op_.operands.size() % 2 == 0, "needs an offset, and a stride and a bound for each axis");
    for (size_t i = 1; i < op_.operands.size(); ++i) require_type(in(i), Type::of(Scalar::I64), "each index");
    gives(Type::view(in(0).scalar));
  }

  /// The view is operand `view`. Its starts follow, `sets` times, and then `trailing` other operands.
  void view_access(size_t view, size_t trailing, const Type& tile, size_t sets = 1) const {
    takes(view, Kind::View, "needs a view");
    in(view + trailing);
    const size_t starts = op_.operands.size() - view - 1 - trailing;
    for (size_t i = 0; i < starts; ++i) require_type(in(view + 1 + i), Type::of(Scalar::I32), "each start");
    const Value& source = *op_.operands[view];
    const size_t rank = source.is(Opcode::MakeView) ? source.op->operands.size() / 2 - 1 : starts;
    require(starts == rank || starts == sets * rank, "needs a start for each axis of the view");
    require(!tile.pointer && tile.scalar == in(view).scalar, "the tile must hold the view's elements");
    const auto& axes = integers("axes");
    require(axes.size() == tile.shape.size() &&
                std::all_of(axes.begin(), axes.end(),
                            [&](int64_t axis) { return static_cast<size_t>(axis) < rank; }),
            "'axes' must name an axis of the view for each axis of the tile");
  }

  void view_load() const {
    require(out().kind == Kind::Tile, "must load a tile");
    view_access(0, op_.flag("tested") ? 3 : 0, out());
    if (!op_.flag("tested")) return;
    const size_t test = op_.operands.size() - 3;
    require_type(in(test), Type::of(Scalar::I1), "the test");
    require(is_pointer(in(test + 1)) && in(test + 1).with_scalar(in(test + 1).scalar) == out(),
            "needs a pointer for each element");
    require_type(in(test + 2), out().with_scalar(Scalar::I1), "the mask");
  }

  void view_store(size_t view) const {
    in(view + 1);
    require(op_.operands.back()->type.kind == Kind::Tile, "must store a tile");
    view_access(view, 1, op_.operands.back()->type);
  }

  // ---- Control flow ----

  void region(size_t index, const Types& arguments, const Types& yields) const {
    const Block& block = op_.region(index);
    require_types(types_of(block.arguments), arguments, "the region's arguments");
    require(block.terminator().opcode == Opcode::Yield, "the region must end in a yield");
    require_types(types_of(block.terminator().operands), yields, "the yielded values");
  }

  void for_loop() const {
    require(in(0).is_integer() && in(0).is_scalar() && in(1) == in(0) && in(2) == in(0),
            "the bounds and the step must be scalar integers of one type");
    const Types carried = types_of(op_.operands, 3);
    region(0, types_of(op_.operands, 2), carried);
    optional_integer("num_stages");
    gives(carried);
  }

  void while_loop() const {
    const Types carried = types_of(op_.operands);
    const Op& condition = op_.region(0).terminator();
    require_types(types_of(op_.region(0).arguments), carried, "the region's arguments");
    require(condition.opcode == Opcode::Condition, "the first region must end in a condition");
    gives(types_of(condition.operands, 1));
    region(1, types_of(op_.results), carried);
  }

  void inline_asm() const {
    require(!op_.results.empty(), "needs a result");
    same_shapes(out().shape);
    text("code");
    text("constraints");
    require(integer("pack") > 0 && integer("pack") <= 64, "'pack' must be between 1 and 64");
  }

  const Op& op_;
};

void Rules::check() const {
  using enum Opcode;
  const Type i1 = Type::of(Scalar::I1);
  const Type i32 = Type::of(Scalar::I32);
  async_uses();
  if (op_.has(kElementwise)) same_shapes(out().shape);

  switch (op_.opcode) {
    case Constant: return constant();
    case ProgramId:
    case NumPrograms: axis(3); return gives(i32);
    case Iota: return iota();
    case Splat:
      require(in(0).is_scalar() && out().is_tensor(), "makes a tensor of a scalar");
      return reshapes();
    case Broadcast: return broadcast();
    case Reshape:
      require(in(0).elements() == out().elements(), "must keep the number of elements");
      return reshapes();
    case Transpose: return transpose();
    case Join: require_type(in(1), in(0), "each operand"); return gives(pair_of(in(0)));
    case Split: require_type(in(0), pair_of(out()), "the operand"); return gives({out(), out()});

    // clang-format off
    case Add: case Sub: case Mul: case MulHiU: case DivS: case DivU: case RemS: case RemU: case And: case Or:
    case Xor: case Shl: case ShrS: case ShrU: case MinS: case MinU: case MaxS: case MaxU: case Abs:
      return arithmetic(false);
    case FAdd: case FSub: case FMul: case FDiv: case FDivPrecise: case FRem: case FMin: case FMax:
    case FMinimum: case FMaximum: case Fma: case FNeg: case FAbs: case Floor: case Ceil: case Exp: case Exp2:
    case Log: case Log2: case Sin: case Cos: case Erf: case Sqrt: case SqrtPrecise: case Rsqrt:
      return arithmetic(true);
    // clang-format on
    case Cmp: one_of("predicate", "eq ne slt sle sgt sge ult ule ugt uge"); return arithmetic(false, true);
    case FCmp:
      one_of("predicate", "oeq one olt ole ogt oge ord ueq une ult ule ugt uge uno");
      return arithmetic(true, true);

    case ExtS:
    case ExtU: converts(false, false); return require(width_of(in(0)) < width_of(out()), "must widen");
    case Trunc: converts(false, false); return require(width_of(in(0)) > width_of(out()), "must narrow");
    case FCast: converts(true, true); return optional_integer("toward_zero");
    case SToF:
    case UToF: return converts(false, true);
    case FToS:
    case FToU: return converts(true, false);
    case Bitcast: return require(width_of(in(0)) == width_of(out()), "must keep the width");
    case Select:
      require_type(in(0), out().with_scalar(Scalar::I1), "the condition");
      return require_types(types_of(op_.operands, 1), {out(), out()}, "the choices");
    case AddPtr:
      require(in(0).pointer && in(1).is_integer(), "adds integers to pointers");
      return gives(in(0));
    case Extern: text("symbol"); return;
    case InlineAsm:
    case VolatileAsm: return inline_asm();

    case Dot: return dot();
    case Reduce: return combines(false);
    case Scan: return combines(true);
    case Gather: return gather();
    case Histogram: return histogram();

    case Load: return gives(access(0, 2, 1));
    case Store: access(0, 1, 2); return;
    case AtomicLoad: gives(access(0, 2, 1)); return ordered("relaxed acquire");
    case AtomicStore: access(0, 1, 2); return ordered("relaxed release");
    case AtomicRmw: return atomic_rmw();
    case AtomicCas: access(0, 1, std::nullopt); return atomic(access(0, 2, std::nullopt));
    case Prefetch:
      return require(in(0).is_scalar() && in(0).pointer && integer("bytes") > 0,
                     "takes one pointer and a size");
    case PrefetchTile:
      require(in(0).is_tensor() && is_pointer(in(0)), "needs a tensor of pointers");
      return require_type(in(1), in(0).with_scalar(Scalar::I1), "the mask");
    case Barrier: return optional_integer("drain");
    case Assert: text("message"); return require_type(in(0), in(0).with_scalar(Scalar::I1), "the condition");
    case Print:
      text("prefix");
      optional_integer("hex");
      for (size_t i = 0; i < op_.operands.size(); ++i) takes(i, Kind::Tile, "can print only tiles");
      return require(integers("signed").size() == op_.operands.size(),
                     "'signed' needs an entry for each value");

    case MakeView: return make_view();
    case LoadView: return view_load();
    case StoreView: return view_store(0);

    case For: return for_loop();
    case While: return while_loop();
    case If:
      require_type(in(0), i1, "the condition");
      region(0, {}, types_of(op_.results));
      return region(1, {}, types_of(op_.results));
    case Condition: return require_type(in(0), i1, "the condition");
    case Yield: return;

    case BlockId: return gives(i32);
    case NextProgram: require_type(in(0), i32, "the number of programs"); return gives(i32);
    case Role:
      require(integer("first_warp") >= 0 && integer("warps") > 0, "needs a range of warps");
      return region(0, {}, {});
    case MakeChannel:
      require(integer("depth") > 0 && (op_.flag("local") || integer("readers") > 0),
              "needs slots and readers");
      return require(out().kind == Kind::Channel, "the result must be a channel");
    case Acquire:
    case Get: takes(0, Kind::Channel, "needs a channel"); return gives(in(0).members);
    case Put:
    case Release: return takes(0, Kind::Channel, "needs a channel");
    case CopyView: takes(0, Kind::Shared, "must copy into a shared tile"); return view_access(1, 0, in(0), 2);
    case Copy:
      takes(0, Kind::Shared, "must copy into a shared tile");
      return require_type(access(1, 3, 2), Type::of(in(0).scalar, in(0).shape), "the data");
    case Write:
      if (in(0).kind != Kind::Accumulator) takes(0, Kind::Shared, "must write into a shared tile");
      if (in(1).is_scalar() && in(0).elements() == 1)
        return require_type(in(1), Type::of(in(0).scalar), "the data");
      return require_type(in(1), Type::of(in(0).scalar, in(0).shape), "the data");
    case WriteAt:
      takes(0, Kind::Shared, "must write into a shared tile");
      require(in(1).rank() <= 1 && in(1).element() == Type::of(in(0).scalar),
              "needs a vector of its elements");
      return require_type(in(2), i32, "the position");
    case ToShared:
      require(in(0).is_tensor(), "needs a tensor");
      return gives(Type::shared(in(0).scalar, in(0).shape, out().inner_axis));
    case FromShared:
      takes(0, Kind::Shared, "needs a shared tile");
      if (out().is_scalar() && in(0).elements() == 1) return gives(Type::of(in(0).scalar));
      if (in(0).scalar == Scalar::I8 && out().scalar == Scalar::I32) {
        Shape words = in(0).shape;
        words[in(0).inner_axis] /= 4;
        return gives(Type::of(Scalar::I32, words));
      }
      return gives(Type::of(in(0).scalar, in(0).shape));
    case Unpack: {
      const int64_t width = integer("width");
      require(width > 0 && 8 % width == 0, "takes 1, 2, 4 or 8 bits");
      require(out().is_float() && bits_of(out().scalar) == 16, "gives f16 or bf16");
      const Type words = out().with_scalar(Scalar::I32);
      return require_types(types_of(op_.operands), {words, words, out()}, "the operands");
    }
    case Issue: return issue();
    case FromAccumulator:
      takes(0, Kind::Accumulator, "needs an accumulator");
      require_type(in(1), i1, "the flag");
      return gives(Type::of(in(0).scalar, in(0).shape));
    case Lead: takes(0, Kind::Channel, "needs a channel"); return gives(i32);
    case GridWait:
    case GridSignal:
    case TakeTurn:
    case PassTurn: return;
    case DotWait: integer("pending"); return gives(types_of(op_.operands));
    case MakeQueue: return require(out().kind == Kind::Queue, "the result must be a queue");
    case DeferStore:
      takes(0, Kind::Queue, "needs a queue");
      if (in(1).kind == Kind::View) return view_store(1);
      access(1, 3, 2);
      return;
    case DrainStore: return takes(0, Kind::Queue, "needs a queue");
    case ConvertLayout: require(in(0).is_tensor(), "needs a tensor"); return gives(in(0));
  }
}

}  // namespace

std::optional<std::string> verify_op(const Op& op) {
  try {
    Rules(op).check();
    return verify_attributes(op);
  } catch (const BrokenRule& broken) {
    return broken.message;
  }
}

}  // namespace tilewright
