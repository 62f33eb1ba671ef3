#include "lower/split_roles.h"

#include <algorithm>

#include "lower/channel_ops.h"
#include "passes/remove_dead_code.h"

namespace tilewright {
namespace {

/// The ring that `op` helps to fill, or null if it is the consumers'.
const Value* ring_filled_by(const Op& op) {
  if (op.opcode == Opcode::Acquire || op.opcode == Opcode::Put) return op.operands[0];
  return op.opcode == Opcode::CopyView || op.opcode == Opcode::Copy ? op.operands[0]->op->operands[0]
                                                                    : nullptr;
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

/// Each block of a pair fetches half of a tile, and a half must keep whole periods of the swizzle.
bool can_multicast(const ChannelPlan& channel) {
  const auto by_tma = [](const Stream& stream) { return stream.copy_bytes == 0; };
  return std::ranges::any_of(channel.streams, by_tma) &&
         std::ranges::all_of(channel.streams, [&](const Stream& stream) {
           const Type& tile = stream.staged->result()->type;
           return !by_tma(stream) || tile.shape[1 - tile.inner_axis] >= 16;
         });
}

void insert_visit(const ChannelPlan& channel, Value* ring, ValueMap& twins, ValueMap& tiles) {
  Builder fill = Builder::before(channel.streams.back().load());
  const Op& empty = fill.create(Opcode::Acquire, {ring}, ring->type.members);
  // Before the transposes of its tiles, which stand just in front of their dot.
  Op* first = channel.first_use;
  while (first->position != first->parent->ops.begin() &&
         (*std::prev(first->position))->opcode == Opcode::Transpose)
    first = std::prev(first->position)->get();
  const Op& full = Builder::before(*first).create(Opcode::Get, {ring}, ring->type.members);
  Builder::after(*channel.last_use).create(Opcode::Release, {ring});
  for (size_t i = 0; i < channel.streams.size(); ++i) {
    const Op& load = channel.streams[i].load();
    Op& copy = copy_into(fill, empty.result(i), load);
    if (ring->op->flag("paired") && load.opcode == Opcode::LoadView)
      for (size_t start = 1; start < load.operands.size(); ++start)
        copy.operands.push_back(in_partner(load.operands[start], twins));
    full.result(i)->name = empty.result(i)->name;
    tiles[channel.streams[i].staged->result()] = full.result(i);
  }
  fill.create(Opcode::Put, {ring});
}

/// `rings` are those that the role fills; for the consumers, just null.
Op& add_role(Builder& top, const Block& program, const std::set<const Value*>& rings, int first_warp,
             int warps, int registers) {
  Attributes attributes{{"first_warp", int64_t{first_warp}}, {"warps", int64_t{warps}}};
  if (registers != 0) attributes["registers"] = int64_t{registers};
  Op& role = top.create(Opcode::Role, {}, {}, attributes);
  Builder builder(role.add_region());
  ValueMap map;
  for (const auto& op : program.ops) builder.clone(*op, map);
  Slice needed;
  walk(role.region(), [&](const Op& op) {
    if (op.opcode == Opcode::GridWait || (has_effect(op) && rings.contains(ring_filled_by(op))))
      needed.add(op);
  });
  keep_only(role.region(), needed);
  return role;
}

}  // namespace

void split_roles(Kernel& kernel, const Plan& plan) {
  if (!plan.team.roles) return;
  number_sites(kernel);
  Block program;
  program.ops.splice(program.ops.end(), kernel.body->ops);
  for (const auto& op : program.ops) op->parent = &program;

  Builder top(*kernel.body, kernel.location);
  std::map<int, Value*> rings;
  ValueMap twins;
  ValueMap tiles;
  std::vector<std::set<const Value*>> producers(plan.copiers ? 2 : 1);
  for (const ChannelPlan& channel : plan.channels) {
    Attributes attributes{{"readers", int64_t{plan.team.warps}}};
    if (plan.copiers) attributes["writers"] = int64_t{kProducerWarps / 2};
    if (plan.paired && can_multicast(channel)) attributes["paired"] = int64_t{1};
    Value*& ring = rings[channel.ring];
    if (ring == nullptr) ring = make_channel(top, channel, attributes);
    producers[plan.copiers && !channel.is_all_tma() ? 1 : 0].insert(ring);
    insert_visit(channel, ring, twins, tiles);
  }
  replace_uses(program, tiles);
  const auto holds_tensor = [](const Op* op) {
    return std::ranges::any_of(op->results, [](const auto& value) { return value->type.is_tensor(); });
  };
  const int warps = kProducerWarps / static_cast<int>(producers.size());
  for (int first = 0; first < kProducerWarps; first += warps) {
    Op& producer = add_role(top, program, producers[first / warps], first, warps, plan.producer_registers);
    if (std::ranges::none_of(all_ops(producer.region()), holds_tensor))
      producer.attributes["one_thread"] = int64_t{1};
  }
  add_role(top, program, {nullptr}, kProducerWarps, plan.team.warps, plan.consumer_registers);
  top.create(Opcode::Yield, {});
}

Block& compute_block(const Kernel& kernel) {
  Block* block = kernel.body.get();
  for (const auto& op : kernel.body->ops)
    if (op->opcode == Opcode::Role) block = &op->region();
  return *block;
}

}  // namespace tilewright
