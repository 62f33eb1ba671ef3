#include "schedule/split_roles.h"

#include <algorithm>

#include "ir/builder.h"
#include "passes/remove_dead_code.h"
#include "schedule/find_streams.h"
#include "schedule/stage_operands.h"

namespace tilewright {
namespace {

bool is_producers(const Op& op) {
  return op.opcode == Opcode::Acquire || op.opcode == Opcode::CopyView || op.opcode == Opcode::Copy ||
         op.opcode == Opcode::Put;
}

/// What `value` is in the program that the other block of the pair is running.
Value* in_partner(Value* value, ValueMap& twins) {
  if (const auto found = twins.find(value); found != twins.end()) return found->second;
  Value* twin = value;
  if (value->op != nullptr && value->op->regions.empty()) {
    Op& op = *value->op;
    bool differs = op.opcode == Opcode::ProgramId;
    for (Value* operand : op.operands) differs |= in_partner(operand, twins) != operand;
    if (differs) {
      twin = Builder::after(op).clone(op, twins).result(value->index);
      if (op.opcode == Opcode::ProgramId) twin->op->attributes["partner"] = int64_t{1};
    }
  }
  return twins[value] = twin;
}

void insert_channel(Kernel& kernel, const ChannelPlan& channel, const Plan& plan, const Uses& uses,
                    Builder& top, ValueMap& twins) {
  std::vector<Type> tiles;
  for (const Stream& stream : channel.streams) {
    const Type& tile = stream.load->result()->type;
    tiles.push_back(Type::shared(tile.scalar, tile.shape, stream.inner_axis));
  }
  Attributes attributes{{"depth", int64_t{channel.depth}}, {"readers", int64_t{plan.compute_warps}}};
  if (plan.paired) attributes["paired"] = int64_t{1};
  top.location = kernel.location;
  Value* ring = top.value(Opcode::MakeChannel, {}, Type::channel(tiles), attributes);
  ring->name = "ring";

  Builder fill = Builder::before(*channel.streams.back().load);
  const Op& empty = fill.create(Opcode::Acquire, {ring}, tiles);
  const Op& full = Builder::before(*channel.first_use).create(Opcode::Get, {ring}, tiles);
  Builder::after(*channel.last_use).create(Opcode::Release, {ring});
  for (size_t i = 0; i < tiles.size(); ++i) {
    const Op& load = *channel.streams[i].load;
    empty.result(i)->name = full.result(i)->name = load.operands[0]->name + "_tile";
    Values operands{empty.result(i)};
    operands.insert(operands.end(), load.operands.begin(), load.operands.end());
    if (plan.paired)
      for (size_t start = 1; start < load.operands.size(); ++start)
        operands.push_back(in_partner(load.operands[start], twins));
    fill.location = load.location;
    const bool by_tma = load.opcode == Opcode::LoadView;
    fill.create(by_tma ? Opcode::CopyView : Opcode::Copy, operands, {},
                by_tma ? load.attributes : Attributes{});
    for (const Use& use : readers_of(*load.result(), uses)) read_from_shared(use, full.result(i));
  }
  fill.create(Opcode::Put, {ring});
}

Op& add_role(Builder& top, const Block& program, bool producer, int warps, int registers) {
  Attributes attributes{{"first_warp", int64_t{producer ? 0 : kProducerWarps}}, {"warps", int64_t{warps}}};
  if (registers != 0) attributes["registers"] = int64_t{registers};
  Op& role = top.create(Opcode::Role, {}, {}, attributes);
  Builder builder(role.add_region());
  ValueMap map;
  for (const auto& op : program.ops) builder.clone(*op, map);
  Slice needed;
  walk(role.region(), [&](const Op& op) {
    if (has_effect(op) && is_producers(op) == producer) needed.add(op);
  });
  keep_only(role.region(), needed);
  return role;
}

}  // namespace

void split_roles(Kernel& kernel, const Plan& plan) {
  if (!plan.specialized()) return;
  const Uses uses(*kernel.body);
  Block program;
  program.ops.splice(program.ops.end(), kernel.body->ops);
  for (const auto& op : program.ops) op->parent = &program;

  Builder top(*kernel.body);
  ValueMap twins;
  for (const ChannelPlan& channel : plan.channels) insert_channel(kernel, channel, plan, uses, top, twins);
  Op& producer = add_role(top, program, true, kProducerWarps, plan.producer_registers);
  add_role(top, program, false, plan.compute_warps, plan.consumer_registers);
  top.create(Opcode::Yield, {});

  const auto holds_tensor = [](const Op* op) {
    return std::ranges::any_of(op->results, [](const auto& value) { return value->type.is_tensor(); });
  };
  if (std::ranges::none_of(all_ops(producer.region()), holds_tensor))
    producer.attributes["one_thread"] = int64_t{1};
}

Block& compute_block(const Kernel& kernel) {
  Block* block = kernel.body.get();
  for (const auto& op : kernel.body->ops)
    if (op->opcode == Opcode::Role) block = &op->region();
  return *block;
}

}  // namespace tilewright
