// Copies from global memory into a slot of a ring: by TMA, by cp.async, through registers, or on a general
// path.
#include <algorithm>

#include "cuda/emitter.h"

namespace tilewright {
namespace {

constexpr int kMaxBoxRows = 256;

int copy_width(const Emitter& e, const Op& copy, bool ragged) {
  const Type& tile = copy.operands[0]->type;
  return std::min(e.layout(*copy.operands[1]).run_along(tile.shape, tile.inner_axis),
                  e.alignment.vector_width(*copy.operands[1], *copy.operands[2], tile.inner_axis, ragged));
}

const Op& channel_of_copy(const Op& copy) { return *copy.operands[0]->op->operands[0]->op; }

void emit_bulk_copy(Emitter& e, const Op& copy) {
  const SharedLayout layout = shared_layout_of(copy.operands[0]->type);
  const bool paired = channel_of_copy(copy).flag("paired");
  const size_t rank = (copy.operands.size() - 2) / (paired ? 2 : 1);
  const int box_rows = box_of(copy)[1];
  const int boxes_in_panel = layout.rows / box_rows;
  const int boxes = layout.panels * boxes_in_panel;

  const std::string& ring = e.name(*channel_of_copy(copy).result());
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
          e.tensor_maps.at(&copy), ", {", join(at), "}, ", cat(ring, ".full(", ring, "_put)"));
  const std::string alone = cat("TW_EACH(box, ", boxes, ") bulk_load", arguments, ");");
  if (!paired) return e.once().empty() ? e.out.line(alone) : e.out.line(e.once(), "{ ", alone, " }");

  e.out.line("// If the partner needs the same tile, each block fetches half of it for both.");
  e.out.open(e.once(), "if (", alike.empty() ? "true" : join(alike, " && "), ")");
  e.out.line("TW_EACH(i, ", boxes / 2, ") { const u32 box = block_index(0) % 2 * ", boxes / 2,
             " + i; bulk_load_multicast", arguments, ", 3); }");
  e.out.open_else();
  e.out.line(alone);
  e.out.close();
}

/// A mask that may end within a vector, as the part that does and an expression for what masks whole rows.
struct RaggedMask {
  RaggedMask(const Emitter& e, const Value& mask, int axis, int width) : columns(&mask) {
    while (columns->is(Opcode::And)) {
      const Values& sides = columns->op->operands;
      const auto whole = std::ranges::find_if(
          sides, [&](const Value* side) { return e.alignment.of(*side, axis).equal >= width; });
      if (whole == sides.end()) break;
      rows += " && " + e.element(**whole, "i");
      columns = sides[whole == sides.begin() ? 1 : 0];
    }
  }

