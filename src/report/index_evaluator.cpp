#include "report/index_evaluator.h"

#include <algorithm>

#include "analysis/uses.h"
#include "ir/builder.h"

namespace tilewright {
namespace {

using Known = IndexEvaluator::Known;

/// A `while` is counted by running its scalars, up to here.
constexpr int64_t kMostCountedTrips = 1 << 12;

Known known(IndexTile tile) { return std::make_shared<const IndexTile>(std::move(tile)); }
Known known_scalar(int64_t number) { return known({{}, {number}}); }

/// Element (i, j, ...) of the result is `source[i * strides[0] + j * strides[1] + ...]`.
IndexTile strided_copy(const std::vector<int64_t>& source, const Shape& shape, const Shape& strides) {
  std::vector<int64_t> at{0};
  for (size_t axis = shape.size(); axis-- > 0;) {
    const size_t inner = at.size();
    at.resize(inner * shape[axis]);
    for (size_t i = inner; i < at.size(); ++i) at[i] = at[i - inner] + strides[axis];
  }
  for (int64_t& element : at) element = source[element];
  return {shape, std::move(at)};
}

Shape strides_of(const Shape& extents) {
  Shape strides(extents.size());
  int64_t pitch = 1;
  for (size_t axis = extents.size(); axis-- > 0; pitch *= extents[axis])
    strides[axis] = extents[axis] == 1 ? 0 : pitch;
  return strides;
}

template <class Function>
Known zip(const Known& a, const Known& b, const Function& function) {
  if (!a || !b) return nullptr;
  Shape shape = a->extents;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = std::max(shape[axis], b->extents[axis]);
  IndexTile result = a->expanded(shape);
  const IndexTile other = b->expanded(shape);
  for (size_t i = 0; i < result.elements.size(); ++i)
    result.elements[i] = function(result.elements[i], other.elements[i]);
  return known(std::move(result));
}

int bits_in(const Type& type) { return type.pointer ? 64 : bits_of(type.scalar); }

uint64_t zero_extended(int64_t number, int bits) {
  return static_cast<uint64_t>(number) & (~uint64_t{0} >> (64 - bits));
}

int64_t wrapped(uint64_t number, int bits) {
  return bits == 1 ? static_cast<int64_t>(number & 1)
                   : static_cast<int64_t>(number << (64 - bits)) >> (64 - bits);
}

Known compared(const Op& op, const Known& left, const Known& right) {
  const std::string& predicate = op.text("predicate");
  const bool is_unsigned = predicate[0] == 'u', differs = predicate == "ne";
  const bool if_less = differs || predicate[1] == 'l', if_greater = differs || predicate[1] == 'g';
  const bool if_equal = !differs && (predicate == "eq" || predicate[2] == 'e');
  return zip(left, right, [=](int64_t a, int64_t b) -> int64_t {
    const bool is_less = is_unsigned ? static_cast<uint64_t>(a) < static_cast<uint64_t>(b) : a < b;
    return (a == b ? if_equal : is_less ? if_less : if_greater) ? 1 : 0;
  });
}

/// Before wrapping. Nothing for an op that indices are not made of.
std::optional<uint64_t> apply_to_indices(Opcode opcode, int64_t a, int64_t b, int bits) {
  using enum Opcode;
  const uint64_t x = zero_extended(a, bits), y = zero_extended(b, bits);
  switch (opcode) {
    case Add: return x + y;
    case Sub: return x - y;
    case Mul: return x * y;
    case DivS: return b == 0 || b == -1 ? -x : static_cast<uint64_t>(a / b);
    case RemS: return b == 0 || b == -1 ? 0 : a % b;
    case DivU: return y == 0 ? 0 : x / y;
    case RemU: return y == 0 ? 0 : x % y;
    case And: return x & y;
    case Or: return x | y;
    case Xor: return x ^ y;
    case Shl: return y < 64 ? x << y : 0;
    case ShrS: return a >> std::min<uint64_t>(y, 63);
    case ShrU: return y < 64 ? x >> y : 0;
    case MinS: return std::min(a, b);
    case MaxS: return std::max(a, b);
    case MinU: return std::min(x, y);
    case MaxU: return std::max(x, y);
    case Abs: return a < 0 ? -x : x;
    case ExtS: return bits == 1 ? -a : a;
    case ExtU:
    case Trunc:
    case Bitcast: return x;
    default: return std::nullopt;
  }
}

/// `start` after `times` additions of `step`, which counts elements if `type` is a pointer.
Known advanced(const Type& type, const Known& start, const Known& step, int64_t times) {
  const uint64_t factor = times * (type.pointer ? bytes_of(type.scalar) : 1);
  return zip(start, step, [factor, bits = bits_in(type)](uint64_t a, uint64_t b) {
    return wrapped(a + b * factor, bits);
  });
}

}  // namespace

IndexTile IndexTile::expanded(const Shape& shape) const {
  return shape == extents ? *this : strided_copy(elements, shape, strides_of(extents));
}

IndexEvaluator::IndexEvaluator(const Kernel& kernel, const Launch& launch, const ReadInteger& read,
                               Grid program)
    : launch_(launch), read_(read), program_(program) {
  std::vector<Known> parameters;
  for (const auto& parameter : kernel.body->arguments)
    parameters.push_back(parameter->type.is_float()
                             ? nullptr
                             : known_scalar(static_cast<int64_t>(launch.arguments[parameter->index].bits)));
  bind(*kernel.body, parameters);
}

void IndexEvaluator::bind(const Block& block, const std::vector<Known>& arguments) {
  enter(block);
  for (size_t i = 0; i < arguments.size(); ++i) known_[&block][block.argument(i)] = arguments[i];
}

std::vector<Known> IndexEvaluator::all_of(const Values& values, size_t first) {
  std::vector<Known> all;
  for (size_t i = first; i < values.size(); ++i) all.push_back(of(*values[i]));
  return all;
}

Known IndexEvaluator::of(const Value& value) {
  if (value.type.is_float() || value.type.kind != Type::Kind::Tile) return nullptr;
  auto& in_block = known_[value.home()];
  if (const auto found = in_block.find(&value); found != in_block.end()) return found->second;
  const Known computed = value.op == nullptr ? nullptr : compute(value);
  return in_block[&value] = computed;
}

std::optional<int64_t> IndexEvaluator::scalar(const Value& value) {
  const Known tile = of(value);
  return tile ? std::optional(tile->elements[0]) : std::nullopt;
}

Known IndexEvaluator::compute(const Value& value) {
  using enum Opcode;
  const Op& op = *value.op;
  switch (op.opcode) {
    case Constant: return known_scalar(op.integer("value"));
    case ProgramId: return known_scalar(program_[op.integer("axis")]);
    case NumPrograms: return known_scalar(launch_.grid[op.integer("axis")]);
    case Iota: {
      IndexTile range{value.type.shape, {}};
      for (int64_t i = 0; i < value.type.elements(); ++i) range.elements.push_back(op.integer("start") + i);
      return known(std::move(range));
    }
    case Splat:
    case Broadcast:
    case Reshape:
    case Transpose: return reshaped(op);
    case Load: return load(op);
    case If: {
      const auto condition = scalar(*op.operands[0]);
      return condition ? of(*op.region(*condition != 0 ? 0 : 1).terminator().operands[value.index]) : nullptr;
    }
    case For: {
      const auto count = trips(op);
      return count ? carried(op, value.index, *count) : nullptr;
    }
    default: return op.has(kElementwise) && !op.operands.empty() ? elementwise(op) : nullptr;
  }
}

Known IndexEvaluator::reshaped(const Op& op) {
  Known source = of(*op.operands[0]);
  if (!source || op.opcode == Opcode::Broadcast) return source;
  const Shape &from = op.operands[0]->type.shape, &to = op.result()->type.shape;
  if (source->elements.size() == 1) return known({Shape(to.size(), 1), source->elements});
  if (op.opcode == Opcode::Reshape) return known({to, source->expanded(from).elements});
  Shape shape, strides;
  for (const int64_t axis : op.integers("order")) {
    shape.push_back(source->extents[axis]);
    strides.push_back(strides_of(source->extents)[axis]);
  }
  return known(strided_copy(source->elements, shape, strides));
}

Known IndexEvaluator::load(const Op& op) {
  const Type& type = op.result()->type;
  const std::vector<Known> operands = all_of(op.operands);
  if (!read_ || !std::ranges::all_of(operands, [](const Known& each) { return each != nullptr; }))
    return nullptr;
  const IndexTile pointers = operands[0]->expanded(type.shape), mask = operands[1]->expanded(type.shape);
  IndexTile result = operands[2]->expanded(type.shape);
  for (size_t i = 0; i < result.elements.size(); ++i) {
    if (mask.elements[i] == 0) continue;
    const std::optional<uint64_t> bits = read_(pointers.elements[i], type.element_bytes());
    if (!bits) return nullptr;
    result.elements[i] = wrapped(*bits, bits_in(type));
  }
  return known(std::move(result));
}

Known IndexEvaluator::elementwise(const Op& op) {
  const Type& type = op.result()->type;
  const Known first = of(*op.operands[0]);
  if (!first) return nullptr;
  if (op.opcode == Opcode::Select) {
    const auto kept_if = [&](int64_t wanted, const Value& side) {
      return zip(first, of(side), [=](int64_t condition, int64_t x) { return condition == wanted ? x : 0; });
    };
    return zip(kept_if(1, *op.operands[1]), kept_if(0, *op.operands[2]), std::bit_or<>());
  }
  const Known last = of(*op.operands.back());
  if (op.opcode == Opcode::Cmp) return compared(op, first, last);
  if (op.opcode == Opcode::AddPtr) return advanced(type, first, last, 1);
  const int from = bits_in(op.operands[0]->type), to = bits_in(type);
  if (!apply_to_indices(op.opcode, 1, 1, from)) return nullptr;
  return zip(first, last, [&](int64_t a, int64_t b) {
    return wrapped(apply_to_indices(op.opcode, a, b, from).value_or(0), to);
  });
}

/// Known if each iteration adds the same amount to it.
Known IndexEvaluator::carried(const Op& loop, size_t index, int64_t iteration) {
  const Value* argument = loop.region().argument(index + 1);
  const Value* next = loop.region().terminator().operands[index];
  Known start = of(*loop.operands[kLoopBounds + index]);
  if (iteration == 0 || next == argument) return start;
  if (!start || !(next->is(Opcode::Add) || next->is(Opcode::AddPtr))) return nullptr;
  const Values& terms = next->op->operands;
  const Value* step = terms[0] == argument ? terms[1] : terms[1] == argument ? terms[0] : nullptr;
  if (step == nullptr) return nullptr;
  bind(loop.region(), {});  // So that whatever depends on the iteration is unknown.
  return advanced(argument->type, start, of(*step), iteration);
}

std::optional<int64_t> IndexEvaluator::trips(const Op& loop) {
  if (loop.opcode == Opcode::For) {
    const auto lower = scalar(*loop.operands[0]), upper = scalar(*loop.operands[1]);
    const auto step = scalar(*loop.operands[2]);
    int64_t length = 0;
    if (!lower || !upper || !step || *step <= 0 || __builtin_sub_overflow(*upper, *lower, &length))
      return std::nullopt;
    return length <= 0 ? 0 : (length - 1) / *step + 1;
  }
  const auto scalars_of = [&](const Values& values, size_t first) {
    std::vector<Known> all;
    for (size_t i = first; i < values.size(); ++i)
      all.push_back(values[i]->type.is_scalar() ? of(*values[i]) : nullptr);
    return all;
  };
  const Values& tested = loop.region(0).terminator().operands;
  std::vector<Known> state = scalars_of(loop.operands, 0);
  for (int64_t count = 0; count < kMostCountedTrips; ++count) {
    bind(loop.region(0), state);
    const auto goes_on = scalar(*tested[0]);
    if (!goes_on) break;
    if (*goes_on == 0) return count;
    bind(loop.region(1), scalars_of(tested, 1));
    state = scalars_of(loop.region(1).terminator().operands, 0);
  }
  return std::nullopt;
}

void IndexEvaluator::enter_iteration(const Op& loop, int64_t iteration) {
  if (loop.opcode == Opcode::While) {
    bind(loop.region(0), all_of(loop.operands));
    return bind(loop.region(1), all_of(loop.region(0).terminator().operands, 1));
  }
  std::vector<Known> arguments{
      advanced(loop.operands[0]->type, of(*loop.operands[0]), of(*loop.operands[2]), iteration)};
  for (size_t i = 0; i < loop.results.size(); ++i) arguments.push_back(carried(loop, i, iteration));
  bind(loop.region(), arguments);
}

}  // namespace tilewright
