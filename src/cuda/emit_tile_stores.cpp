// Accumulators leaving a piece at a time: by TMA, or from a queue through pointers. Each warp stores its own
// rows, so no barrier spans warps.
#include <algorithm>

#include "cuda/trades.h"
#include "layout/dot_layouts.h"
#include "schedule/tile_stores.h"

namespace tilewright {
namespace {

class TileStore {
 public:
  /// `store` is a store_view or a defer_store.
  TileStore(Emitter& e, const Op& store)
      : e_(e),
        store_(store),
        tile_(*store.operands.back()),
        layout_(e.layout(tile_)),
        pieces_(piece_count(tile_.type, layout_)) {}

  int pieces() const { return pieces_; }
  int words() const { return layout_.register_count() * tile_.type.element_bytes() / 4; }
  size_t rank() const { return store_.operands.size() - first_start() - 1; }
  std::string start(size_t axis) const { return e_.name(*store_.operands[first_start() + axis]); }

  // What a queue named `words` keeps beside them.
  void declare_place(const std::string& words) const {
    e_.out.line("u32 ", words, "_at[", rank(), "] = {};");
  }
  void keep_place(const std::string& words) const {
    for (size_t axis = 0; axis < rank(); ++axis) e_.out.line(words, "_at[", axis, "] = ", start(axis), ";");
  }
  void store_kept(const std::string& words, const std::string& condition) const {
    std::vector<std::string> starts;
    for (size_t axis = 0; axis < rank(); ++axis) starts.push_back(cat(words, "_at[", axis, "]"));
    store(words, starts, condition);
  }

  void pack_into(const std::string& words_name) const {
    const std::string values = e_.array(tile_);
    const std::string word = tile_.type.element_bytes() == 2 ? cat("pack(&", values, "[2 * i])")
                                                             : cat("bit_cast<u32>(", values, "[i])");
    e_.out.line("TW_EACH(i, ", words(), ") ", words_name, "[i] = ", word, ";");
  }

  /// Stores each piece for which `condition`, an expression of `piece`, holds.
  void store(const std::string& words_name, const std::vector<std::string>& starts,
             const std::string& condition) const {
    const SharedLayout piece = piece_layout(tile_.type);
    const int slots = e_.memory.store_slots;
    const int piece_words = words() / pieces_;
    const uint32_t copies = layout_.warps.free_bits();
    e_.out.open("TW_EACH(piece, ", pieces_, ") if (",
                copies == 0 ? "" : cat("(warp & ", copies, ") == 0 && "), condition, ")");
    e_.out.line("const u32 slot = staging + ", kPieceBytes, " * (", slots, " * warp + piece % ", slots, ");");
    e_.out.line("if (elect_one()) bulk_wait_read<", slots - 1, ">();");
    e_.out.line("sync_warp();");

    // In a piece's own numbering of elements.
    const auto row = static_cast<uint32_t>(piece.panel_columns);
    const std::string source = cat("&", words_name, "[", piece_words, " * piece + ");
    if (tile_.type.element_bytes() == 2) {
      const BitMap lanes{{row, 2 * row, 4 * row, 8 * row, 8}};
      BitMap blocks;
      for (uint32_t column = 16; column < row; column *= 2) blocks.images.push_back(column);
      e_.out.line("TW_EACH(i, ", piece_words / 4, ") store_matrices(slot + ",
                  mapping(lanes.then(piece.offsets), "thread % 32", blocks.then(piece.offsets), "i"), ", ",
                  source, "4 * i]);");
    } else {
      const LinearLayout own = accumulator_layout(kPieceRows, row, kWarpsInGroup);
      e_.out.line(
          "TW_EACH_STEP(i, ", piece_words, ", 2) store_shared<2>(slot + ",
          mapping(own.lanes.then(piece.offsets), "thread % 32", own.registers.then(piece.offsets), "i"), ", ",
          source, "i]);");
    }
    e_.out.line("fence_shared_for_async();");
    e_.out.line("sync_warp();");

    BitMap corners = layout_.registers;
    corners.images.erase(corners.images.begin(), corners.images.end() - log2_of(pieces_));
    std::vector<std::string> at;
    for (size_t axis = 0; axis < starts.size(); ++axis) {
      const BitMap along = coordinate_map(tile_.type.shape, axis == 0 ? 1 : 0);
      at.push_back(cat(
          "i32(", starts[axis],
          axis < 2 ? " + " + mapping(layout_.warps.then(along), "warp", corners.then(along), "piece") : "",
          ")"));
    }
    e_.out.line("if (elect_one()) bulk_store<", at.size(), ">(", e_.tensor_maps.at(&store_), ", {", join(at),
                "}, slot), bulk_commit();");
    e_.out.close();
  }

 private:
  size_t first_start() const { return store_.opcode == Opcode::DeferStore ? 2 : 1; }

