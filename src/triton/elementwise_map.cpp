// elementwise_map.cpp: tl.map_elementwise, whose function of scalars becomes code on whole tiles.
#include "ir/verify.h"
#include "ir/widen.h"
#include "triton/reader.h"

namespace tilewright::ttir {
namespace {

Value* reshape(Builder& builder, Value* value, const Shape& shape) {
  return value->type.shape == shape ? value
                                    : builder.value(Opcode::Reshape, {value}, value->type.with_shape(shape));
}

/// Deals the elements out in turn to `hands` vectors.
Values deal(Builder& builder, Value* value, size_t hands) {
  const int64_t length = value->type.elements();
  if (hands == 1) return {reshape(builder, value, {length})};
  const Type half = value->type.with_shape({length / 2});
  const Op& split = builder.create(Opcode::Split, {reshape(builder, value, {length / 2, 2})}, {half, half});
  const Values even = deal(builder, split.result(0), hands / 2);
  const Values odd = deal(builder, split.result(1), hands / 2);
  Values dealt;
  for (size_t i = 0; i < even.size(); ++i) dealt.insert(dealt.end(), {even[i], odd[i]});
  return dealt;
}

/// The inverse of `deal`, but for the shape.
Value* collect(Builder& builder, Values hands) {
  for (size_t half = hands.size() / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) {
      Shape shape = hands[i]->type.shape;
      shape.push_back(2);
      hands[i] = builder.value(Opcode::Join, {hands[i], hands[i + half]}, hands[i]->type.with_shape(shape));
    }
  }
  return hands[0];
}

/// The region as a kernel of its own, so that it can be verified before it is widened. Its parameters are the
/// region's arguments and then the values that it takes from outside; those are added to `captured`.
Kernel read_function(Source& source, const Values& tiles, Values& captured) {
  source.require(source.op.regions.size() == 1, "needs one region");
  Kernel function;
  Block& body = *function.body;
  Values arguments;
  for (const Value* tile : tiles) arguments.push_back(body.add_argument(tile->type.element()));
  const Values results =
      read_region(source, source.op.regions[0], arguments, "tt.map_elementwise.return", body);
  Op& yield = Builder(body).create(Opcode::Yield, results);

  ValueMap inside;
  for (Value* argument : arguments) inside[argument] = argument;
  walk(body, [&](Op& op) {
    for (Value*& operand : op.operands) {
      if (!inside.contains(operand)) {
        captured.push_back(operand);
        inside[operand] = body.add_argument(operand->type);
      }
      operand = inside[operand];
    }
    for (const auto& result : op.results) inside[result.get()] = result.get();
    for (const auto& region : op.regions)
      for (const auto& argument : region->arguments) inside[argument.get()] = argument.get();
  });

  function.divisors.assign(body.arguments.size(), 1);
  Values yielded = std::exchange(yield.operands, {});
  if (const auto violation = verify(function)) source.fail(violation->message);
  yield.operands = std::move(yielded);
  walk(body, [&](Op& op) { source.reader.lines.erase(&op); });
  return function;
}

}  // namespace

Values read_elementwise_map(Source& source) {
  Builder& builder = source.builder;
  const Type& first = source.operand(0)->type;
  const int64_t pack = source.integer("pack");
  source.require(pack > 0 && first.elements() % pack == 0, "'pack' must divide the number of elements");
  source.check(kOpLimit, pack * source.operand_count());
  const Shape shape = {first.elements() / pack};

  Values tiles;
  for (Value* operand : source.operands()) {
    source.require(operand->type.shape == first.shape, "the operands must have one shape");
    for (Value* hand : deal(builder, operand, pack)) tiles.push_back(hand);
  }
  Values captured;
  const Kernel function = read_function(source, tiles, captured);
  for (Value* scalar : captured) tiles.push_back(builder.splat(scalar, shape));

  Value* everywhere = builder.integer(Type::of(Scalar::I1, shape), 1);
  const Values hands = widen(builder, *function.body, tiles, everywhere);
  source.require(hands.size() == source.op.results.size() * pack,
                 "the region must give 'pack' values a result");
  Values results;
  for (auto hand = hands.begin(); hand != hands.end(); hand += pack)
    results.push_back(reshape(builder, collect(builder, {hand, hand + pack}), first.shape));
  return results;
}

}  // namespace tilewright::ttir
