#include "tileir/tiles.h"

#include <algorithm>

#include "ir/floats.h"
#include "ir/widen.h"

namespace tilewright::tileir {

Term Term::compare(const std::string& predicate, Value* rhs) const {
  return with(builder_->value(type().is_float() ? Opcode::FCmp : Opcode::Cmp, {value_, rhs},
                              type().with_scalar(Scalar::I1), {{"predicate", predicate}}));
}

Term Term::choose(Value* if_true, Value* if_false) const {
  return with(builder_->value(Opcode::Select, {value_, if_true, if_false}, if_true->type));
}

Term Term::any() const { return with(any_of(*builder_, value_)); }

Term Term::cast(Opcode opcode, Scalar to) const {
  const Type result = type().with_scalar(to);
  return result == type() ? *this : with(builder_->value(opcode, {value_}, result));
}

Term Term::to(Scalar scalar, bool is_signed) const {
  if (type().is_float()) return cast(Opcode::FCast, scalar);
  if (bits_of(scalar) < bits_of(type().scalar)) return cast(Opcode::Trunc, scalar);
  return cast(is_signed ? Opcode::ExtS : Opcode::ExtU, scalar);
}

Term Term::bits() const {
  return type().is_integer() ? *this : cast(Opcode::Bitcast, integer_of_width(8 * type().element_bytes()));
}

Term Term::from_bits(const Type& type) const {
  const Type result = type.with_shape(shape());
  return result == value_->type ? *this : with(builder_->value(Opcode::Bitcast, {value_}, result));
}

Term Term::reshape(const Shape& shape) const {
  if (shape == type().shape) return *this;
  if (type().is_scalar()) return with(builder_->splat(value_, shape));
  return with(builder_->value(Opcode::Reshape, {value_}, type().with_shape(shape)));
}

Term Term::broadcast(const Shape& shape) const {
  if (shape == type().shape || type().is_scalar()) return reshape(shape);
  return with(builder_->value(Opcode::Broadcast, {value_}, type().with_shape(shape)));
}

Term Term::transpose(const Shape& order) const {
  if (std::ranges::is_sorted(order)) return *this;
  Shape result;
  for (const int64_t axis : order) result.push_back(shape().at(axis));
  return with(builder_->value(Opcode::Transpose, {value_}, type().with_shape(result), {{"order", order}}));
}

Term Term::spread(size_t axis, const Shape& shape) const {
  Shape thin(shape.size(), 1);
  thin.at(axis) = shape.at(axis);
  return reshape(thin).broadcast(shape);
}

Term Term::repeat(const Shape& shape, bool whole) const {
  Shape thin;
  Shape wide;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t extent = type().shape.at(axis);
    const int64_t times = shape[axis] / extent;
    thin.insert(thin.end(), {whole ? 1 : extent, whole ? extent : 1});
    wide.insert(wide.end(), {whole ? times : extent, whole ? extent : times});
  }
  return reshape(thin).broadcast(wide).reshape(shape);
}

Term Term::reduce(Opcode combine, int64_t axis) const {
  Shape rest = shape();
  rest.erase(rest.begin() + axis);
  Op& op = builder_->create(Opcode::Reduce, {value_}, {type().with_shape(rest)}, {{"axis", axis}});
  Block& region = op.add_region();
  Builder inside(region, op.location);
  Value* left = region.add_argument(type().element());
  inside.create(Opcode::Yield, {inside.binary(combine, left, region.add_argument(type().element()))});
  return with(op.result());
}

Term iota(Builder& builder, int64_t count) {
  return {builder, builder.value(Opcode::Iota, {}, Type::of(Scalar::I32, {count}), {{"start", int64_t{0}}})};
}

Term interleave(std::vector<Term> parts) {
  for (size_t half = parts.size() / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) {
      const Term a = parts[i];
      Shape pairs = a.shape();
      pairs.push_back(2);
      parts[i] =
          a.with(a.builder().value(Opcode::Join, {a, parts[i + half]}, a.type().with_shape(pairs))).flat();
    }
  }
  return parts[0];
}

std::vector<Term> deinterleave(Term all, int count) {
  if (count == 1) return {all};
  const Type half = all.type().with_shape({all.type().elements() / 2});
  const Op& split = all.builder().create(Opcode::Split, {all.reshape({half.shape[0], 2})}, {half, half});
  const auto evens = deinterleave(all.with(split.result(0)), count / 2);
  const auto odds = deinterleave(all.with(split.result(1)), count / 2);
  std::vector<Term> parts;
  for (size_t i = 0; i < evens.size(); ++i) parts.insert(parts.end(), {evens[i], odds[i]});
  return parts;
}

Term swap_where(Term mask, Value* pointers, Value* expected, Value* values, const Attributes& attributes) {
  const Term addresses = mask.with(pointers).bits();
  const Term spare = mask.choose(addresses, addresses.integer(0)).flat().reduce(Opcode::MaxU, 0);
  const Values operands{mask.choose(addresses, spare.broadcast(mask.shape())).from_bits(pointers->type),
                        expected, mask.choose(values, expected)};
  return mask.choose(mask.builder().value(Opcode::AtomicCas, operands, expected->type, attributes), expected);
}

Term count_from(Term start, int64_t count) {
  return start.to(Scalar::I64).broadcast({count}) + iota(start.builder(), count).to(Scalar::I64);
}

Box access_box(Builder& builder, Value* base, const std::vector<BoxAxis>& axes) {
  Shape shape;
  for (const BoxAxis& axis : axes) shape.push_back(axis.indices->type.elements());
  Term pointers = Term(builder, base).broadcast(shape);
  Term mask(builder, builder.integer(Type::of(Scalar::I1, shape), 1));
  for (size_t i = 0; i < axes.size(); ++i) {
    const Term index(builder, axes[i].indices);
    pointers = pointers + (index * index.with(axes[i].stride).broadcast(index.shape())).spread(i, shape);
    const Term below = index < index.with(axes[i].extent).broadcast(index.shape());
    mask = mask & (below & (index >= 0)).spread(i, shape);
  }
  return {pointers, mask};
}

}  // namespace tilewright::tileir
