// Channels, as rings guarded by mbarriers.
//
// Each slot has two. `full` completes when the slot's copies have landed, and `empty` when every reading
// warp has released it: those of both blocks, if a partner may multicast into it.
#include <algorithm>

#include "cuda/emitter.h"
#include "schedule/plan.h"

namespace tilewright {
namespace {

constexpr int kMaxBoxRows = 256;

/// The ways in which a channel's slots are filled.
struct Filling {
  int bulk_bytes = 0;
  bool asynchronous = false;  ///< By cp.async.
  bool synchronous = false;   ///< Through the producer's registers.
};

int copy_width(const Emitter& e, const Op& copy) {
  const Type& tile = copy.operands[0]->type;
  return std::min(e.layout(*copy.operands[1]).run_along(tile.shape, tile.inner_axis),
                  e.alignment.vector_width(*copy.operands[1], *copy.operands[2], tile.inner_axis));
}

bool is_asynchronous(const Emitter& e, const Op& copy) {
  return copy_width(e, copy) * copy.operands[0]->type.element_bytes() >= 4 && is_zero(*copy.operands[3]);
}

Filling filling_of(const Emitter& e, const Value& channel) {
  Filling filling;
  for (const Use& visit : e.uses.of(&channel)) {
    if (visit.op->opcode != Opcode::Acquire) continue;
    for (const auto& tile : visit.op->results) {
      const Op& copy = *e.uses.of(tile.get())[0].op;
      if (copy.opcode == Opcode::CopyView)
        filling.bulk_bytes += shared_layout_of(tile->type).bytes();
      else
        (is_asynchronous(e, copy) ? filling.asynchronous : filling.synchronous) = true;
    }
  }
  return filling;
}

/// The names in the text for one channel, seen through one of its cursors.
struct Cursor {
  Cursor(const Emitter& e, const Value& channel, const char* which)
      : ring(e.name(channel)), name(cat(ring, "_", which)) {}

  std::string full() const { return cat(ring, "_full + 8 * ", name, ".slot"); }
  std::string empty() const { return cat(ring, "_empty + 8 * ", name, ".slot"); }

