#include "lower/prefetch_loops.h"

#include <algorithm>

#include "lower/channel_ops.h"
#include "passes/remove_dead_code.h"

namespace tilewright {
namespace {

/// The state of the copies: the iterations left, then the loop's index and carried values.
class Fetcher {
 public:
  Fetcher(const std::vector<const Op*>& loads, Op& loop, Value* ring)
      : loads_(loads), loop_(loop), ring_(ring) {
    for (const Op* load : loads) needed_.add(*load);
    for (const auto& argument : loop.region().arguments)
      if (argument->index == 0 || needed_.contains(*argument)) carried_.push_back(argument.get());
    for (const auto& op : loop.region().ops)
      if (needed_.contains(*op)) ops_.push_back(op.get());
  }

  /// The trip count is unsigned, so that no distance between the bounds overflows it.
  Values first_state(Builder& builder) const {
    Value* lower = loop_.operands[0];
    Value* upper = loop_.operands[1];
    Value* one = builder.integer(lower->type, 1);
    Value* last = builder.binary(Opcode::Sub, builder.binary(Opcode::Sub, upper, lower), one);
    Value* trips = builder.binary(Opcode::Add, builder.binary(Opcode::DivU, last, loop_.operands[2]), one);
    Values state{builder.value(Opcode::Select,
                               {builder.compare("slt", lower, upper), trips, builder.zero(lower->type)},
                               lower->type)};
    for (const Value* argument : carried_)
      state.push_back(loop_.operands[argument->index == 0 ? 0 : kLoopBounds + argument->index - 1]);
    return state;
  }

  Values step(Builder& builder, const Values& state) const {
    Value* more = builder.compare("ne", state[0], builder.zero(state[0]->type));
    Op& branch = builder.create(Opcode::If, {more}, types_of(state));
    Builder fill(branch.add_region(), builder.location);
    Builder(branch.add_region()).create(Opcode::Yield, state);
    builder.create(Opcode::Put, {ring_});

    ValueMap map;
    for (size_t i = 0; i < carried_.size(); ++i) map[carried_[i]] = state[i + 1];
    const Op& slot = fill.create(Opcode::Acquire, {ring_}, ring_->type.members);
    for (const Op* op : ops_) {
      const auto load = std::ranges::find(loads_, op);
      if (load == loads_.end()) {
        fill.clone(*op, map);
        continue;
      }
      for (Value*& operand : copy_into(fill, slot.result(load - loads_.begin()), *op).operands)
        operand = mapped(map, operand);
    }
    Values next{fill.binary(Opcode::Sub, state[0], fill.integer(state[0]->type, 1)),
                fill.binary(Opcode::Add, state[1], loop_.operands[2])};
    for (size_t i = 1; i < carried_.size(); ++i)
      next.push_back(mapped(map, loop_.region().terminator().operands[carried_[i]->index - 1]));
    fill.create(Opcode::Yield, next);
    return branch.result_values();
  }

 private:
  const std::vector<const Op*>& loads_;
  Op& loop_;
  Value* ring_;
  Slice needed_;
  Values carried_;
  std::vector<const Op*> ops_;
};

void prefetch(const Channel& channel, const OpTable& ops) {
  std::vector<const Op*> loads;
  loads.reserve(channel.payloads.size());
  for (const Payload& payload : channel.payloads) loads.push_back(ops[payload.source].operands[0]->op);
  Op& loop = *loads[0]->enclosing();
  Block& body = loop.region();
  Builder before = Builder::before(loop);
  Value* ring = make_channel(before, channel, {{"local", int64_t{1}}});
  const Fetcher fetcher(loads, loop, ring);
  const Type i32 = Type::of(Scalar::I32);

  Values operands{before.i32(0), before.value(Opcode::Lead, {ring}, i32), before.i32(1)};
  const Values first = fetcher.first_state(before);
  operands.insert(operands.end(), first.begin(), first.end());
  Op& prologue = before.create(Opcode::For, operands, types_of(first));
  Block& warming = prologue.add_region();
  warming.add_argument(i32, "stage");
  Values warm;
  Values state;
  for (const auto& result : prologue.results) {
    warm.push_back(warming.add_argument(result->type));
    state.push_back(body.add_argument(result->type));
    loop.operands.push_back(result.get());
    loop.add_result(result->type);
  }
  Builder fill(warming, loop.location);
  fill.create(Opcode::Yield, fetcher.step(fill, warm));

  Builder top = Builder::before(*body.ops.front());
  const Op& full = top.create(Opcode::Get, {ring}, ring->type.members);
  const Values next = fetcher.step(top, state);
  body.terminator().operands.insert(body.terminator().operands.end(), next.begin(), next.end());
  Builder::after(loop).create(Opcode::Release, {ring});

  ValueMap tiles;
  for (const auto& tile : full.results) {
    tiles[ops[channel.payloads[tile->index].source].result()] = tile.get();
    tile->name = loads[tile->index]->operands[0]->name + "_tile";
  }
  replace_uses(body, tiles);
}

}  // namespace

void prefetch_loops(Kernel& kernel, const Schedule& schedule) {
  if (schedule.team.roles) return;
  const OpTable ops(*kernel.body);
  for (const Channel& channel : schedule.channels) prefetch(channel, ops);
  remove_dead_code(kernel);
}

}  // namespace tilewright