  const Value* columns;
  std::string rows = "true";
};

/// To copy part of a vector takes three times the instructions, so only a thread that has such a vector does.
void emit_ragged_copy(Emitter& e, const Op& copy, const std::string& loop, const std::string& to_and_from,
                      int width, int part) {
  const Type& tile = copy.operands[0]->type;
  const RaggedMask mask(e, *copy.operands[2], tile.inner_axis, width);
  std::vector<std::string> live;
  for (int first = 0; first < width; first += part)
    live.push_back(cat("u32(", e.element(*mask.columns, cat("i + ", first)), ")"));
  const int bytes = width * tile.element_bytes();
  e.out.open();
  e.out.line("bool is_cut = false; ", loop, "is_cut |= ", live.front(), " != ", live.back(), "; }");
  e.out.open("if (is_cut)");
  e.out.line(loop, "copy_prefix_async<", bytes, ">(", to_and_from, ", ", mask.rows, " ? ",
             part * tile.element_bytes(), " * (", join(live, " + "), ") : 0); }");
  e.out.open_else();
  e.out.line(loop, "copy_async<", bytes, ">(", to_and_from, ", ", e.element(*copy.operands[2], "i"), "); }");
  e.out.close();
  e.out.close();
}

void emit_thread_copy(Emitter& e, const Op& copy) {
  const Value& tile = *copy.operands[0];
  const LinearLayout layout = e.layout(*copy.operands[1]);
  const int width = copy_width(e, copy, is_asynchronous(e, copy));
  const std::string owner = Emitter::if_owner(layout);
  const std::string loop = cat(owner == "true" ? "" : cat("if (", owner, ") "), "{ TW_EACH_STEP(i, ",
                               layout.register_count(), ", ", width, ") ");
  const std::string to =
      cat(e.name(tile), " + ", Emitter::position(layout, shared_layout_of(tile.type).offsets, "i"));
  const std::string from = e.element(*copy.operands[1], "i"), live = e.element(*copy.operands[2], "i");
  if (is_asynchronous(e, copy)) {
    const int part = copy_width(e, copy, false);
    if (part != width) return emit_ragged_copy(e, copy, loop, cat(to, ", ", from), width, part);
    return e.out.line(loop, "copy_async<", width * tile.type.element_bytes(), ">(", to, ", ", from, ", ",
                      live, "); }");
  }

  const std::string staged = e.fresh_name(tile);
  e.out.line(c_type(tile.type), " ", staged, "[", layout.register_count(), "]; TW_EACH(i, ",
             layout.register_count(), ") ", staged, "[i] = ", e.element(*copy.operands[3], "i"), ";");
  e.out.line(loop, "load_global<", width, ">(&", staged, "[i], ", from, Emitter::live_argument(live), "); }");
  e.out.line(loop, "store_shared<", width, ">(", to, ", &", staged, "[i]); }");
}

/// A scalar stands in for TMA, so the thread that would have started that writes it.
void emit_write_at(Emitter& e, const Op& op) {
  const Value& tile = *op.operands[0];
  const Value& part = *op.operands[1];
  BitMap offsets = shared_layout_of(tile.type).offsets;
  if (tile.type.inner_axis + 1 < tile.type.rank())
    offsets = transpose_map({tile.type.shape[1], tile.type.shape[0]}, {1, 0}).then(offsets);
  const std::string first = mapping(offsets, e.name(*op.operands[2]));
  const std::string write = cat("write_shared<", c_type(part.type), ">(", e.name(tile), " + (", first);
  const std::string& ring = e.name(*channel_of_copy(op).result());
  if (part.type.is_scalar()) {
    e.out.line(e.once(), write, "), ", e.name(part), ");");
    return e.out.line(ring, "_written += ", part.type.element_bytes(), ";");
  }
  const LinearLayout layout = e.layout(part);
  offsets.images.resize(log2_of(part.type.elements()));
  e.out.line("TW_EACH(i, ", layout.register_count(), ") if (", Emitter::if_owner(layout), ") ", write, " ^ ",
             Emitter::position(layout, offsets, "i"), "), ", e.element(part, "i"), ");");
  if (e.role != nullptr && is_asynchronous(e, *e.uses.of(&tile)[0].op)) e.out.line(ring, "_stored = true;");
}

}  // namespace

bool is_asynchronous(const Emitter& e, const Op& copy) {
  return copy_width(e, copy, true) * copy.operands[0]->type.element_bytes() >= 4 &&
         is_zero(*copy.operands[3]);
}

std::array<int, 2> box_of(const Op& op) {
  if (op.opcode != Opcode::CopyView)
    return {piece_layout(op.operands.back()->type).panel_columns, kPieceRows};
  const SharedLayout layout = shared_layout_of(op.operands[0]->type);
  const bool halved = channel_of_copy(op).flag("paired") && layout.panels == 1;
  return {layout.panel_columns, std::min(layout.rows / (halved ? 2 : 1), kMaxBoxRows)};
}

void emit_copy(Emitter& e, const Op& op) {
  if (op.opcode == Opcode::WriteAt) return emit_write_at(e, op);
  (op.opcode == Opcode::CopyView ? emit_bulk_copy : emit_thread_copy)(e, op);
}

}  // namespace tilewright
