// channel_ops.h: builds and inspects the ops of a channel, with roles or without.
#pragma once

#include "analysis/uses.h"
#include "ir/builder.h"
#include "schedule/schedule.h"

namespace tilewright {

Value* make_channel(Builder& builder, const Channel& channel, Attributes attributes);

/// Copies what `load` would give into `tile`, a result of an acquire.
Op& copy_into(Builder& builder, Value* tile, const Op& load);

/// The `get` whose tile `operand` is, looking through transposes; or null.
inline Op* get_behind(Value* operand) {
  const Value* tile = untransposed(operand);
  return tile->is(Opcode::Get) ? tile->op : nullptr;
}

/// Whether the threads that read this channel also fill it.
inline bool is_local(const Value& channel) { return channel.op->flag("local"); }

/// Whether its slots are in tensor memory.
inline bool holds_accumulators(const Value& channel) {
  return channel.type.members[0].kind == Type::Kind::Accumulator;
}

template <class Range>
std::vector<Type> types_of(const Range& values) {
  std::vector<Type> types;
  types.reserve(values.size());
  for (const auto& value : values) types.push_back(value->type);
  return types;
}

/// Numbers each loop and branch, so that its copies in different roles can be told to be the same.
void number_sites(Kernel& kernel);

}  // namespace tilewright
