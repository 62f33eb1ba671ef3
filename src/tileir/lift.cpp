// lift.cpp: values, control flow and combiners.
#include <algorithm>

#include "ir/verify.h"
#include "ir/widen.h"
#include "tileir/bytecode.h"
#include "tileir/lifter.h"

namespace tilewright::tileir {
namespace {

Unsupported unsupported(const Lifting& at, const std::string& message) {
  return at.op.location.known() ? Unsupported(at.op.location, message)
                                : Unsupported(at_byte(at.state.file, at.op.offset, message));
}

}  // namespace

void Lifting::fail(const std::string& what) const {
  throw UserError(at_byte(state.file, op.offset, cat(name_of(op.code), ": ", what)));
}

void Lifting::refuse(const std::string& what) const {
  throw unsupported(*this, what + " in Tile IR is not supported");
}

void Lifting::check(const Limit& limit, size_t amount) const {
  if (amount > static_cast<size_t>(limit.most)) throw unsupported(*this, limit.message());
}

Type Lifting::type_of(Id id) const {
  const TileType& type = tile_type(id);
  require(type.kind == TileType::Kind::Tile, "needs a tile");
  if (type.element == Element::I4 || type.element == Element::E5M3)
    refuse("an element of type i4 or f8E5M3FNU");
  if (type.pointer && bits_of(type.element) == 4) refuse("a pointer to 4-bit numbers");
  return (type.pointer ? Type::pointer_to : Type::of)(holder_of(type.element), type.shape);
}

Term Lifting::value(Id id) const {
  require(state.values[id] != nullptr, "needs a tile");
  return {builder, state.values[id]};
}

Values Lifting::values(const std::vector<Id>& ids, size_t first) const {
  Values tiles;
  for (size_t i = first; i < ids.size(); ++i)
    if (tile_type(ids[i]).kind != TileType::Kind::Token) tiles.push_back(value(ids[i]));
  return tiles;
}

void Lifting::define(const std::vector<Id>& ids, const Values& values) const {
  size_t next = 0;
  for (const Id id : ids) {
    if (tile_type(id).kind != TileType::Kind::Tile) continue;
    require(next < values.size() && values[next]->type == type_of(id), "the types do not go together");
    state.values[id] = values[next++];
  }
}

void Lifting::check(Value* condition, const std::string& message) const {
  builder.create(Opcode::Assert, {condition}, {}, {{"message", message}});
}

namespace {

using Types = std::vector<Type>;

Types types_of(const Lifting& at, const std::vector<Id>& ids) {
  Types types;
  for (const Id id : ids)
    if (at.tile_type(id).kind != TileType::Kind::Token) types.push_back(at.type_of(id));
  return types;
}

template <class List>
List concatenated(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values zeros(Builder& builder, const Types& types) {
  Values values;
  for (const Type& type : types) values.push_back(builder.zero(type));
  return values;
}

Values add_arguments(Block& block, const Types& types) {
  Values arguments;
  for (const Type& type : types) arguments.push_back(block.add_argument(type));
  return arguments;
}

/// What the jumps in one loop, or in the kernel's body, may hand on. It travels through `if`s as a record:
/// whether control jumped, whether it goes on to another iteration, the carried values and the results.
struct Target {
  Code owner = Code::Return;  ///< For, Loop, Reduce, or Return for the kernel itself.
  Types carried;
  Types results;

  Types record() const {
    return concatenated(concatenated(Types(2, Type::of(Scalar::I1)), carried), results);
  }
};

/// How a run of instructions ends.
struct Flow {
  Values yielded;
  Values record;  ///< Empty if control cannot have jumped.
};

class RegionLifter {
 public:
  RegionLifter(Lifted& state, Target target) : state_(state), target_(std::move(target)) {}

  /// Lifts `region` from instruction `first` on. If it yields, it must yield `yields`.
  Flow run(Builder builder, const Region& region, const Types& yields, size_t first = 0) const {
    for (size_t i = first; i < region.instructions.size(); ++i) {
      const Instruction& op = region.instructions[i];
      builder.location = op.location;
      const Lifting at{state_, op, builder};
      if (op.code == Code::Yield) return {checked(at, yields), {}};
      if (op.jumps()) return {zeros(builder, yields), jump(at)};
      if (op.code != Code::If) {
        lift_one(at);
      } else if (const Values record = branch(at); !record.empty()) {
        at.check(kNestingLimit, ++state_.depth);
        Flow rest = choose(builder, record[0], yields, true, [&](Builder inside, bool jumped) {
          return jumped ? Flow{zeros(inside, yields), record} : run(inside, region, yields, i + 1);
        });
        --state_.depth;
        return rest;
      }
    }
    return {};
  }

 private:
  static Values checked(const Lifting& at, const Types& types) {
    Values values = at.values(at.op.operands);
    at.require(std::ranges::equal(values, types, {}, &Value::type), "hands on values of the wrong types");
    return values;
  }

  Values jump(const Lifting& at) const {
    const Code code = at.op.code;
    if (code == Code::Return && target_.owner != code) at.refuse("a return from inside a loop");
    at.require(code == Code::Return || target_.owner == Code::Loop ||
                   (code == Code::Continue && target_.owner == Code::For),
               "is not inside its loop");
    const bool goes_on = code == Code::Continue;
    const Type flag = Type::of(Scalar::I1);
    Values record{at.builder.integer(flag, 1), at.builder.integer(flag, goes_on ? 1 : 0)};
    record =
        concatenated(record, goes_on ? checked(at, target_.carried) : zeros(at.builder, target_.carried));
    return concatenated(record, goes_on ? zeros(at.builder, target_.results) : checked(at, target_.results));
  }

  Flow choose(Builder& builder, Value* condition, const Types& yields, bool jumps,
              const std::function<Flow(Builder, bool)>& side) const {
    const Types record = jumps ? target_.record() : Types{};
    Op& choice = builder.create(Opcode::If, {condition}, concatenated(yields, record));
    for (const bool taken : {true, false}) {
      Builder inside(choice.add_region(), builder.location);
      const Flow flow = side(inside, taken);
      inside.create(Opcode::Yield,
                    concatenated(flow.yielded, flow.record.empty() ? zeros(inside, record) : flow.record));
    }
    const Values results = choice.result_values();
    const auto middle = results.begin() + std::ssize(yields);
    return {{results.begin(), middle}, {middle, results.end()}};
  }

  /// Gives the record of an `if`.
  Values branch(const Lifting& at) const {
    const Types yields = types_of(at, at.op.results);
    const Flow flow =
        choose(at.builder, at.operand(0), yields, may_jump(at.op), [&](Builder inside, bool taken) {
          return run(std::move(inside), at.op.regions[taken ? 0 : 1], yields);
        });
    at.define(at.op.results, flow.yielded);
    return flow.record;
  }

  /// Lifts the body of a loop, and gives its record.
  Values iterate(const Lifting& at, Block& block, const Target& target) const {
    const Region& body = at.op.regions[0];
    at.define(body.arguments, add_arguments(block, types_of(at, body.arguments)));
    const Flow flow = RegionLifter(state_, target).run(Builder(block), body, {});
    at.require(!flow.record.empty(), "the body must end in a continue or a break");
    return flow.record;
  }

  Values for_loop(const Lifting& at) const {
    Values operands = at.values(at.op.operands);
    at.require(operands.size() >= 3, "needs bounds and a step");
    // Flipping the top bit turns an unsigned order into the signed one.
    const bool is_unsigned = at.op.flags != 0;
    const int64_t top = static_cast<int64_t>(uint64_t{1} << (bits_of(operands[0]->type.scalar) - 1));
    for (size_t i = 0; is_unsigned && i < 2; ++i) operands[i] = at.operand(i) ^ top;

    const Target target{Code::For, types_of(at, at.op.results), {}};
    Op& loop = at.builder.create(Opcode::For, operands, target.carried);
    const Values record = iterate(at, loop.add_region(), target);
    Builder(loop.region(), at.op.location).create(Opcode::Yield, {record.begin() + 2, record.end()});
    if (is_unsigned) {
      Value* index = loop.region().arguments.at(0).get();
      Builder start = Builder::before(*loop.region().ops.front());
      Value* flipped = Term(start, index) ^ top;
      replace_uses(loop.region(), {{index, flipped}});
      flipped->op->operands[0] = index;
    }
    return loop.result_values();
  }

  Values loop(const Lifting& at) const {
    const Target target{Code::Loop, types_of(at, at.op.regions[0].arguments), types_of(at, at.op.results)};
    const Types handed = concatenated(target.carried, target.results);
    Op& loop = at.builder.create(Opcode::While, at.values(at.op.operands), handed);
    const Values record = iterate(at, loop.add_region(), target);
    Builder(loop.region(), at.op.location).create(Opcode::Condition, {record.begin() + 1, record.end()});
    Values next = add_arguments(loop.add_region(), handed);
    next.resize(target.carried.size());
    Builder(loop.region(1), at.op.location).create(Opcode::Yield, next);
    const Values results = loop.result_values();
    return {results.begin() + std::ssize(next), results.end()};
  }

  Values combine(const Lifting& at) const {
    const Region& body = at.op.regions[0];
    const size_t count = at.op.operands.size();
    at.require(count > 0 && body.arguments.size() == 2 * count && at.op.identities.size() == count,
               "needs two arguments and an identity for each operand");
    Op& op =
        at.builder.create(at.op.code == Code::Scan ? Opcode::Scan : Opcode::Reduce, at.values(at.op.operands),
                          types_of(at, at.op.results), {{"axis", static_cast<int64_t>(at.op.axis)}});
    if (at.op.reverse != 0) op.attributes["reverse"] = int64_t{1};
    std::vector<Id> arguments;
    for (size_t i = 0; i < 2 * count; ++i) arguments.push_back(body.arguments[i % count * 2 + i / count]);
    Types types = types_of(at, arguments);
    at.define(arguments, add_arguments(op.add_region(), types));
    types.resize(count);
    Builder inside(op.region(), at.op.location);
    inside.create(Opcode::Yield, RegionLifter(state_, {Code::Reduce}).run(inside, body, types).yielded);
    return state_.options.checked ? with_identities(at, op) : op.result_values();
  }

  static Values with_identities(const Lifting& at, const Op& op) {
    const Type mask = Type::of(Scalar::I1, {op.result()->type.elements()});
    Values sides;
    for (const Number& identity : at.op.identities)
      sides.push_back(constant_of(at.builder, identity).broadcast(mask.shape));
    for (Value* result : op.result_values()) sides.push_back(Term(at.builder, result).flat());
    Values results = widen(at.builder, op.region(), sides, at.builder.integer(mask, 1));
    for (Value*& result : results) result = Term(at.builder, result).reshape(op.result()->type.shape);
    return results;
  }

  Values results_of(const Lifting& at) const {
    if (at.op.code == Code::For) return for_loop(at);
    if (at.op.code == Code::Loop) return loop(at);
    if (at.op.code == Code::Reduce || at.op.code == Code::Scan) return combine(at);
    for (const auto part : {lift_shapes, lift_memory, lift_arithmetic})
      if (std::optional<Values> results = part(at)) return *std::move(results);
    at.refuse(cat("'", name_of(at.op.code), "'"));
  }

  void lift_one(const Lifting& at) const {
    try {
      at.define(at.op.results, results_of(at));
    } catch (const std::out_of_range&) {
      at.fail("has too few operands, results or axes");
    }
  }

  Lifted& state_;
  Target target_;
};

Kernel lift_unverified(const Function& function, const std::string& file, LiftOptions options) {
  Lifted state{function, file, options, Values(function.types.size()), {}};
  Kernel kernel{function.name, function.location};
  Builder builder(*kernel.body, function.location);
  const Lifting at{state, function.body.instructions.front(), builder};
  for (const Id id : function.body.arguments) state.values[id] = kernel.body->add_argument(at.type_of(id));
  RegionLifter(state, {}).run(builder, function.body, {});
  builder.create(Opcode::Yield, {});

  kernel.divisors.assign(function.body.arguments.size(), 1);
  for (const Instruction& op : function.body.instructions) {
    if (may_jump(op)) break;
    const Value* value = op.code == Code::Assume ? state.values[op.operands[0]] : nullptr;
    if (value != nullptr && value->block == kernel.body.get())
      kernel.divisors[value->index] = std::max(kernel.divisors[value->index], op.claim.divisor);
  }
  return kernel;
}

void locate_by_offset(Region& region) {
  for (Instruction& op : region.instructions) {
    op.location = {"", static_cast<int>(op.offset)};
    for (Region& inner : op.regions) locate_by_offset(inner);
  }
}

}  // namespace

Kernel lift(const Function& function, const std::string& file, LiftOptions options) {
  // The checks copy combiners, which must be known to be valid by then.
  if (options.checked) lift(function, file, {});
  Kernel kernel = lift_unverified(function, file, options);
  if (!exceeds_limits(kernel) && !verify(kernel)) return kernel;
  // Again, with offsets for line numbers, to learn which op is at fault.
  Function marked = function;
  locate_by_offset(marked.body);
  kernel = lift_unverified(marked, file, options);
  if (const auto excess = exceeds_limits(kernel))
    throw Unsupported(at_byte(file, excess->op->location.line, excess->message));
  const Violation fault = verify(kernel).value_or(Violation{});
  const size_t offset =
      fault.op != nullptr ? fault.op->location.line : function.body.instructions.front().offset;
  throw UserError(at_byte(file, offset, fault.message));
}

}  // namespace tilewright::tileir
