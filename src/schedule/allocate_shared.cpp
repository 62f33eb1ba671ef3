#include "schedule/allocate_shared.h"

#include <algorithm>

#include "analysis/uses.h"
#include "schedule/plan.h"
#include "schedule/scratch.h"

namespace tilewright {
namespace {

/// The period of the widest swizzle.
constexpr int kTileAlignment = 1024;

int round_up(int bytes, int alignment) { return (bytes + alignment - 1) / alignment * alignment; }

const Op* role_of(const Op& op) {
  const Op* outer = op.enclosing();
  while (outer != nullptr && outer->opcode != Opcode::Role) outer = outer->enclosing();
  return outer;
}

struct Demand {
  Op* channel;
  int floor;
};

}  // namespace

SharedLayout shared_layout_of(const Type& type) {
  return {type.shape, type.inner_axis, type.element_bytes()};
}

SharedLayout piece_layout(const Type& tile) {
  return {
      {kPieceRows, std::min<int64_t>(tile.shape[1], 128 / tile.element_bytes())}, 1, tile.element_bytes()};
}

int piece_count(const Type& tile, const LinearLayout& layout) {
  return layout.register_count() * kWarpSize / (kPieceRows * piece_layout(tile).panel_columns);
}

SharedMemory allocate_shared(Kernel& kernel, const Layouts& layouts, int compute_warps) {
  SharedMemory memory;
  const auto take = [&](int bytes, int alignment) {
    memory.bytes = round_up(memory.bytes, alignment) + bytes;
    return memory.bytes - bytes;
  };

  std::vector<Demand> channels;
  std::vector<std::pair<const Op*, int>> scratch;
  for (Op* op : all_ops(*kernel.body)) {
    if (op->opcode == Opcode::MakeChannel) channels.push_back({op, 1});
    if (op->opcode == Opcode::ToShared)
      memory.buffers[op->result()] = take(shared_layout_of(op->result()->type).bytes(), kTileAlignment);
    if (op->opcode == Opcode::StoreView || op->opcode == Opcode::DeferStore) {
      // Slots are used in turn, which a store of a single piece would put out of step.
      const Value* tile = op->operands.back();
      memory.store_slots =
          memory.store_slots == 1 ? 1 : std::min(2, piece_count(tile->type, layouts.at(tile)));
    }
    // A slot that is read by a wgmma in flight is held until the next one has been taken.
    if (op->flag("async"))
      for (Value* operand : op->operands)
        if (const Value* tile = untransposed(operand);
            tile->is(Opcode::Get) && tile->op->parent == op->parent)
          std::ranges::find(channels, tile->op->operands[0]->op, &Demand::channel)->floor = 2;
    if (const int bytes = scratch_bytes(*op, layouts); bytes > 0) {
      if (scratch.empty() || scratch.back().first != role_of(*op)) scratch.emplace_back(role_of(*op), 0);
      scratch.back().second = std::max(scratch.back().second, bytes);
    }
  }
  if (memory.store_slots > 0)
    memory.store_staging = take(compute_warps * memory.store_slots * kPieceBytes, kTileAlignment);

  const auto ring_of = [&](const Demand& demand) -> Ring& { return memory.rings[demand.channel->result()]; };
  for (const Demand& demand : channels) {
    Ring& ring = ring_of(demand);
    ring.depth = static_cast<int>(demand.channel->integer("depth"));
    for (const Type& tile : demand.channel->result()->type.members) {
      ring.tiles.push_back(ring.slot_bytes);
      ring.slot_bytes += round_up(shared_layout_of(tile).bytes(), kTileAlignment);
    }
  }

  for (const int fixed = memory.bytes;; memory.bytes = fixed) {
    for (const Demand& demand : channels)
      ring_of(demand).slots = take(ring_of(demand).depth * ring_of(demand).slot_bytes, kTileAlignment);
    for (const auto& [role, bytes] : scratch) memory.scratch[role] = take(bytes, 128);
    for (const Demand& demand : channels) ring_of(demand).barriers = take(16 * ring_of(demand).depth, 8);
    if (memory.bytes <= kSharedMemoryLimit) break;
    const auto spare = [&](const Demand& demand) {
      return (ring_of(demand).depth - demand.floor) * ring_of(demand).slot_bytes;
    };
    const auto largest = std::ranges::max_element(channels, {}, spare);
    if (largest == channels.end() || spare(*largest) == 0)
      throw OutOfResources("shared memory", memory.bytes, kSharedMemoryLimit);
    --ring_of(*largest).depth;
  }
  for (const Demand& demand : channels) demand.channel->attributes["depth"] = int64_t{ring_of(demand).depth};
  return memory;
}

}  // namespace tilewright