  std::string ring;
  std::string name;
};

const char* cursor_of(Opcode opcode) {
  return opcode == Opcode::Get ? "get" : opcode == Opcode::Release ? "release" : "put";
}

void bind_tiles(Emitter& e, const Op& op, const Cursor& cursor) {
  const Ring& ring = e.memory.rings.at(op.operands[0]);
  for (const auto& tile : op.results) {
    e.bind(*tile, e.fresh_name(*tile));
    e.out.line("const u32 ", e.name(*tile), " = ", cursor.ring, " + ", ring.slot_bytes, " * ", cursor.name,
               ".slot + ", ring.tiles[tile->index], ";");
  }
}

/// The start of a statement that only one of the producer's threads runs.
std::string once(const Emitter& e) {
  return e.role->flag("one_thread") ? "" : "if (warp == 0 && elect_one()) ";
}

const Op& channel_of_copy(const Op& copy) { return *copy.operands[0]->op->operands[0]->op; }

void emit_bulk_copy(Emitter& e, const Op& copy) {
  const SharedLayout layout = shared_layout_of(copy.operands[0]->type);
  const bool paired = channel_of_copy(copy).flag("paired");
  const size_t rank = (copy.operands.size() - 2) / (paired ? 2 : 1);
  const int box_rows = box_of(copy)[1];
  const int boxes_in_panel = layout.rows / box_rows;
  const int boxes = layout.panels * boxes_in_panel;

  std::vector<std::string> at;
  std::vector<std::string> alike;
  for (size_t axis = 0; axis < rank; ++axis) {
    const Value* start = copy.operands[2 + axis];
    std::string coordinate = e.name(*start);
    if (axis == 0 && layout.panels > 1)
      coordinate += cat(" + ", layout.panel_columns, " * ",
                        boxes_in_panel > 1 ? cat("(box / ", boxes_in_panel, ")") : "box");
    if (axis == 1 && boxes_in_panel > 1)
      coordinate += cat(" + ", box_rows, " * (box % ", boxes_in_panel, ")");
    at.push_back(cat("i32(", coordinate, ")"));
    if (paired && copy.operands[2 + rank + axis] != start)
      alike.push_back(cat(e.name(*start), " == ", e.name(*copy.operands[2 + rank + axis])));
  }
  const std::string arguments =
      cat("<", rank, ">(", e.name(*copy.operands[0]), " + ", box_rows * layout.row_bytes, " * box, ",
          e.tensor_maps.at(&copy), ", {", join(at), "}, ",
          Cursor(e, *channel_of_copy(copy).result(), "put").full());
  const std::string alone = cat("TW_EACH(box, ", boxes, ") bulk_load", arguments, ");");
  if (!paired) return e.out.line(once(e), "{ ", alone, " }");

  e.out.line("// If the partner needs the same tile, each block fetches half of it for both.");
  e.out.open("if (", alike.empty() ? "true" : join(alike, " && "), ")");
  e.out.line("TW_EACH(i, ", boxes / 2, ") { const u32 box = block_index(0) % 2 * ", boxes / 2,
             " + i; bulk_load_multicast", arguments, ", 3); }");
  e.out.open_else();
  e.out.line(alone);
  e.out.close();
}

void emit_thread_copy(Emitter& e, const Op& copy) {
  const Value& tile = *copy.operands[0];
  const LinearLayout layout = e.layout(*copy.operands[1]);
  const int width = copy_width(e, copy);
  const std::string loop = cat("TW_EACH_STEP(i, ", layout.register_count(), ", ", width, ") ");
  const std::string to =
      cat(e.name(tile), " + ", Emitter::position(layout, shared_layout_of(tile.type).offsets, "i"));
  const std::string from = cat(e.element(*copy.operands[1], "i"), ", ", e.element(*copy.operands[2], "i"));
  if (is_asynchronous(e, copy))
    return e.out.line(loop, "copy_async<", width * tile.type.element_bytes(), ">(", to, ", ", from, ");");

  const std::string staged = e.fresh_name(tile);
  e.out.line(c_type(tile.type), " ", staged, "[", layout.register_count(), "]; TW_EACH(i, ",
             layout.register_count(), ") ", staged, "[i] = ", e.element(*copy.operands[3], "i"), ";");
  e.out.line(loop, "load_global<", width, ">(&", staged, "[i], ", from, ");");
  e.out.line(loop, "store_shared<", width, ">(", to, ", &", staged, "[i], true);");
}

}  // namespace

std::array<int, 2> box_of(const Op& op) {
  if (op.opcode != Opcode::CopyView)
    return {piece_layout(op.operands.back()->type).panel_columns, kPieceRows};
  const SharedLayout layout = shared_layout_of(op.operands[0]->type);
  const bool halved = channel_of_copy(op).flag("paired") && layout.panels == 1;
  return {layout.panel_columns, std::min(layout.rows / (halved ? 2 : 1), kMaxBoxRows)};
}

void declare_channel(Emitter& e, const Op& channel) {
  const Ring& ring = e.memory.rings.at(channel.result());
  const std::string name = e.fresh_name(*channel.result());
  e.bind(*channel.result(), name);
  e.out.line("// ", ring.depth, " slots of ", channel.result()->type.str());
  e.out.line("const u32 ", name, " = shared + ", ring.slots, ", ", name, "_full = shared + ", ring.barriers,
             ", ", name, "_empty = ", name, "_full + ", 8 * ring.depth, ";");
}

void initialize_channel(Emitter& e, const Op& channel) {
  const Filling filling = filling_of(e, *channel.result());
  const int threads = kProducerWarps * kWarpSize;
  const int writers = (filling.bulk_bytes > 0 ? 1 : 0) + (filling.asynchronous ? threads : 0) +
                      (filling.synchronous ? threads : 0);
  const int64_t readers = channel.integer("readers") * (channel.flag("paired") ? 2 : 1);
  const std::string& name = e.name(*channel.result());
  e.out.line("TW_EACH(i, ", channel.integer("depth"), ") barrier_init(", name, "_full + 8 * i, ", writers,
             "), barrier_init(", name, "_empty + 8 * i, ", readers, ");");
}

void enter_role(Emitter& e, const Op& role) {
  std::vector<std::string> declared;
  walk(role.region(), [&](const Op& op) {
    if (op.operands.empty() || !op.operands[0]->is(Opcode::MakeChannel)) return;
    const Cursor cursor(e, *op.operands[0], cursor_of(op.opcode));
    if (std::ranges::find(declared, cursor.name) != declared.end()) return;
    declared.push_back(cursor.name);
    e.out.line("Cursor<", op.operands[0]->op->integer("depth"), "> ", cursor.name, ";");
  });
}

void leave_role(Emitter& e, const Op& role) {
  bool stores = false;
  walk(role.region(), [&](const Op& op) {
    stores |= op.opcode == Opcode::StoreView || op.opcode == Opcode::DeferStore;
    if (op.opcode != Opcode::Put) return;
    const Op& channel = *op.operands[0]->op;
    if (filling_of(e, *channel.result()).asynchronous) e.out.line("wait_for_copies();");
    if (!channel.flag("paired")) return;
    const Cursor put(e, *channel.result(), "put");
    e.out.line("// The block must outlive the partner's last arrivals on its barriers.");
    e.out.line("TW_EACH(i, ", channel.integer("depth"), ") barrier_wait(", put.empty(), ", ", put.name,
               ".lap ^ 1), ", put.name, ".advance();");
  });
  if (stores) e.out.line("if (elect_one()) bulk_wait_read<0>();  // Shared memory must outlive the stores.");
}

void emit_channel_op(Emitter& e, const Op& op) {
  if (op.opcode == Opcode::CopyView) return emit_bulk_copy(e, op);
  if (op.opcode == Opcode::Copy) return emit_thread_copy(e, op);
  const Value& channel = *op.operands[0];
  const Filling filling = filling_of(e, channel);
  const Cursor cursor(e, channel, cursor_of(op.opcode));
  switch (op.opcode) {
    case Opcode::Acquire:
      e.out.line("barrier_wait(", cursor.empty(), ", ", cursor.name, ".lap ^ 1);");
      if (filling.bulk_bytes > 0)
        e.out.line(once(e), "barrier_arrive_expecting(", cursor.full(), ", ", filling.bulk_bytes, ");");
      return bind_tiles(e, op, cursor);
    case Opcode::Put:
      if (filling.asynchronous) e.out.line("barrier_arrive_after_copies(", cursor.full(), ");");
      if (filling.synchronous) e.out.line("fence_shared_for_async(); barrier_arrive(", cursor.full(), ");");
      break;
    case Opcode::Get:
      e.out.line("barrier_wait(", cursor.full(), ", ", cursor.name, ".lap);");
      if (filling.asynchronous) e.out.line("fence_shared_for_async();");
      bind_tiles(e, op, cursor);
      break;
    default:
      if (channel.op->flag("paired"))
        e.out.line("if (thread % 32 < 2) barrier_arrive_in_block(", cursor.empty(), ", thread % 32);");
      else
        e.out.line("if (thread % 32 == 0) barrier_arrive(", cursor.empty(), ");");
  }
  e.out.line(cursor.name, ".advance();");
}

}  // namespace tilewright
