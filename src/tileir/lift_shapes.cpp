// lift_shapes.cpp: constants, and the ops that move elements about.
#include <algorithm>
#include <utility>

#include "ir/floats.h"
#include "tileir/lifter.h"

namespace tilewright::tileir {

Term constant_of(Builder& builder, Number number) {
  const Type type = Type::of(holder_of(number.element));
  if (!type.is_float()) return {builder, builder.integer(type, static_cast<int64_t>(number.bits))};
  const uint64_t bits = number.element == Element::TF32 ? number.bits << 13 : number.bits;
  return {builder, builder.real(type, decode_float(type.scalar, bits))};
}

namespace {

Term constant(const Lifting& at) {
  const Type type = at.result_type();
  const Element element = at.tile_type(at.op.results[0]).element;
  const std::string& data = at.op.text;
  const size_t width = element == Element::TF32 ? 3 : type.element_bytes();
  const size_t count = type.elements();
  // Booleans take a bit each, and a whole byte of ones or zeros is a splat.
  const bool packed = element == Element::I1 && data.size() == (count + 7) / 8;
  const bool repeats = data.size() == width && (!packed || count == 1 || data[0] == 0 || data[0] == '\xff');
  at.require(repeats || packed || data.size() == width * count,
             "the data does not have the size of the tile");

  at.check(kOpLimit, at.state.constants += repeats ? 1 : count);
  std::vector<Term> elements;
  for (size_t i = 0; i < (repeats ? 1 : count); ++i) {
    uint64_t bits = 0;
    for (size_t byte = width; !packed && byte-- > 0;) bits = bits << 8 | (data[i * width + byte] & 0xff);
    elements.push_back(constant_of(at.builder, {element, packed ? data[i / 8] >> i % 8 & 1 : bits}));
  }
  return interleave(elements).reshape(type.shape);
}

Term concatenate(const Lifting& at) {
  const Term a = at.operand(0);
  at.require(at.op.axis < a.shape().size(), "the axis is out of range");
  Shape pairs = a.shape();
  Shape order;
  for (int axis = 0; axis < a.type().rank(); ++axis) order.push_back(axis);
  order.insert(order.begin() + static_cast<int>(at.op.axis), a.type().rank());
  pairs.push_back(2);
  return interleave({a, at.operand(1)}).reshape(pairs).transpose(order).reshape(at.result_type().shape);
}

/// For each axis, the i32 index of the slice that extract or insert names.
std::vector<Term> slice_indices(const Lifting& at, size_t first, const Shape& part, const Shape& whole) {
  at.require(part.size() == whole.size() && at.op.operands.size() == first + part.size() &&
                 std::ranges::equal(part, whole, std::less_equal()),
             "needs a slice that fits, and an index for each axis");
  std::vector<Term> indices;
  for (size_t i = first; i < at.op.operands.size(); ++i)
    indices.push_back(at.operand(i).to(Scalar::I32, false));
  return indices;
}

Term extract(const Lifting& at) {
  Term tile = at.operand(0);
  const Shape part = at.result_type().shape;
  const std::vector<Term> indices = slice_indices(at, 1, part, tile.shape());
  for (size_t axis = 0; axis < part.size(); ++axis) {
    Shape shape = tile.shape();
    if (std::exchange(shape[axis], part[axis]) == part[axis]) continue;
    const Term first = (indices[axis] * static_cast<double>(part[axis])).broadcast({part[axis]});
    const Term places = (first + iota(at.builder, part[axis])).spread(axis, shape);
    tile = tile.with(at.builder.value(Opcode::Gather, {tile, places}, tile.type().with_shape(shape),
                                      {{"axis", static_cast<int64_t>(axis)}}));
  }
  return tile;
}

Term insert(const Lifting& at) {
  const Term part = at.operand(0);
  const Term whole = at.operand(1);
  const std::vector<Term> indices = slice_indices(at, 2, part.shape(), whole.shape());
  Term inside = whole.with(at.builder.integer(whole.type().with_scalar(Scalar::I1), 1));
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const Term slices = iota(at.builder, whole.shape()[axis]) / static_cast<double>(part.shape()[axis]);
    inside = inside & (slices == indices[axis].broadcast(slices.shape())).spread(axis, whole.shape());
  }
  return inside.choose(part.repeat(whole.shape(), true), whole);
}

/// Pack and unpack, which keep the bits of a whole vector, least significant first.
Term rewrap(const Lifting& at) {
  const int from = bits_of(at.tile_type(at.op.operands[0]).element);
  const int to = bits_of(at.tile_type(at.op.results[0]).element);
  const Type type = at.result_type();
  const Term words = at.operand(0).bits().flat();
  at.require(std::min(from, to) >= 4 && words.shape()[0] * from == type.elements() * to,
             "must keep the number of bits");
  const Scalar holder = integer_of_width(std::max(to, 8));
  if (from > to) {
    std::vector<Term> pieces;
    for (int shift = 0; shift < from; shift += to)
      pieces.push_back((words >> shift & ((int64_t{1} << to) - 1)).to(holder));
    return interleave(pieces).from_bits(type);
  }
  const std::vector<Term> pieces = deinterleave(words, to / from);
  Term sum = pieces[0].to(holder, false);
  for (int i = 1; i < std::ssize(pieces); ++i) sum = sum | pieces[i].to(holder, false) << int64_t{i} * from;
  return sum.from_bits(type);
}

Values grid_query(const Lifting& at, Opcode opcode) {
  Values axes;
  for (int64_t axis = 0; axis < 3; ++axis)
    axes.push_back(at.builder.value(opcode, {}, Type::of(Scalar::I32), {{"axis", axis}}));
  return axes;
}

}  // namespace

std::optional<Values> lift_shapes(const Lifting& at) {
  switch (at.op.code) {
    case Code::Constant: return Values{constant(at)};
    case Code::Iota: return Values{iota(at.builder, at.result_type().elements()).to(at.result_type().scalar)};
    case Code::BlockId: return grid_query(at, Opcode::ProgramId);
    case Code::NumBlocks: return grid_query(at, Opcode::NumPrograms);
    case Code::Broadcast: return Values{at.operand(0).broadcast(at.result_type().shape)};
    case Code::Reshape:
      at.require(at.operand(0).type().elements() == at.result_type().elements(),
                 "must keep the number of elements");
      return Values{at.operand(0).reshape(at.result_type().shape)};
    case Code::Permute: return Values{at.operand(0).transpose(at.op.permutation)};
    case Code::Cat: return Values{concatenate(at)};
    case Code::Extract: return Values{extract(at)};
    case Code::Insert: return Values{insert(at)};
    case Code::Pack:
    case Code::Unpack: return Values{rewrap(at)};
    default: return std::nullopt;
  }
}

}  // namespace tilewright::tileir
