// expand_whole_tiles.cpp: gathers, histograms, and the combiners of reductions and scans.
#include <algorithm>
#include <limits>

#include "analysis/uses.h"
#include "ir/floats.h"
#include "ir/widen.h"
#include "tileir/expand.h"

namespace tilewright::tileir {
namespace {

/// The most elements that a histogram compares at once. The assembler's time grows faster than a tile does.
constexpr int64_t kMostComparisons = 1 << 14;

/// Applies `step(index, value)` for each index below `count`.
Term repeat(int64_t count, Term first, const std::function<Term(Term, Term)>& step) {
  Builder& builder = first.builder();
  Op& loop = builder.create(Opcode::For, {builder.i32(0), builder.i32(count), builder.i32(1), first},
                            {first.type()});
  Builder inside(loop.add_region(), builder.location);
  const Term index(inside, loop.region().add_argument(Type::of(Scalar::I32)));
  inside.create(Opcode::Yield, {step(index, index.with(loop.region().add_argument(first.type())))});
  return first.with(loop.result());
}

/// Offers each slice of the source in turn to all who want it.
Term gather(Builder& builder, const Op& op) {
  const Type& type = op.result()->type;
  const int64_t axis = op.integer("axis");
  const Term wanted = Term(builder, op.operands[1]).to(Scalar::I32, false);
  Shape thin = type.shape;
  thin[axis] = 1;
  return repeat(
      op.operands[0]->type.shape[axis], wanted.with(builder.zero(type)), [&](Term index, Term result) {
        Value* slice = index.builder().value(Opcode::Gather, {op.operands[0], index.broadcast(thin)},
                                             type.with_shape(thin), op.attributes);
        return (index.broadcast(type.shape) == wanted)
            .choose(index.with(slice).broadcast(type.shape), result);
      });
}

Term histogram(Builder& builder, const Op& op) {
  const int64_t bins = op.result()->type.elements();
  const Term given = Term(builder, op.operands[0]).flat();
  const Term wide = given.type().scalar == Scalar::I64 ? given : given.to(Scalar::I32, false);
  const Term values = given.with(op.operands[1]).flat().choose(wide, wide.integer(-1));
  const int64_t group = std::clamp<int64_t>(kMostComparisons / values.shape()[0], 1, bins);
  const Shape pairs{group, values.shape()[0]};
  const Term groups = iota(builder, bins) / static_cast<double>(group);
  return repeat(bins / group, groups.integer(0), [&](Term index, Term counts) {
    const Term numbers =
        (index * static_cast<double>(group)).broadcast({group}) + iota(index.builder(), group);
    const Term hits =
        numbers.to(values.type().scalar).spread(0, pairs) == index.with(values).spread(1, pairs);
    const Term sums = hits.to(Scalar::I32, false).reduce(Opcode::Add, 1);
    return (index.broadcast({bins}) == groups).choose(sums.repeat({bins}, true), counts);
  });
}

// ---- Identities. A GPU may combine any element with one, so a stand-in would change the result. ----

std::optional<int64_t> identity_of(Opcode opcode, Scalar scalar) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto real = [&](double number) { return static_cast<int64_t>(encode_float(scalar, number)); };
  const uint64_t top = uint64_t{1} << (bits_of(scalar) - 1);
  switch (opcode) {
    case Opcode::Add:
    case Opcode::Or:
    case Opcode::Xor:
    case Opcode::MaxU: return 0;
    case Opcode::Mul: return 1;
    case Opcode::And:
    case Opcode::MinU: return static_cast<int64_t>(2 * top - 1);
    case Opcode::MinS: return static_cast<int64_t>(top - 1);
    case Opcode::MaxS: return static_cast<int64_t>(top);
    case Opcode::FAdd: return real(-0.0);
    case Opcode::FMul: return real(1);
    case Opcode::FMin:
    case Opcode::FMax: return real(std::numeric_limits<double>::quiet_NaN());
    case Opcode::FMinimum: return real(kInfinity);
    case Opcode::FMaximum: return real(-kInfinity);
    default: return std::nullopt;
  }
}

/// Known where each result is one op on its own two arguments.
std::optional<Shape> identities_of(const Op& op) {
  const Block& body = op.region();
  Shape identities;
  for (const Value* result : body.terminator().operands) {
    const Values own{body.argument(identities.size()), body.argument(identities.size() + op.operands.size())};
    if (result->op == nullptr || !std::ranges::is_permutation(result->op->operands, own)) return std::nullopt;
    const std::optional<int64_t> identity = identity_of(result->op->opcode, result->type.scalar);
    if (!identity) return std::nullopt;
    identities.push_back(*identity);
  }
  return identities;
}

/// Adds a last operand to a reduction or a scan, an i32 that is `first` everywhere. Gives its two arguments
/// in the combiner, which has yet to yield a result for it.
std::pair<Value*, Value*> add_operand(Builder& builder, Op& op, int64_t first) {
  const auto count = static_cast<int>(op.operands.size());
  const Type flag = Type::of(Scalar::I32);
  op.operands.push_back(builder.integer(flag.with_shape(op.operands[0]->type.shape), first));
  op.add_result(flag.with_shape(op.result()->type.shape));
  Block& body = op.region();
  Value* left = body.add_argument(flag);
  Value* right = body.add_argument(flag);
  std::rotate(body.arguments.begin() + count, body.arguments.end() - 2, body.arguments.end() - 1);
  for (size_t i = 0; i < body.arguments.size(); ++i) body.argument(i)->index = static_cast<int>(i);
  return {left, right};
}

/// Gives every element a flag that says that it is real. Zeros, whose flag is off, are then an identity.
void add_flags(Builder& builder, Op& op) {
  const size_t count = op.operands.size();
  const auto [has_left, has_right] = add_operand(builder, op, 1);
  const Block& body = op.region();
  Builder inside = Builder::before(body.terminator());
  const Term left(inside, has_left);
  const Term right(inside, has_right);
  Values& results = body.terminator().operands;
  for (size_t i = 0; i < count; ++i)
    results[i] =
        (left != 0).choose((right != 0).choose(results[i], body.argument(i)), body.argument(count + 1 + i));
  results.push_back(left | right);
  op.attributes["identities"] = Shape(count + 1);
}

// ---- Combiners, which must be pure functions of numbers ----

/// A combiner may hold no control flow, so both sides of each `if` run and a select chooses.
void flatten_branches(Op& op) {
  Block& flat = op.add_region();
  Values arguments;
  for (const auto& argument : op.region().arguments) arguments.push_back(flat.add_argument(argument->type));
  Builder inside(flat, op.location);
  inside.create(Opcode::Yield,
                widen(inside, op.region(), arguments, inside.integer(Type::of(Scalar::I1), 1)));
  op.regions.erase(op.regions.begin());
}

/// The combiner carries the number of an assert that has failed, or 0, and the asserts follow the whole op.
void move_asserts_out(Builder& builder, Op& op) {
  std::vector<Op*> asserts = all_ops(op.region());
  std::erase_if(asserts, [](const Op* inner) { return inner->opcode != Opcode::Assert; });
  if (asserts.empty()) return;
  const auto [left, right] = add_operand(builder, op, 0);
  Op& yield = op.region().terminator();
  Builder inside = Builder::before(yield);
  Builder after = Builder::after(op);
  Term failed(inside, left);
  failed = (failed != 0).choose(left, right);
  const Term outcome(after, op.results.back().get());
  for (int64_t number = 0; Op * check : asserts) {
    ++number;
    failed = ((failed != 0) | failed.with(check->operands[0])).choose(failed, failed.integer(number));
    after.location = check->location;
    after.create(Opcode::Assert, {outcome != outcome.integer(number)}, {}, check->attributes);
    check->erase();
  }
  yield.operands.push_back(failed);
}

bool needs_bits(const Value* operand) {
  return operand->type.pointer || (operand->type.is_float() && operand->type.element_bytes() == 1);
}

/// The same op with integers in place of pointers and fp8, which Tile IR does not reduce or scan.
Values combine_bits(Builder& builder, const Op& op) {
  const auto carrier = [](Term value) { return needs_bits(value) ? value.bits() : value; };
  Values operands;
  std::vector<Type> types;
  for (Value* operand : op.operands) {
    operands.push_back(carrier({builder, operand}));
    types.push_back(operands.back()->type.with_shape(op.result()->type.shape));
  }
  Op& combined = builder.create(op.opcode, operands, types, op.attributes);
  Builder inside(combined.add_region(), op.location);
  ValueMap map;
  for (const auto& argument : op.region().arguments) {
    Value* bits = combined.region().add_argument(types[argument->index % types.size()].element());
    map[argument.get()] = Term(inside, bits).from_bits(argument->type);
  }
  for (const auto& inner : op.region().ops)
    if (!inner->has(kTerminator)) inside.clone(*inner, map);
  Values yielded;
  Values results;
  for (const auto& result : op.results) {
    yielded.push_back(carrier({inside, mapped(map, op.region().terminator().operands[result->index])}));
    results.push_back(Term(builder, combined.result(result->index)).from_bits(result->type));
  }
  inside.create(Opcode::Yield, yielded);
  return results;
}

void give_identities(Builder& builder, Op& op) {
  walk(op.region(), [](const Op& inner) {
    if ((inner.has(kReads | kWrites | kOrders | kEffect) && inner.opcode != Opcode::Assert) || is_loop(inner))
      throw Unsupported(inner.location, cat("the tileir backend cannot compile '", inner.name(),
                                            "' inside a reduction or a scan"));
  });
  flatten_branches(op);
  move_asserts_out(builder, op);
  if (std::optional<Shape> identities = identities_of(op))
    op.attributes["identities"] = *std::move(identities);
  else
    add_flags(builder, op);
}

}  // namespace

std::optional<Values> expand_whole_tiles(Builder& builder, Op& op) {
  if (op.opcode == Opcode::Histogram) return Values{histogram(builder, op)};
  if (op.opcode == Opcode::Gather) {
    const Value& indices = *op.operands[1];
    const bool picks_a_slice = indices.is(Opcode::Splat) && indices.type.shape[op.integer("axis")] == 1 &&
                               indices.type.scalar == Scalar::I32;
    if (!picks_a_slice) return Values{gather(builder, op)};
  }
  if ((op.opcode != Opcode::Reduce && op.opcode != Opcode::Scan) || op.attributes.contains("identities"))
    return std::nullopt;
  if (std::ranges::any_of(op.operands, needs_bits)) return combine_bits(builder, op);
  give_identities(builder, op);
  return std::nullopt;
}

}  // namespace tilewright::tileir
