#include "tileir/tune.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/effects.h"
#include "analysis/uses.h"
#include "layout/hardware_layouts.h"
#include "passes/chunk_rows.h"
#include "passes/sum_as_chunks.h"

namespace tilewright::tileir {
namespace {

constexpr int kMostWarps = 8;
constexpr int64_t kMostThreads = int64_t{32} * kMostWarps;
constexpr int64_t kMostElementsInThread = 64;
constexpr int64_t kChunkElementsInThread = 16;
constexpr int64_t kLeastChunks = 4;

/// That leaves each 40 registers, so that an estimate may be low.
constexpr int64_t kMostThreadsInSm = 1536;
/// For addresses, masks and the elements being worked on.
constexpr int64_t kWorkingRegisters = 16;
/// What each of two blocks of four warps can spend on the results of its dots, and on two stages of operands.
constexpr int64_t kResultBytesOfTwoBlocks = int64_t{192} * 128 * 4, kStageBytesOfTwoBlocks = 48 << 10;

int64_t bytes_in(const Value& value) { return value.type.elements() * value.type.element_bytes(); }

/// A second block keeps the tensor cores busy while the first does arithmetic on a dot's result.
bool wants_second_block(const Kernel& kernel) {
  std::map<const Op*, std::pair<int64_t, int64_t>> bytes_by_loop;
  bool has_arithmetic = false;
  for (const Op* op : all_ops(*kernel.body)) {
    const auto is_dot_here = [&](const Value* value) {
      return value->is(Opcode::Dot) && value->op->parent == op->parent;
    };
    if (op->enclosing() == nullptr) continue;
    has_arithmetic |= op->has(kElementwise) && std::ranges::any_of(op->operands, is_dot_here);
    auto& [results, stage] = bytes_by_loop[op->enclosing()];
    if (op->opcode == Opcode::Dot) results += bytes_in(*op->result());
    if (op->has(kReads)) stage += bytes_in(*op->result());
  }
  return has_arithmetic && std::ranges::all_of(bytes_by_loop, [](const auto& loop) {
           return loop.second.first <= kResultBytesOfTwoBlocks &&
                  loop.second.second <= kStageBytesOfTwoBlocks;
         });
}

/// What was widened as it was loaded can wait in its narrow form.
int64_t kept_bytes(const Value& value) {
  const bool is_widened = value.is(Opcode::FCast) && value.op->operands[0]->is(Opcode::Load);
  return is_widened ? std::min(bytes_in(value), bytes_in(*value.op->operands[0])) : bytes_in(value);
}

/// The most bytes of loaded data, and of what is computed from it, that any op has to keep.
int64_t most_live_bytes(const Kernel& kernel) {
  const std::vector<Op*> ops = all_ops(*kernel.body);
  std::unordered_map<const Value*, const Op*> last_use;
  for (const Op* op : ops)
    for (const Value* operand : op->operands) {
      const Op* user = op;  // What a loop reads from outside, it needs to its end.
      for (const Op* outer = op->enclosing(); outer != nullptr; outer = outer->enclosing())
        if (is_loop(*outer) && !defined_inside(*operand, *outer)) user = &outer->regions.back()->terminator();
      last_use[operand] = user;
    }
  std::unordered_set<const Value*> data;
  std::unordered_map<const Op*, int64_t> freed;
  int64_t live = 0, most = 0;
  const auto keep = [&](const Value& value) {
    if (!value.type.is_tensor() || !last_use.contains(&value) || !data.insert(&value).second) return;
    live += kept_bytes(value);
    freed[last_use[&value]] += kept_bytes(value);
  };
  for (const Op* op : ops) {
    live -= freed[op];
    const bool of_data =
        std::ranges::any_of(op->operands, [&](const Value* each) { return data.contains(each); });
    if (is_loop(*op))
      for (const auto& carried : op->region().arguments) keep(*carried);
    else if (op->has(kReads) || of_data || op->opcode == Opcode::If)
      for (const auto& result : op->results) keep(*result);
    // Elementwise ops go an element at a time, and loads move down to them. So only regions make values wait.
    if (!op->regions.empty() || op->has(kTerminator)) most = std::max(most, live);
  }
  return most;
}

}  // namespace

bool has_dot(const Block& block) {
  return std::ranges::any_of(all_ops(block), [](const Op* op) { return op->opcode == Opcode::Dot; });
}

void chunk_wide_rows(Kernel& kernel, TileOptions& options, Assumptions& assumptions,
                     std::vector<Remark>& remarks) {
  const WideRows rows(kernel);
  const bool would_spill = rows.rows() * rows.extent() > kMostThreads * kMostElementsInThread;
  const int64_t width =
      std::min(rows.extent() / kLeastChunks, kMostThreads * kChunkElementsInThread / rows.rows());
  // The first variant decides, so that all of them sum in one order.
  const bool is_possible = width >= 2 && !has_dot(*kernel.body) && !needs_own_block(kernel) &&
                           rows.guards_for_remaking(Assumptions({})).index() == 0;
  if (!is_possible || !options.chunk.value_or(would_spill)) return;
  options.num_warps = kMostWarps;
  auto guards = rows.guards_for_remaking(assumptions);
  if (guards.index() != 0) return sum_as_chunks(rows, width);
  for (Guard& guard : std::get<0>(guards)) assumptions.add(std::move(guard));
  remarks.push_back({kernel.location, "tile",
                     cat("rows of ", rows.extent(), " go through registers in chunks of ", width,
                         ", and are loaded again for each reduction and store")});
  chunk_rows(kernel, rows, width, false, assumptions);
}

int choose_occupancy(const Kernel& kernel, const TileOptions& options) {
  if (options.num_ctas > 1 || needs_own_block(kernel)) return 0;
  if (has_dot(*kernel.body))
    return options.sm == 90 && options.num_warps <= 4 && wants_second_block(kernel) ? 2 : 0;
  const auto reduces = [](const Op* op) { return op->opcode == Opcode::Reduce; };
  if (std::ranges::none_of(all_ops(*kernel.body), reduces)) return 0;
  const int64_t threads = options.num_warps > 4 ? kMostThreads : kMostThreads / 2;
  const int64_t held = most_live_bytes(kernel) / 4 / threads;
  const int64_t registers = held + held / 2 + kWorkingRegisters;
  const int64_t blocks = std::min(kRegistersInSm / registers, kMostThreadsInSm) / threads;
  return blocks > 1 ? static_cast<int>(blocks) : 0;
}

}  // namespace tilewright::tileir
