// The role's warps meet at a barrier, and one thread then issues a dot for them all. Its commit stands in for
// wgmma's groups, so a schedule's waits and releases mean the same on both units. An issuer needs
// neither: it commits to the barriers of its channels.
#include "cuda/emit_tensor_dots.h"

#include <algorithm>

#include "cuda/descriptor.h"
#include "schedule/tcgen05.h"

namespace tilewright {
namespace {

/// The most registers that one load or store moves.
constexpr int kMostSums = 32;
constexpr int kMostOperandWords = 16;

bool has_tensor_dots(const Block& code) {
  return std::ranges::any_of(all_ops(code), [](const Op* op) { return is_tcgen05(*op); });
}

/// Whether the code is that of warps which load or store in tensor memory, or allocate it.
bool moves_tiles(const Emitter& e, const Block& code) {
  const bool allocates =
      e.memory.tensor.allocated > 0 && (code.parent == nullptr || has_job(*code.parent, Job::Compute));
  return allocates || std::ranges::count(all_ops(code), Opcode::FromAccumulator, &Op::opcode) > 0;
}

/// Where the block's address in tensor memory is left for all.
int address_offset(const Emitter& e) { return e.memory.commits + 8 * kCommitSlots; }

/// Where the `m`th block of 128 rows begins, in a tile of that many columns from `first` on.
std::string block_of_rows(const std::string& first, int64_t width) {
  return cat("tensor + ", first, " + ", width, " * m");
}

/// The template arguments of tensor_allocate and tensor_free.
std::string allocation(const Emitter& e) {
  return cat(e.memory.tensor.allocated, e.shares_dots ? ", 2" : "");
}

void wait_for_commits(Emitter& e, int64_t pending) { e.out.line("commits.wait<", pending, ">();"); }

void meet_at_tensor_memory(Emitter& e) {
  e.out.line("tensor_fence_before();");
  e.sync();
  e.out.line("tensor_fence_after();");
}

/// A tile in tensor memory. Each of a thread's bands of 16 rows is `width` columns wide.
class TensorTile {
 public:
  TensorTile(const Emitter& e, const Value& tile, const Columns& columns)
      : TensorTile(e, tile, cat(columns.first)) {}
  TensorTile(const Emitter& e, const Value& tile, std::string first_column)
      : first_(std::move(first_column)),
        width_(static_cast<int>(tile.type.shape[1]) * tile.type.element_bytes() / 4),
        bands_(e.layout(tile).registers.then(coordinate_map(tile.type.shape, 0))) {
    std::erase_if(bands_.images, [](uint32_t rows) { return rows < 16; });
    for (uint32_t& rows : bands_.images)
      rows = rows < kTensorLanes ? rows << 16 : rows / kTensorLanes * width_;
  }

  int words() const { return width_ / 2 << bands_.bits(); }
  std::string block() const { return block_of_rows(first_, width_); }

  /// Moves all of a thread's `words` by calls of `primitive`, which takes the address first if it `stores`.
  void move(Emitter& e, const char* primitive, bool stores, const std::string& words, int most) const {
    const int count = std::min(most, width_ / 2);
    const std::string address = cat("own_lanes + ", first_, " + ", mapping(bands_, "m"), " + 2 * i");
    const std::string registers = cat("&", words, "[", width_ / 2, " * m + i]");
    e.out.line("TW_EACH(m, ", 1 << bands_.bits(), ") TW_EACH_STEP(i, ", width_ / 2, ", ", count, ") ",
               primitive, "<", count, ">(", stores ? address : registers, ", ", stores ? registers : address,
               ");");
  }

  void store_operand(Emitter& e, const Value& tile) const {
    const std::string elements = e.array(tile);
    e.out.line("u32 words[", words(), "]; memcpy(words, ", elements, ", sizeof words);");
    move(e, "tensor_store_operand", true, "words", kMostOperandWords);
  }

  void load(Emitter& e, const std::string& sums) const {
    move(e, "tensor_load", false, sums, kMostSums);
    e.out.line("tensor_wait_for_loads();");
    e.out.line("TW_EACH(i, ", words(), ") pin(", sums, "[i]);");
  }

 private:
  std::string first_;
  int width_;
  BitMap bands_;  ///< From a band to its address.
};

/// The accumulator that a value is, or will be, in tensor memory.
struct Sums {
  Sums(const Emitter& e, const Value& value)
      : index(e.memory.tensor.indices.at(&value)),
        accumulator(e.memory.tensor.accumulators[index]),
        tile(e, value, accumulator.columns) {}

