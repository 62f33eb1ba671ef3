// elementwise_map.cpp: tl.map_elementwise, whose function of scalars becomes code on whole tiles.
//
// Elements may take different paths. So both sides of an `if` run and a select chooses, a loop runs while
// any element goes on, and a mask of the active elements guards whatever could fail.
#include "ir/verify.h"
#include "triton/reader.h"

namespace tilewright::ttir {
namespace {

/// Tiles here have one axis.
class Widener {
 public:
  Widener(const Source& source, int64_t length) : source_(source), shape_{length} {}

  /// Appends the wide form of `block`, and gives the operands of its terminator.
  Values widen(Builder& builder, const Block& block, const Values& arguments, Value* active) {
    for (size_t i = 0; i < arguments.size(); ++i) wide_[block.argument(i)] = arguments[i];
    for (const auto& op : block.ops) {
      builder.location = op->location;
      Values operands;
      for (const Value* operand : op->operands) {
        source_.require(wide_.contains(operand), "the region gives a value that is not defined there");
        operands.push_back(wide_[operand]);
      }
      if (op->has(kTerminator)) return operands;
      const Values results = widen(builder, *op, std::move(operands), active);
      for (size_t i = 0; i < results.size(); ++i) wide_[op->result(i)] = results[i];
    }
    return {};
  }

 private:
  Values widen(Builder& builder, const Op& op, Values operands, Value* active) {
    std::vector<Type> types;
    for (const auto& result : op.results) {
      if (!result->type.is_scalar()) source_.unsupported("a tensor inside map_elementwise");
      types.push_back(result->type.with_shape(shape_));
    }
    switch (op.opcode) {
      case Opcode::Constant:
      case Opcode::ProgramId:
      case Opcode::NumPrograms:
        return {builder.splat(builder.value(op.opcode, {}, op.result()->type, op.attributes), shape_)};
      case Opcode::If: return branch(builder, op, operands[0], active);
      case Opcode::For: return for_loop(builder, op, operands, active);
      case Opcode::While: return while_loop(builder, op, operands, active);
      case Opcode::Load: operands[1] = builder.binary(Opcode::And, operands[1], active); break;
      case Opcode::Assert:
        operands[0] = builder.binary(Opcode::Or, operands[0], negate(builder, active));
        break;
      default:
        if (!op.has(kElementwise) && !(op.opcode == Opcode::InlineAsm && op.integer("pack") == 1))
          source_.unsupported(cat("'", op.name(), "' inside map_elementwise"));
    }
    return builder.create(op.opcode, std::move(operands), types, op.attributes).result_values();
  }

  static Value* negate(Builder& builder, Value* mask) {
    return builder.binary(Opcode::Xor, mask, builder.integer(mask->type, 1));
  }

  static Values choose(Builder& builder, Value* mask, Values if_true, const Values& if_false) {
    for (size_t i = 0; i < if_true.size(); ++i)
      if_true[i] = builder.value(Opcode::Select, {mask, if_true[i], if_false[i]}, if_true[i]->type);
    return if_true;
  }

  static Value* any(Builder& builder, Value* mask) {
    const Type flag = mask->type.element();
    Op& reduce = builder.create(Opcode::Reduce, {mask}, {flag}, {{"axis", int64_t{0}}});
    Block& block = reduce.add_region();
    Builder inner(block, builder.location);
    Value* left = block.add_argument(flag);
    inner.create(Opcode::Yield, {inner.binary(Opcode::Or, left, block.add_argument(flag))});
    return reduce.result();
  }

  Values branch(Builder& builder, const Op& op, Value* condition, Value* active) {
    const Values if_true = widen(builder, op.region(0), {}, builder.binary(Opcode::And, active, condition));
    Value* others = builder.binary(Opcode::And, active, negate(builder, condition));
    return choose(builder, condition, if_true, widen(builder, op.region(1), {}, others));
  }

  /// Repeats `step` while any element of the mask that leads `state` is set. The others keep their state.
  static Values repeat(Builder& builder, const Values& state,
                       const std::function<Values(Builder&, Values)>& step) {
    Op& loop = builder.create(Opcode::While, state);
    Block& test = loop.add_region();
    Block& body = loop.add_region();
    Values tested;
    Values current;
    for (const Value* value : state) {
      tested.push_back(test.add_argument(value->type));
      current.push_back(body.add_argument(value->type));
      loop.add_result(value->type);
    }
    Builder in_test(test, builder.location);
    tested.insert(tested.begin(), any(in_test, tested[0]));
    in_test.create(Opcode::Condition, tested);
    Builder in_body(body, builder.location);
    in_body.create(Opcode::Yield, choose(in_body, current[0], step(in_body, current), current));
    return loop.result_values();
  }

  Values for_loop(Builder& builder, const Op& op, const Values& operands, Value* active) {
    // The state is (active, index, carried values...).
    Values state(operands.begin() + 1, operands.end());
    state[0] = builder.binary(Opcode::And, active, builder.compare("slt", operands[0], operands[1]));
    state[1] = operands[0];
    state = repeat(builder, state, [&](Builder& body, Values now) {
      Values next = widen(body, op.region(), {now.begin() + 1, now.end()}, now[0]);
      Value* index = body.binary(Opcode::Add, now[1], operands[2]);
      next.insert(next.begin(), {body.compare("slt", index, operands[1]), index});
      return next;
    });
    return {state.begin() + 2, state.end()};
  }

  Values while_loop(Builder& builder, const Op& op, const Values& operands, Value* active) {
    // The state is what the first region hands on: (go on, values...).
    Values state = widen(builder, op.region(0), operands, active);
    state[0] = builder.binary(Opcode::And, active, state[0]);
    state = repeat(builder, state, [&](Builder& body, Values now) {
      return widen(body, op.region(0), widen(body, op.region(1), {now.begin() + 1, now.end()}, now[0]),
                   now[0]);
    });
    return {state.begin() + 1, state.end()};
  }

  const Source& source_;
  Shape shape_;
  ValueMap wide_;
};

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
  const Shape shape = {first.elements() / pack};

  Values tiles;
  for (Value* operand : source.operands()) {
    source.require(operand->type.shape == first.shape, "the operands must have one shape");
    for (Value* hand : deal(builder, operand, pack)) tiles.push_back(hand);
  }
  Values captured;
  const Kernel function = read_function(source, tiles, captured);
  for (Value* scalar : captured) tiles.push_back(builder.splat(scalar, shape));

  Builder inner = builder;
  Value* everywhere = builder.integer(Type::of(Scalar::I1, shape), 1);
  const Values hands = Widener(source, shape[0]).widen(inner, *function.body, tiles, everywhere);
  source.require(hands.size() == source.op.results.size() * pack,
                 "the region must give 'pack' values a result");
  Values results;
  for (auto hand = hands.begin(); hand != hands.end(); hand += pack)
    results.push_back(reshape(builder, collect(builder, {hand, hand + pack}), first.shape));
  return results;
}

}  // namespace tilewright::ttir
