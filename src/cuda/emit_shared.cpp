// Tiles that pass between registers and a buffer or slot of shared memory.
#include <algorithm>

#include "assign/read_words.h"
#include "cuda/shared_moves.h"

namespace tilewright {
namespace {

bool is_staging(const Emitter& e, OpList::const_iterator position) {
  return (*position)->opcode == Opcode::ToShared && e.live.contains(**position);
}

}  // namespace

void load_from_shared(Emitter& e, const std::string& array, const SharedTile& tile,
                      const LinearLayout& layout, int step_bits, const std::string& step) {
  const int bits = layout.registers.bits() - step_bits;
  SharedAccess access = plan_access(layout, tile.offsets, tile.element.element_bytes(), {.fixed_from = bits});
  access.order.images.resize(bits);
  e.out.line(c_type(tile.element), " ", array, "[", 1 << bits, "];");
  read_shared(e, {tile.element, tile.base}, access, registers_of(array),
              step_bits == 0 ? "i" : cat(1 << bits, " * ", step, " + i"));
}

SharedTile shared_tile(const Emitter& e, const Value& tile) {
  return {Type::of(tile.type.scalar), e.name(tile), shared_layout_of(tile.type).offsets};
}

void emit_write(Emitter& e, const Op& op) {
  const Value& tile = *op.operands[0];
  const Value& value = *op.operands[1];
  if (value.type.is_tensor())
    return store_to_shared(e, value, e.name(tile), shared_layout_of(tile.type).offsets);
  e.out.line(e.role->flag("one_thread") ? "" : "if (thread == 0) ", "write_shared<", c_type(value.type), ">(",
             e.name(tile), ", ", e.name(value), ");");
}

void emit_from_shared(Emitter& e, const Op& op) {
  if (op.result()->type.is_scalar()) {
    const std::string read =
        cat("read_shared<", c_type(op.result()->type), ">(", e.name(*op.operands[0]), ")");
    // The shuffle shows ptxas that all lanes have the same value.
    e.define(*op.result(), [&](const std::string&) {
      return e.role->flag("one_thread") ? read : cat("fetch(", read, ", 0)");
    });
    // The atomic that gave it may have acquired what TMA is about to load.
    if (std::ranges::count(all_ops(e.role->region()), Opcode::CopyView, &Op::opcode) > 0)
      e.out.line("fence_all_for_async();");
    return;
  }
  e.bind(*op.result(), e.fresh_name(*op.result()));
  const Type tile = tile_read_by(op);
  load_from_shared(e, e.name(*op.result()),
                   {Type::of(tile.scalar), e.name(*op.operands[0]), shared_layout_of(tile).offsets},
                   e.layout(*op.result()));
}

// Stagings that follow each other share their barriers.
void emit_to_shared(Emitter& e, const Op& op) {
  const Value& tile = *op.result();
  if (op.position == op.parent->ops.begin() || !is_staging(e, std::prev(op.position))) {
    bool reused = false;
    for (OpList::const_iterator next = op.position; is_staging(e, next); ++next)
      reused |= e.memory.reused.contains((*next)->result());
    if (reused) e.sync();
  }
  e.bind(tile, e.fresh_name(tile));
  e.out.line("const u32 ", e.name(tile), " = shared + ", e.memory.buffers.at(&tile),
             op.flag("alternates") ? cat(" + ", shared_layout_of(tile.type).bytes(), " * odd") : "", ";");
  store_to_shared(e, *op.operands[0], e.name(tile), shared_layout_of(tile.type).offsets);
  if (is_staging(e, std::next(op.position))) return;
  if (e.has_warpgroup_dots) e.out.line("fence_shared_for_async();");
  e.sync();
}

}  // namespace tilewright
