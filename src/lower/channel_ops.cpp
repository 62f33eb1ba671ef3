#include "lower/channel_ops.h"

namespace tilewright {

Value* make_channel(Builder& builder, const Channel& channel, Attributes attributes) {
  std::vector<Type> tiles;
  tiles.reserve(channel.payloads.size());
  for (const Payload& payload : channel.payloads) tiles.push_back(payload.tile);
  attributes["depth"] = int64_t{channel.depth};
  Value* ring = builder.value(Opcode::MakeChannel, {}, Type::channel(tiles), std::move(attributes));
  ring->name = "ring";
  return ring;
}

Op& copy_into(Builder& builder, Value* tile, const Op& load) {
  Values operands{tile};
  operands.insert(operands.end(), load.operands.begin(), load.operands.end());
  tile->name = load.operands[0]->name + "_tile";
  builder.location = load.location;
  return builder.create(load.opcode == Opcode::LoadView ? Opcode::CopyView : Opcode::Copy, operands, {},
                        load.attributes);
}

void number_sites(Kernel& kernel) {
  int64_t next = 0;
  walk(*kernel.body, [&](Op& op) {
    if (is_control_flow(op)) op.attributes["site"] = ++next;
  });
}

}  // namespace tilewright
