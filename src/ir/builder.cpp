#include "ir/builder.h"

namespace tilewright {
namespace {

void clone_into(Block& copy, const Block& block, ValueMap& map) {
  for (const auto& argument : block.arguments)
    map[argument.get()] = copy.add_argument(argument->type, argument->name);
  Builder builder(copy);
  for (const auto& op : block.ops) builder.clone(*op, map);
}

}  // namespace

Builder::Builder(Block& block, Location location)
    : location(std::move(location)), block_(&block), position_(block.ops.end()) {}

Builder Builder::before(Op& op) {
  Builder builder(*op.parent, op.location);
  builder.position_ = op.position;
  return builder;
}

Builder Builder::after(Op& op) {
  Builder builder = before(op);
  ++builder.position_;
  return builder;
}

Op& Builder::create(Opcode opcode, Values operands, const std::vector<Type>& results, Attributes attributes) {
  const auto position = block_->ops.insert(position_, std::make_unique<Op>());
  Op& op = **position;
  op.opcode = opcode;
  op.operands = std::move(operands);
  op.attributes = std::move(attributes);
  op.location = location;
  op.parent = block_;
  op.position = position;
  for (const Type& type : results) op.add_result(type);
  return op;
}

Value* Builder::value(Opcode opcode, Values operands, Type type, Attributes attributes) {
  return create(opcode, std::move(operands), {}, std::move(attributes)).add_result(std::move(type));
}

Op& Builder::clone(const Op& op, ValueMap& map) {
  Op& copy = create(op.opcode, op.operands, {}, op.attributes);
  copy.location = op.location;
  for (Value*& operand : copy.operands) operand = mapped(map, operand);
  for (const auto& region : op.regions) clone_into(copy.add_region(), *region, map);
  for (const auto& result : op.results) {
    Value* twin = copy.add_result(result->type);
    twin->name = result->name;
    map[result.get()] = twin;
  }
  return copy;
}

Value* Builder::integer(const Type& type, int64_t number) {
  return splat(value(Opcode::Constant, {}, type.element(), {{"value", wrap_to(type.scalar, number)}}),
               type.shape);
}

Value* Builder::real(const Type& type, double number) {
  return splat(value(Opcode::Constant, {}, type.element(), {{"value", number}}), type.shape);
}

Value* Builder::zero(const Type& type) {
  if (type.pointer) return splat(value(Opcode::Bitcast, {i64(0)}, type.element()), type.shape);
  return type.is_float() ? real(type, 0) : integer(type, 0);
}

Value* Builder::splat(Value* scalar, const Shape& shape) {
  return shape.empty() ? scalar : value(Opcode::Splat, {scalar}, scalar->type.with_shape(shape));
}

Value* Builder::binary(Opcode opcode, Value* lhs, Value* rhs) { return value(opcode, {lhs, rhs}, lhs->type); }

Value* Builder::compare(const std::string& predicate, Value* lhs, Value* rhs) {
  return value(Opcode::Cmp, {lhs, rhs}, lhs->type.with_scalar(Scalar::I1), {{"predicate", predicate}});
}

Value* Builder::resize(Value* integer, Scalar to) {
  const Scalar from = integer->type.scalar;
  if (from == to) return integer;
  return value(bits_of(from) < bits_of(to) ? Opcode::ExtS : Opcode::Trunc, {integer},
               integer->type.with_scalar(to));
}

int64_t wrap_to(Scalar scalar, int64_t number) {
  if (scalar == Scalar::I1) return number & 1;
  const int unused = 64 - bits_of(scalar);
  return static_cast<int64_t>(static_cast<uint64_t>(number) << unused) >> unused;
}

Value* saturate_to_short(Builder& builder, const Op& cast) {
  Value* real = cast.operands[0];
  const Type& type = cast.result()->type;
  const bool is_signed = cast.opcode == Opcode::FToS;
  Value* bounded = builder.binary(is_signed ? Opcode::MinS : Opcode::MinU, cast.result(),
                                  builder.integer(type, is_signed ? INT16_MAX : UINT16_MAX));
  if (is_signed) return builder.binary(Opcode::MaxS, bounded, builder.integer(type, INT16_MIN));
  if (real->type.scalar != Scalar::F64) return bounded;
  // An f64 NaN gives just the top bit.
  Value* is_nan =
      builder.value(Opcode::FCmp, {real, real}, type.with_scalar(Scalar::I1), {{"predicate", "une"}});
  return builder.value(Opcode::Select, {is_nan, builder.integer(type, 0x8000), bounded}, type);
}

Kernel clone(const Kernel& kernel) {
  Kernel copy;
  copy.name = kernel.name;
  copy.location = kernel.location;
  copy.divisors = kernel.divisors;
  ValueMap map;
  clone_into(*copy.body, *kernel.body, map);
  return copy;
}

}  // namespace tilewright