  static std::string flag(size_t index) { return cat("has_begun_", index); }
  std::string flag() const { return flag(index); }

  size_t index;
  const Accumulator& accumulator;
  TensorTile tile;
};

/// Defines `result` as what `value` has in tensor memory. The products must have finished.
void load_sums(Emitter& e, const Value& value, const Value& result) {
  const Sums sums(e, value);
  const bool is_carried = sums.accumulator.is_carried;
  const std::string first_value =
      !is_carried || sums.accumulator.starts_at_zero ? "0" : e.element(value, "i");
  const std::string name = e.declare(result);
  if (is_carried) e.out.open("if (", sums.flag(), ")");
  sums.tile.load(e, name);
  if (!is_carried) return;
  e.out.open_else();
  e.out.line("TW_EACH(i, ", sums.tile.words(), ") ", name, "[i] = ", first_value, ";");
  e.out.close();
  e.out.line(sums.flag(), " = false;");
}

/// The column of the scales of that operand, for the word of each row that the expression `word` counts.
std::string scale_column(const Emitter& e, const Op& dot, size_t side, const std::string& word) {
  const Columns& areas = e.memory.tensor.scales[side];
  return cat(areas.first, " + ", areas.count / kScaleAreas, " * (commits.issued % ", kScaleAreas, ") + ",
             scale_columns(dot.operands[3 + side]->type.shape[0]), " * ", word);
}

/// Each quarter of the lanes needs its own copy, which one of the first four warps writes.
void store_scales(Emitter& e, const Op& dot) {
  wait_for_commits(e, kScaleAreas - 1);
  e.out.open("if (warp < ", kWarpsInGroup, ")");
  for (size_t side = 0; side < 2; ++side) {
    const Value& scales = *dot.operands[3 + side];
    const int64_t rows = scales.type.shape[0] / kWarpSize;
    const int64_t words = scales.type.shape[1] / kScalesInColumn;
    e.out.open();
    const std::string elements = e.array(scales);
    e.out.line("u32 words[", rows * words, "]; memcpy(words, ", elements, ", sizeof words);");
    e.out.line("TW_EACH(k, ", words, ") TW_EACH(i, ", rows, ") tensor_store_column(own_lanes + ",
               scale_column(e, dot, side, "k"), " + i, words[", rows, " * k + i]);");
    e.out.close();
  }
  e.out.line("tensor_wait_for_stores();");
  e.out.close();
}

/// Writes what the dot takes from registers to tensor memory. Gives whether its accumulator holds anything.
std::string store_inputs(Emitter& e, const Op& dot, const Sums& sums) {
  const Value& a = *dot.operands[0];
  const Value& addend = *dot.operands[2];
  const bool is_chained = addend.is(Opcode::Dot) && addend.op->flag("async");
  const bool is_carried = !is_chained && sums.accumulator.is_carried;
  const bool is_empty = !is_chained && sums.accumulator.starts_at_zero;
  if (!is_chained && !is_empty) {
    is_carried ? e.out.open("if (!", sums.flag(), ")") : e.out.open();
    sums.tile.move(e, "tensor_store", true, e.array(addend), kMostSums);
    if (!a.type.is_tensor()) e.out.line("tensor_wait_for_stores();");
    e.out.close();
  }
  if (a.type.is_tensor()) {
    TensorTile(e, a, e.memory.tensor.operands.at(&dot)).store_operand(e, a);
    e.out.line("tensor_wait_for_stores();");
  }
  if (has_scales(dot)) store_scales(e, dot);
  return !is_empty ? "true" : is_carried ? "k > 0 || " + sums.flag() : "k > 0";
}

/// `sums` is a block_of_rows.
void issue_products(Emitter& e, const Op& dot, const std::string& sums, const std::string& accumulates) {
  const Value& a = *dot.operands[0];
  const Value& b = *dot.operands[1];
  const DotShape shape = dot_shape(dot);
  const int64_t rows = std::min<int64_t>(shape.rows, kTensorLanes);
  const int64_t columns = std::min<int64_t>(shape.columns, kWgmmaMaxColumns);
  const BitMap bands = multiples(rows, shape.rows);
  const BitMap blocks = multiples(columns, shape.columns);
  const BitMap steps = multiples(kInstructionDepthBytes / shape.element_bytes, shape.depth);

  const Descriptor second(b, 0);
  e.out.line("const u64 b = ", second.make_for_tcgen05(e.name(b)), ";");
  std::string first_operand;
  bool is_transposed = false;
  const bool is_in_tensor_memory = a.type.kind != Type::Kind::Shared;
  const bool is_shared = dot.flag("shared_by_pair");
  if (is_in_tensor_memory) {
    const std::string column = a.type.is_tensor() ? cat(e.memory.tensor.operands.at(&dot).first) : e.name(a);
    first_operand = cat(block_of_rows(column, shape.depth * shape.element_bytes / 4), " + ",
                        kInstructionDepthBytes / 4, " * k");
  } else {
    const Descriptor first(a, 1);
    e.out.line("const u64 a = ", first.make_for_tcgen05(e.name(a)), ";");
    first_operand = "a + " + first.moved(steps, bands, "m");
    is_transposed = first.transposed();
  }
  const std::string each = cat("TW_EACH(k, ", 1 << steps.bits(), ") TW_EACH(m, ", 1 << bands.bits(),
                               ") TW_EACH(n, ", 1 << blocks.bits(), ") ");
  const std::string operands =
      cat(sums, " + ", columns, " * n, ", first_operand, ", b + ", second.moved(steps, blocks, "n"));
  if (const int scales = scales_in_instruction(dot); scales > 0) {
    const auto element = [&](size_t operand) { return c_type(dot.operands[operand]->type); };
    const std::string word = cat("(", scales, " * k / ", kScalesInColumn, ")");
    e.out.line("constexpr u32 form = scaled_descriptor<", columns, ", ", element(0), ", ", element(1), ", ",
               element(3), ">;");
    return e.out.line(each, "tensor_mma_scaled<", scales, ">(", operands, ", with_first_scale(form, ", scales,
                      " * k % ", kScalesInColumn, "), tensor + ", scale_column(e, dot, 0, word),
                      ", tensor + ", scale_column(e, dot, 1, word), ", ", accumulates, ");");
  }
  e.out.line("constexpr u32 form = product_descriptor<", is_shared ? 2 * rows : rows, ", ", columns, ", ",
             name_of(a.type.scalar), ", ", name_of(b.type.scalar), is_transposed ? ", true" : ", false",
             second.transposed() ? ", true>;" : ", false>;");
  e.out.line(each,
             is_in_tensor_memory ? "tensor_mma_from_tensor_memory<"
             : is_shared         ? "tensor_mma_in_pair<"
                                 : "tensor_mma<",
             name_of(a.type.scalar), ">(", operands, ", form, ", accumulates, ");");
}

}  // namespace

void allocate_tensor_memory(Emitter& e, const Block& body, const std::string& is_first) {
  if (e.memory.tensor.allocated == 0) return;
  if (has_tensor_dots(body)) {
    e.out.line("Commits<", kCommitSlots, "> commits{shared + ", e.memory.commits, "};");
    e.out.line("if (thread_index() == 0) commits.initialize();");
    e.out.line("sync_warp();");
  }
  if (e.shares_dots) {
    e.out.line("if (thread_index() == 0) barrier_init(shared + ", e.memory.commits,
               ", 1), fence_barrier_init();");
    e.out.line("sync_warp(); sync_cluster();  // The other block must have started.");
  }
  e.out.line("if (", is_first, ") tensor_allocate<", allocation(e), ">(shared + ", address_offset(e), ");");
  e.out.line("tensor_fence_before();");
}

void open_tensor_memory(Emitter& e, const Block& code) {
  if (!moves_tiles(e, code) &&
      std::ranges::none_of(all_ops(code), [](const Op* op) { return uses_tensor_memory(*op); }))
    return;
  e.out.line("tensor_fence_after();");
  e.out.line("const u32 tensor = read_shared<u32>(shared + ", address_offset(e), ");");
  if (!moves_tiles(e, code)) return;
  e.out.line("const u32 own_lanes = tensor + ((warp % 4 * 32 + warp / 4 * 16) << 16);");
  for (size_t i = 0; i < e.memory.tensor.accumulators.size(); ++i)
    if (e.memory.tensor.accumulators[i].is_carried) e.out.line("bool ", Sums::flag(i), " = false;");
}

// An issuer's products have all finished by now, because each is followed by a put that these warps got.
void close_tensor_memory(Emitter& e, const Block& code) {
  if (!moves_tiles(e, code)) return;
  if (has_tensor_dots(code)) wait_for_commits(e, 0);
  int64_t warps = e.role == nullptr ? e.warps : 0;
  if (e.role != nullptr)
    for (const auto& role : e.role->parent->ops)
      if (role->opcode == Opcode::Role && moves_tiles(e, role->region())) warps += role->integer("warps");
  if (warps == e.warps)
    meet_at_tensor_memory(e);
  else  // No groups take turns on tcgen05, so their barrier is free.
    e.out.line("tensor_fence_before(); sync_threads<", kFirstTurnBarrier, ", ", warps * kWarpSize,
               ">(); tensor_fence_after();");
  if (e.role != nullptr && !has_job(*e.role, Job::Compute)) return;
  if (e.shares_dots) {
    e.out.line(
        "// Both blocks free their columns at once, and neither may leave before the other's last arrival.");
    e.out.line("if (thread == 0) barrier_arrive_in_block(shared + ", e.memory.commits, ", leads);");
    e.out.line("if (warp == 0) barrier_wait(shared + ", e.memory.commits, ", 0), sync_warp();");
  }
  e.out.line("if (warp == 0) tensor_free<", allocation(e), ">(tensor);");
}

void emit_issue(Emitter& e, const Op& issue) {
  const Value& slot = *issue.operands[2];
  e.shares_dots ? e.out.open("if (leads)") : e.out.open();
  issue_products(e, issue, block_of_rows(e.name(slot), slot.type.shape[1]),
                 "k > 0 || " + e.name(*issue.operands[3]));
  e.out.close();
}

void emit_tensor_write(Emitter& e, const Op& write) {
  const Value& value = *write.operands[1];
  const TensorTile tile(e, value, e.name(*write.operands[0]));
  e.out.open();
  if (value.type.scalar == Scalar::F32)
    tile.move(e, "tensor_store", true, e.array(value), kMostSums);
  else
    tile.store_operand(e, value);
  e.out.line("tensor_wait_for_stores();");
  e.out.close();
}

void emit_from_accumulator(Emitter& e, const Op& op) {
  const TensorTile tile(e, *op.result(), e.name(*op.operands[0]));
  const std::string sums = e.declare(*op.result());
  if (constant_integer(*op.operands[1]) == 1) return tile.load(e, sums);
  e.out.open("if (", e.name(*op.operands[1]), ")");
  tile.load(e, sums);
  e.out.open_else();
  e.out.line("TW_EACH(i, ", tile.words(), ") ", sums, "[i] = 0;");
  e.out.close();
}

void emit_tensor_dot(Emitter& e, const Op& dot) {
  const Value& result = *dot.result();
  const Sums sums(e, result);
  e.out.open();
  const std::string accumulates = store_inputs(e, dot, sums);
  // No warp may still need the phase that this dot's commit will follow.
  wait_for_commits(e, sums.accumulator.mixes_kinds ? 0 : kCommitSlots - 1);
  meet_at_tensor_memory(e);
  e.out.open("if (warp == 0 && elect_one())");
  issue_products(e, dot, sums.tile.block(), accumulates);
  e.out.line("commits.commit();");
  e.out.close();
  e.out.line("sync_warp(); ++commits.issued;",
             sums.accumulator.is_carried ? cat(" ", sums.flag(), " = true;") : "");
  e.out.close();

  // In flight, it has no registers. It takes the addend's name, so that control flow has nothing to move.
  const std::string* stored = e.storage(*dot.operands[2]);
  stored != nullptr ? e.bind(result, *stored) : e.bind_uniform(result, "0.0F");
  if (dot.flag("async")) return;
  wait_for_commits(e, 0);
  load_sums(e, result, result);
}

void emit_tensor_dot_wait(Emitter& e, const Op& wait) {
  wait_for_commits(e, wait.integer("pending"));
  for (const auto& result : wait.results) {
    const Value& value = *wait.operands[result->index];
    const bool was_loaded = value.is(Opcode::Dot) && !value.op->flag("async");
    if (e.memory.tensor.indices.contains(&value) && !was_loaded)
      load_sums(e, value, *result);
    else
      e.bind(*result, e.array(value));
  }
}

}  // namespace tilewright
