#include "triton/windows.h"

#include <algorithm>

namespace tilewright::ttir {
namespace {

bool is_descriptor(const generic::Type& type) { return type.kind == generic::Type::Kind::Descriptor; }

/// Repeats `vector` along every axis of `shape` but `axis`.
Value* spread(Builder& builder, Value* vector, size_t axis, const Shape& shape) {
  Shape thin(shape.size(), 1);
  thin[axis] = shape[axis];
  if (shape.size() > 1) vector = builder.value(Opcode::Reshape, {vector}, vector->type.with_shape(thin));
  return thin == shape ? vector : builder.value(Opcode::Broadcast, {vector}, vector->type.with_shape(shape));
}

}  // namespace

std::vector<Type> Window::part_types(const generic::Type& type) {
  const size_t rank = type.tile.shape.size();
  std::vector<Type> types = {Type::pointer_to(type.tile.scalar)};
  if (is_descriptor(type)) {
    types.push_back(Type::of(Scalar::I1));
    types.insert(types.end(), rank, Type::of(Scalar::I32));
    types.insert(types.end(), rank - 1, Type::of(Scalar::I64));
  } else {
    types.insert(types.end(), 2 * rank, Type::of(Scalar::I64));
    types.insert(types.end(), rank, Type::of(Scalar::I32));
  }
  return types;
}

Window Window::of(const generic::Type& type, const Values& parts) {
  const int rank = type.tile.rank();
  if (is_descriptor(type)) {
    const auto sizes = parts.begin() + 2;
    return {parts[0], parts[1], {sizes, sizes + rank}, {sizes + rank, parts.end()}, {}};
  }
  const auto strides = parts.begin() + 1 + rank;
  return {
      parts[0], nullptr, {strides - rank, strides}, {strides, strides + rank}, {strides + rank, parts.end()}};
}

Values Window::parts() const {
  Values parts = {base};
  if (pads_with_nan != nullptr) parts.push_back(pads_with_nan);
  parts.insert(parts.end(), sizes.begin(), sizes.end());
  const size_t kept = sizes.size() - (pads_with_nan != nullptr ? 1 : 0);
  for (size_t axis = 0; axis < kept; ++axis) parts.push_back(strides[axis]);
  parts.insert(parts.end(), starts.begin(), starts.end());
  return parts;
}

Value* index_range(Builder& builder, Value* start, int64_t count) {
  Value* first = builder.splat(builder.resize(start, Scalar::I64), {count});
  Value* steps = builder.value(Opcode::Iota, {}, Type::of(Scalar::I32, {count}), {{"start", int64_t{0}}});
  return builder.binary(Opcode::Add, first, builder.resize(steps, Scalar::I64));
}

Access access_window(Builder& builder, const Window& window, const Values& indices,
                     const std::vector<int64_t>& checked_axes) {
  Shape shape;
  for (const Value* index : indices) shape.push_back(index->type.elements());

  Value* pointers = builder.splat(window.base, shape);
  Value* mask = nullptr;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    Value* index = indices[axis];
    const Shape& length = index->type.shape;
    Value* offsets = index;
    if (axis < window.strides.size())
      offsets = builder.binary(Opcode::Mul, index, builder.splat(window.strides[axis], length));
    pointers = builder.binary(Opcode::AddPtr, pointers, spread(builder, offsets, axis, shape));

    if (std::count(checked_axes.begin(), checked_axes.end(), static_cast<int64_t>(axis)) == 0) continue;
    Value* above = builder.compare("sge", index, builder.zero(index->type));
    Value* below =
        builder.compare("slt", index, builder.splat(builder.resize(window.sizes[axis], Scalar::I64), length));
    Value* inside = spread(builder, builder.binary(Opcode::And, above, below), axis, shape);
    mask = mask == nullptr ? inside : builder.binary(Opcode::And, mask, inside);
  }
  return {pointers, mask != nullptr ? mask : builder.integer(Type::of(Scalar::I1, shape), 1)};
}

}  // namespace tilewright::ttir
