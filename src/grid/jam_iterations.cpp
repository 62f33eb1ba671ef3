#include "grid/jam_iterations.h"

#include <algorithm>

#include "analysis/dots.h"
#include "analysis/effects.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "grid/count_loops.h"
#include "grid/members.h"
#include "grid/parts.h"
#include "passes/simplify.h"

namespace tilewright {
namespace {

/// Triton's default for how many fp8 products may be summed in few bits. It means all.
constexpr int64_t kNoLimit = int64_t{1} << 30;
constexpr const char* kWholeSteps = "whole-steps";

/// What an iteration computes for `value`, if that needs nothing of earlier ones but their number.
std::optional<Slice> independent_slice(const Value& value, const Op& loop) {
  bool recurs = false;
  Slice slice([&](const Value& each) {
    if (each.block == &loop.region()) recurs |= !is_induction(each);
    return each.block == &loop.region() || !defined_inside(each, loop);
  });
  slice.add(value);
  const auto holds_control_flow = [&](const Op& op) { return is_control_flow(op) && op.is_inside(loop); };
  if (recurs || slice.find(holds_control_flow) != nullptr) return std::nullopt;
  return slice;
}

bool has_exact_chain(const Op& dot) {
  const Type& a = dot.operands[0]->type;
  if (a.rank() != 2 || a.shape[1] * a.element_bytes() < kBytesOfDepth ||
      dot.result()->type.element_bytes() != 4)
    return false;
  if (a.element_bytes() == 4) return dot.attributes.contains("precision") && dot.text("precision") == "tf32";
  if (a.element_bytes() == 1 && a.is_float())
    return !dot.attributes.contains("imprecise") || dot.integer("imprecise") >= kNoLimit;
  return a.is_float() ? a.element_bytes() == 2 : a.scalar == Scalar::I8;
}

std::vector<Op*> loops_where(const Kernel& kernel, bool (*test)(const Op&), const char* otherwise) {
  std::vector<Op*> loops = all_ops(*kernel.body);
  std::erase_if(loops, [&](const Op* op) { return !test(*op); });
  if (loops.empty()) throw Refusal{otherwise};
  return loops;
}

std::vector<Op*> chains_in(const Kernel& kernel) {
  return loops_where(kernel, is_chain_of_dots, "no loop only adds dots to accumulators");
}

std::vector<Op*> dots_of(const Op& loop) {
  std::vector<Op*> dots;
  for (const Value* next : loop.region().terminator().operands)
    if (next->is(Opcode::Dot)) dots.push_back(next->op);
  return dots;
}

ExprId bound_on_trips(const Op& loop, TiledKernel& tiled) {
  const auto trips = tiled.host.range_of(*loop.operands[1]);
  if (!trips) throw Refusal{cat("the host cannot bound the length of the loop", on_line(loop))};
  return *trips;
}

/// Whether a guard, which it then adds, shows that the loop runs a multiple of `factor` times.
bool assume_whole_steps(const Op& loop, TiledKernel& tiled, int64_t factor) {
  const Value& trips = *loop.operands[1];
  if (constant_integer(trips) || !is_launch_constant(trips) || !tiled.host.allows(kWholeSteps)) return false;
  tiled.host.add({Guard::Kind::Multiple, bound_on_trips(loop, tiled), factor, 0, kWholeSteps,
                  cat(loop.location.prefix(), "the loop runs a multiple of ", factor, " times")});
  return true;
}

/// Gives a new value that the loop's body reads in place of its index.
Value* replace_index(Op& loop, const std::function<Value*(Builder&, Value*)>& make) {
  Value* index = loop.region().argument(0);
  const Uses uses(loop.region());
  Builder builder = Builder::before(*loop.region().ops.front());
  Value* replacement = make(builder, index);
  for (const Use& use : uses.of(index)) use.op->operands[use.operand] = replacement;
  return replacement;
}

bool is_zero_where_masked(const Value* tile) {
  using enum Opcode;
  while (tile->is(Transpose) || tile->is(FCast) || tile->is(SToF) || tile->is(UToF))
    tile = tile->op->operands[0];
  return tile->is(Load) && is_zero(*tile->op->operands[2]);
}

/// A bound on the loop's iterations. To zero a computed operand would cost every step a test, and keep it out
/// of wgmma's registers. So then a guard shows that the steps are whole, and no iteration is missing.
Value* first_missing(Op& loop, TiledKernel& tiled, int64_t factor) {
  Value* trips = loop.operands[1];
  const auto is_computed = [](const Op* dot) {
    return !is_zero_where_masked(dot->operands[0]) || !is_zero_where_masked(dot->operands[1]);
  };
  if (std::ranges::none_of(dots_of(loop), is_computed) || !assume_whole_steps(loop, tiled, factor))
    return trips;
  return Builder::before(loop).integer(trips->type, INT32_MAX / factor * factor);
}

// The iterations that the last step lacks add products of zeros.
void deepen(Op& loop, TiledKernel& tiled, int64_t factor) {
  count_iterations(loop);
  Value* member = replace_index(loop, [](Builder& builder, Value* index) {
    return builder.binary(Opcode::Add, index, builder.zero(index->type));
  });
  const ExprId most = bound_on_trips(loop, tiled);
  Members members(tiled,
                  {member, loop.region().argument(0), first_missing(loop, tiled, factor), most, factor});
  for (Op* dot : dots_of(loop)) {
    for (const int side : {0, 1}) {
      Value* operand = dot->operands[side];
      Value* deep = members.resized(operand, 1 - side);
      Value* exists = members.active_at(*dot, operand->type, 1 - side);
      Builder builder = Builder::before(*dot);
      if (!is_zero_where_masked(operand) || !members.varies(operand))
        deep = builder.value(Opcode::Select, {exists, deep, builder.zero(deep->type)}, deep->type);
      dot->operands[side] = deep;
    }
  }
  loop.operands[2] = Builder::before(loop).integer(member->type, factor);
  members.finish();
}

void cut(Op& loop, TiledKernel& tiled, int64_t factor) {
  count_iterations(loop);
  tiled.require(bound_on_trips(loop, tiled), 0, INT32_MAX / factor,
                "the shorter steps can be counted in 32 bits");
  Builder before = Builder::before(loop);
  Value* parts_in_step = before.integer(loop.operands[1]->type, factor);
  loop.operands[1] = before.binary(Opcode::Mul, loop.operands[1], parts_in_step);
  Value* part = nullptr;
  replace_index(loop, [&](Builder& builder, Value* index) {
    part = builder.resize(builder.binary(Opcode::RemS, index, parts_in_step), Scalar::I32);
    return builder.binary(Opcode::DivS, index, parts_in_step);
  });
  // Ranges from outside the loop could not read the part's number.
  for (Op* dot : dots_of(loop)) {
    const Type& a = dot->operands[0]->type;
    if (a.shape[1] * a.element_bytes() < factor * kBytesOfDepth)
      throw Refusal{cat("the dot", on_line(*dot), " is too shallow to cut")};
    ValueMap copies;
    Builder builder = Builder::before(*dot);
    const std::function<Value*(Value*)> copy_inside = [&](Value* value) {
      if (!value->type.is_tensor() || copies.contains(value)) return mapped(copies, value);
      if (value->op == nullptr || !value->op->regions.empty() ||
          (value->op->has(kReads) && !defined_inside(*value, loop)))
        throw Refusal{cat("the dot", on_line(*dot), " reads a tile that is computed before its loop")};
      for (Value* operand : value->op->operands) copy_inside(operand);
      return builder.clone(*value->op, copies).result(value->index);
    };
    const Values whole{copy_inside(dot->operands[0]), copy_inside(dot->operands[1])};
    Parts parts(part, factor);
    for (const int side : {0, 1}) dot->operands[side] = parts.resized(whole[side], 1 - side);
  }
}

/// The ops of an iteration that may run before all of the ones before it.
std::unordered_set<const Op*> early_ops(const Op& loop, TiledKernel& tiled) {
  const Effects effects(tiled.kernel);
  const auto guards_of = [&](const Slice& slice) -> std::optional<std::vector<Guard>> {
    std::vector<Guard> guards;
    for (const Op* write : effects.accesses())
      for (const Op* read : slice.ops()) {
        if (!write->has(kWrites) || !write->is_inside(loop) || read->opcode != Opcode::Load ||
            !read->is_inside(loop))
          continue;
        const auto apart = effects.separate(*read, *write, tiled.host);
        if (!apart) return std::nullopt;
        guards.insert(guards.end(), apart->begin(), apart->end());
      }
    return guards;
  };
  std::unordered_set<const Op*> early;
  for (const auto& op : loop.region().ops) {
    const auto slice = op->opcode == Opcode::Load ? independent_slice(*op->result(), loop) : std::nullopt;
    const auto guards = slice ? guards_of(*slice) : std::nullopt;
    if (!slice || !guards) continue;
    for (const Guard& guard : *guards) tiled.host.add(guard);
    early.insert(slice->ops().begin(), slice->ops().end());
  }
  return early;
}

// The iterations that fill no whole step stay in the original loop, after the new one.
void jam(Op& loop, const std::unordered_set<const Op*>& early, int64_t factor, bool is_whole) {
  Builder before = Builder::before(loop);
  const Type counter = loop.operands[1]->type;
  Value* step = before.integer(counter, factor);
  const auto known = constant_integer(*loop.operands[1]);
  Value* whole = is_whole ? loop.operands[1]
                 : known
                     ? before.integer(counter, *known / factor * factor)
                     : before.binary(Opcode::Mul, before.binary(Opcode::DivS, loop.operands[1], step), step);
  Op& rest = divide_loop(loop, whole);
  rest.attributes.erase("num_stages");
  loop.operands[2] = step;

  Block& body = loop.region();
  std::vector<const Op*> original;
  for (const auto& op : body.ops) original.push_back(op.get());
  original.pop_back();
  Builder builder = Builder::before(body.terminator());
  std::vector<ValueMap> copies(factor);
  for (int64_t i = 0; i < factor; ++i)
    copies[i][body.argument(0)] = builder.binary(Opcode::Add, body.argument(0), builder.integer(counter, i));
  for (const Op* op : original)
    if (early.contains(op))
      for (ValueMap& each : copies) builder.clone(*op, each);

  Values carried;
  for (size_t i = 1; i < body.arguments.size(); ++i) carried.push_back(body.argument(i));
  for (ValueMap& each : copies) {
    for (size_t i = 0; i < carried.size(); ++i) each[body.argument(i + 1)] = carried[i];
    for (const Op* op : original)
      if (!early.contains(op)) builder.clone(*op, each);
    for (size_t i = 0; i < carried.size(); ++i) carried[i] = mapped(each, body.terminator().operands[i]);
  }
  body.terminator().operands = carried;
  body.ops.erase(body.ops.begin(), std::next(body.ops.begin(), std::ssize(original)));
  if (is_whole || (known && *known % factor == 0)) {
    ValueMap results;
    for (const auto& result : rest.results) results[result.get()] = loop.result(result->index);
    replace_uses(*loop.parent, results);
    rest.erase();
  }
}

}  // namespace

bool is_chain_of_dots(const Op& op) {
  if (op.opcode != Opcode::For) return false;
  const Block& body = op.region();
  const std::vector<Op*> ops = all_ops(body);
  if (std::ranges::any_of(ops, [](const Op* each) { return has_effect(*each) || is_control_flow(*each); }))
    return false;
  int64_t dots = 0;
  for (const auto& argument : body.arguments) {
    if (is_induction(*argument)) continue;
    const Value* next = body.terminator().operands[argument->index - 1];
    if (!next->is(Opcode::Dot) || next->op->operands[2] != argument.get() || !has_exact_chain(*next->op) ||
        !independent_slice(*next->op->operands[0], op) || !independent_slice(*next->op->operands[1], op))
      return false;
    // Adding zeros would change the sign of a zero that it started from.
    if (next->type.is_float() && !is_zero(*op.operands[kLoopBounds + argument->index - 1])) return false;
    ++dots;
  }
  return dots > 0 && dots == std::ranges::count(ops, Opcode::Dot, &Op::opcode);
}

bool is_stream_of_loads(const Op& op) {
  if (op.opcode != Opcode::For || op.attributes.contains("num_stages") || !is_innermost_loop(op) ||
      holds_dot(op.region()))
    return false;
  const auto stops_loads = [](const Op* each) { return has_effect(*each) && each->opcode != Opcode::Store; };
  return std::ranges::none_of(all_ops(op.region()), stops_loads) &&
         std::ranges::any_of(op.region().ops, [&](const auto& each) {
           return each->opcode == Opcode::Load && independent_slice(*each->result(), op).has_value();
         });
}

bool is_rescaled_product(const Op& op) {
  if (op.opcode != Opcode::For) return false;
  const std::vector<Op*> ops = all_ops(op.region());
  const auto is_busy = [](const Op* each) { return has_effect(*each) || !each->regions.empty(); };
  if (std::ranges::any_of(ops, is_busy) || std::ranges::count(ops, Opcode::Dot, &Op::opcode) != 1)
    return false;
  const Op& dot = **std::ranges::find(ops, Opcode::Dot, &Op::opcode);
  return is_zero(*dot.operands[2]) && untransposed(dot.operands[0])->is(Opcode::Load) &&
         untransposed(dot.operands[1])->is(Opcode::Load);
}

void deepen_dots(TiledKernel& tiled, int64_t factor) {
  for (Op* loop : chains_in(tiled.kernel)) deepen(*loop, tiled, factor);
  simplify(tiled.kernel);
}

void cut_dots(TiledKernel& tiled, int64_t factor) {
  for (Op* loop : chains_in(tiled.kernel)) cut(*loop, tiled, factor);
  simplify(tiled.kernel);
}

void jam_loads(TiledKernel& tiled, int64_t factor, int64_t stages) {
  bool jammed = false;
  for (Op* loop : loops_where(
           tiled.kernel, [](const Op& op) { return is_stream_of_loads(op) || is_rescaled_product(op); },
           "no loop has loads or dots that could start early")) {
    count_iterations(*loop);
    const auto early = early_ops(*loop, tiled);
    if (early.empty()) continue;
    if (stages > 1) loop->attributes["num_stages"] = stages;
    const bool multiplies = factor > 1 && holds_dot(loop->region());
    if (factor > 1) jam(*loop, early, factor, multiplies && assume_whole_steps(*loop, tiled, factor));
    if (multiplies) loop->attributes["jammed"] = int64_t{1};
    jammed = true;
  }
  if (!jammed) throw Refusal{"the stores of one iteration may change what the next loads"};
  simplify(tiled.kernel);
}

}  // namespace tilewright