  Emitter& e_;
  const Op& store_;
  const Value& tile_;
  LinearLayout layout_;
  int pieces_;
};

/// A defer_store through pointers. Its words are traded only as their piece leaves, beside the dots.
class RowStore {
 public:
  RowStore(Emitter& e, const Op& store)
      : e_(e),
        pointers_(*store.operands[1]),
        mask_(*store.operands[2]),
        tile_(*store.operands[3]),
        layout_(e.layout(pointers_)),
        trades_(e.layout(tile_), layout_, plan_shuffles(e.layout(tile_), layout_, 2).value_or(Shuffles{})),
        columns_(layout_.registers.then(coordinate_map(tile_.type.shape, 1))) {}

  int words() const { return layout_.register_count() / 2; }
  int pieces() const { return std::max(1, words() / kPieceWords); }
  void pack_into(const std::string& words) const { trades_.pack(e_, tile_, words); }

  void declare_place(const std::string& words) const {
    e_.out.line(c_type(pointers_.type), " ", words, "_rows[", vectors(), "] = {};");
    e_.out.line("u32 ", words, "_live[", (vectors() + 31) / 32, "] = {};");
  }
  void keep_place(const std::string& words) const {
    e_.out.open("TW_EACH(i, ", vectors(), ")");
    e_.out.line("if (", mapping(columns_, "(8 * i)"), " == 0) ", words,
                "_rows[i] = ", e_.element(pointers_, "(8 * i)"), ";");
    e_.out.line(words, "_live[i / 32] = (i % 32 == 0 ? 0 : ", words, "_live[i / 32]) | u32(",
                Emitter::if_owner(layout_, e_.element(mask_, "(8 * i)")), ") << i % 32;");
    e_.out.close();
  }
  void store_kept(const std::string& words, const std::string& condition) const {
    const int count = this->words() / pieces();
    e_.out.open("TW_EACH(piece, ", pieces(), ") if (", condition, ")");
    trades_.trade(e_, cat("&", words, "[", count, " * piece]"), count);
    e_.out.open("TW_EACH(j, ", count / 4, ")");
    e_.out.line("const int i = ", count / 4, " * piece + j;");
    e_.out.line("store_global<4>((u32*)(", words, "_rows[i & ", columns_.free_bits() / 8, "] + ",
                mapping(columns_, "(8 * i)"), "), &", words, "[4 * i], ", words,
                "_live[i / 32] >> i % 32 & 1);");
    e_.out.close();
    e_.out.close();
  }

 private:
  static constexpr int kPieceWords = 16;

  int vectors() const { return layout_.register_count() / 8; }

  Emitter& e_;
  const Value& pointers_;
  const Value& mask_;
  const Value& tile_;
  const LinearLayout layout_;
  const Trades trades_;
  const BitMap columns_;  ///< Of a thread's registers, from its first.
};

void emit_queue_op(Emitter& e, const Op& op, const Value& queue, const auto& store) {
  if (op.opcode == Opcode::MakeQueue) e.bind(queue, e.fresh_name(queue));
  const std::string& words = e.name(queue);
  const std::string next = words + "_next";
  if (op.opcode == Opcode::MakeQueue) {
    e.out.line("u32 ", words, "[", store.words(), "] = {}, ", next, " = ", store.pieces(), ";");
    store.declare_place(words);
    e.out.line("// Stores the next piece of the waiting tile, or all that are left.");
    e.out.open("const auto ", words, "_drain = [&](bool all) TW_INLINED");
    e.out.line("if (", next, " >= ", store.pieces(), ") return;");
    store.store_kept(words, cat("(all ? piece >= ", next, " : piece == ", next, ")"));
    e.out.line(next, " = all ? ", store.pieces(), " : ", next, " + 1;");
    e.out.close(";");
  } else if (op.opcode == Opcode::DeferStore) {
    store.pack_into(words);
    store.keep_place(words);
    e.out.line(next, " = 0;");
  } else {
    e.out.line(words, "_drain(", op.flag("all") ? "true" : "false", ");");
  }
}

void emit_queue_op(Emitter& e, const Op& op) {
  const Value& queue = op.opcode == Opcode::MakeQueue ? *op.result() : *op.operands[0];
  const Op& filler = *std::ranges::find(e.uses.of(&queue), Opcode::DeferStore, [](const Use& use) {
                        return use.op->opcode;
                      })->op;
  if (is_bulk_store(filler))
    emit_queue_op(e, op, queue, TileStore(e, filler));
  else
    emit_queue_op(e, op, queue, RowStore(e, filler));
}

}  // namespace

void emit_tile_store(Emitter& e, const Op& op) {
  if (op.opcode != Opcode::StoreView) return emit_queue_op(e, op);
  const TileStore store(e, op);
  std::vector<std::string> starts;
  for (size_t axis = 0; axis < store.rank(); ++axis) starts.push_back(store.start(axis));
  e.out.open();
  e.out.line("u32 words[", store.words(), "];");
  store.pack_into("words");
  store.store("words", starts, "true");
  e.out.close();
}

}  // namespace tilewright
