// Tiles that pass between registers and a buffer or slot of shared memory.
#include <algorithm>

#include "cuda/emitter.h"

namespace tilewright {
namespace {

using Offsets = std::vector<uint32_t>;

bool are_chunks(const Offsets& offsets) {
  return std::ranges::all_of(offsets, [](uint32_t offset) { return offset % 16 == 0; });
}

Offsets part(const BitMap& map, int from, int to) {
  return {map.images.begin() + std::min(from, map.bits()), map.images.begin() + std::min(to, map.bits())};
}

Offsets operator+(Offsets first, const Offsets& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// One ldmatrix, if the lanes and the first registers read what it gives them.
struct MatrixLoad {
  bool transposed = false;
  int word_bits = 0;    ///< The register bits within a word,
  int matrix_bits = 0;  ///< and those that count its matrices.
  BitMap rows;          ///< From a lane to the offset of the row that it names.
};

std::optional<MatrixLoad> match_matrices(const BitMap& registers, const BitMap& lanes, const BitMap& warps,
                                         int bytes, int register_bits) {
  if (bytes > 4 || !are_chunks(warps.images)) return std::nullopt;
  MatrixLoad load{false, log2_of(4 / bytes)};
  if (register_bits < load.word_bits) return std::nullopt;
  load.matrix_bits = std::min(2, register_bits - load.word_bits);
  const Offsets words = part(registers, load.word_bits, registers.bits());
  if (!are_chunks(words)) return std::nullopt;

  Offsets chunk;
  for (auto offset = static_cast<uint32_t>(bytes); offset < 16; offset *= 2) chunk.push_back(offset);
  const Offsets in_quads = part(registers, 0, load.word_bits) + part(lanes, 0, 2);
  const Offsets across_quads = part(lanes, 2, 5);
  load.transposed = bytes == 2 && across_quads == chunk;
  if (!load.transposed && in_quads != chunk) return std::nullopt;
  load.rows.images = (load.transposed ? in_quads : across_quads) +
                     part(registers, load.word_bits, load.word_bits + load.matrix_bits);
  load.rows.images.resize(lanes.images.size());
  return are_chunks(load.rows.images) ? std::optional(load) : std::nullopt;
}

/// Reorders the low `bits` of a register index so that those of the widest vector come first.
std::pair<BitMap, int> widest_vector(const BitMap& registers, int bits, int bytes) {
  BitMap order = identity_map(bits);
  int found = 0;
  for (; bytes << found < 16; ++found) {
    const auto next = std::ranges::find(order.images, static_cast<uint32_t>(bytes) << found, registers);
    if (next == order.images.end()) break;
    std::rotate(order.images.begin() + found, next, next + 1);
  }
  return {order, 1 << found};
}

bool is_staging(const Emitter& e, OpList::const_iterator position) {
  return (*position)->opcode == Opcode::ToShared && e.live.contains(**position);
}

}  // namespace

void load_from_shared(Emitter& e, const std::string& array, const SharedTile& tile,
                      const LinearLayout& layout, int step_bits, const std::string& step) {
  const int bytes = tile.element.element_bytes();
  const int bits = layout.registers.bits() - step_bits;
  const BitMap registers = layout.registers.then(tile.offsets);
  const auto index = [&](const std::string& within) {
    return step_bits == 0 ? within : cat(1 << bits, " * ", step, " + ", within);
  };
  e.out.line(c_type(tile.element), " ", array, "[", 1 << bits, "];");

  if (const auto load = match_matrices(registers, layout.lanes.then(tile.offsets),
                                       layout.warps.then(tile.offsets), bytes, bits)) {
    const BitMap threads{load->rows.images + layout.warps.then(tile.offsets).images};
    BitMap calls = registers;
    std::fill_n(calls.images.begin(), load->word_bits + load->matrix_bits, 0);
    e.out.line("TW_EACH_STEP(i, ", 1 << bits, ", ", 1 << (load->word_bits + load->matrix_bits),
               ") read_matrices<", 1 << load->matrix_bits, load->transposed ? ", true" : ", false", ">(&",
               array, "[i], ", tile.base, " + ", mapping(threads, "thread", calls, index("i")), ");");
    return;
  }
  const auto [order, vector] = widest_vector(registers, bits, bytes);
  e.out.open("TW_EACH_STEP(i, ", 1 << bits, ", ", vector, ")");
  e.out.line(c_type(tile.element), " part[", vector, "] = {}; load_shared<", vector, ">(part, ", tile.base,
             " + ", Emitter::position(layout, tile.offsets, index(mapping(order, "i"))), ", true);");
  e.out.line("TW_EACH(j, ", vector, ") ", array, "[", mapping(order, "i + j"), "] = part[j];");
  e.out.close();
}

SharedTile shared_tile(const Emitter& e, const Value& tile) {
  return {Type::of(tile.type.scalar), e.name(tile), shared_layout_of(tile.type).offsets};
}

void emit_from_shared(Emitter& e, const Op& op) {
  e.bind(*op.result(), e.fresh_name(*op.result()));
  load_from_shared(e, e.name(*op.result()), shared_tile(e, *op.operands[0]), e.layout(*op.result()));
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
  e.out.line("const u32 ", e.name(tile), " = shared + ", e.memory.buffers.at(&tile), ";");
  store_to_shared(e, *op.operands[0], e.name(tile), shared_layout_of(tile.type).offsets);
  if (is_staging(e, std::next(op.position))) return;
  if (e.uses_wgmma) e.out.line("fence_shared_for_async();");
  e.sync();
}

}  // namespace tilewright
