#include "ir/widen.h"

#include "support/limits.h"

namespace tilewright {
namespace {

class Widener {
 public:
  explicit Widener(Shape shape) : shape_(std::move(shape)) {}

  /// Appends the wide form of `block`, and gives the operands of its terminator.
  Values widen(Builder& builder, const Block& block, const Values& arguments, Value* active) {
    for (size_t i = 0; i < arguments.size(); ++i) wide_[block.argument(i)] = arguments[i];
    for (const auto& op : block.ops) {
      builder.location = op->location;
      // The test of a `while` is widened twice, at each level of a nest.
      kOpLimit.check(++ops_, op->location);
      Values operands;
      for (Value* operand : op->operands) {
        const auto found = wide_.find(operand);
        operands.push_back(found != wide_.end() ? found->second : builder.splat(operand, shape_));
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
      if (!result->type.is_scalar()) refuse(op, "a tensor");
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
      case Opcode::AtomicLoad:
      case Opcode::Load: operands[1] = builder.binary(Opcode::And, operands[1], active); break;
      case Opcode::Assert:
        operands[0] = builder.binary(Opcode::Or, operands[0], negate(builder, active));
        break;
      case Opcode::Print:
        if (constant_integer(*active) != 1) refuse(op, "a conditional print");
        break;
      default:
        if (!op.has(kElementwise) && !(op.opcode == Opcode::InlineAsm && op.integer("pack") == 1))
          refuse(op, cat("'", op.name(), "'"));
        if (!can_speculate(op) && constant_integer(*active) != 1)
          refuse(op, "conditional inline PTX that accesses memory");
    }
    Op& wide = builder.create(op.opcode, std::move(operands), types, op.attributes);
    make_total(wide);
    return wide.result_values();
  }

  [[noreturn]] static void refuse(const Op& op, const std::string& what) {
    throw Unsupported(op.location, what + " is not supported in a function that is applied to each element");
  }

  static Value* negate(Builder& builder, Value* mask) {
    return builder.binary(Opcode::Xor, mask, builder.integer(mask->type, 1));
  }

  static Values choose(Builder& builder, Value* mask, Values if_true, const Values& if_false) {
    for (size_t i = 0; i < if_true.size(); ++i)
      if_true[i] = builder.value(Opcode::Select, {mask, if_true[i], if_false[i]}, if_true[i]->type);
    return if_true;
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
    tested.insert(tested.begin(), any_of(in_test, tested[0]));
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

  Shape shape_;
  ValueMap wide_;
  size_t ops_ = 0;
};

}  // namespace

Value* reduce_all(Builder& builder, Opcode opcode, Value* tile) {
  const Type element = tile->type.element();
  if (tile->type.is_scalar()) return tile;
  if (tile->type.rank() > 1)
    tile = builder.value(Opcode::Reshape, {tile}, element.with_shape({tile->type.elements()}));
  Op& reduce = builder.create(Opcode::Reduce, {tile}, {element}, {{"axis", int64_t{0}}});
  Block& block = reduce.add_region();
  Builder inner(block, builder.location);
  Value* left = block.add_argument(element);
  inner.create(Opcode::Yield, {inner.binary(opcode, left, block.add_argument(element))});
  return reduce.result();
}

Values widen(Builder builder, const Block& block, const Values& arguments, Value* active) {
  return Widener(active->type.shape).widen(builder, block, arguments, active);
}

}  // namespace tilewright
