// Reductions. Every result is combined in the same order, wherever it lies in the tile.
#include <algorithm>
#include <map>

#include "analysis/combiners.h"
#include "cuda/combiner.h"
#include "cuda/shared_moves.h"

namespace tilewright {
namespace {

/// A thread reads the parts of four warps with one load. Beyond that, shuffles are cheaper.
constexpr int kWarpBitsInThread = 2;

/// The call that combines a word of all 32 lanes in one instruction, if there is one.
std::optional<std::string> warp_instruction(const Op& reduce) {
  static const std::map<Opcode, std::string> forms{{Opcode::Add, "Add, u32"},  {Opcode::And, "And, u32"},
                                                   {Opcode::Or, "Or, u32"},    {Opcode::Xor, "Xor, u32"},
                                                   {Opcode::MinS, "Min, i32"}, {Opcode::MinU, "Min, u32"},
                                                   {Opcode::MaxS, "Max, i32"}, {Opcode::MaxU, "Max, u32"}};
  const auto opcode = sole_opcode(reduce);
  if (!opcode || !forms.contains(*opcode) || reduce.result()->type.element() != Type::of(Scalar::I32))
    return std::nullopt;
  return cat("reduce_lanes<Atomic::", forms.at(*opcode), ">");
}

class Reducer {
 public:
  Reducer(Emitter& e, const Op& op)
      : e_(e), op_(op), combiner_(e, op), axis_(combiner_.axis_bits()), layout_(e.layout(*op.operands[0])) {}

  void run() {
    const uint32_t lanes = op_.attributes.contains("tree") ? follow_tree() : follow_layout();
    // Lanes have combined the same values in different orders, and their copies must agree.
    if (lanes != 0 && !is_symmetric(op_))
      each_sum(combiner_.assign(
          own(), [&](size_t k) { return cat("fetch(", own()(k), ", thread & ~", lanes, ")"); }));
    for (size_t k = 0; k < sums_.size(); ++k)
      e_.bind(*op_.result(k), op_.result(k)->type.is_tensor() ? sums_[k] : sums_[k] + "[0]");
  }

 private:
  // These two give the lane bits that were merged since the warps met.
  uint32_t follow_layout() {
    const Op* source = op_.operands[0]->op;
    if (adds_halves())
      merge_registers(axis_, sum_in_pairs());
    else
      merge_registers(axis_, combiner_.operands("i"),
                      source != nullptr && source->flag("summed") ? source : nullptr);
    const uint32_t lanes = merge_lanes(axis_);
    if ((layout_.warps.reach() & axis_) == 0) return lanes;
    collect_warps();
    merge_registers(axis_, own());
    return merge_lanes(axis_);
  }

  uint32_t follow_tree() {
    sums_ = combiner_.define(layout_.register_count(), combiner_.operands("i"));
    uint32_t lanes = 0;
    for (const int64_t place : op_.integers("tree")) {
      const uint32_t bit = (axis_ & -axis_) << place;
      if ((layout_.warps.reach() & bit) != 0) {
        collect_warps();
        lanes = 0;
      }
      if ((layout_.registers.reach() & bit) != 0)
        merge_registers(bit, own());
      else
        lanes |= merge_lanes(bit);
    }
    return lanes;
  }

  Spelling own() const { return elements_at(sums_, "i"); }
  void each_sum(const std::string& statement) {
    e_.out.line("TW_EACH(i, ", layout_.register_count(), ") ", statement);
  }

  /// Whether it sums f16 or bf16, of which a thread has several pairs, each in one register.
  bool adds_halves() const {
    return sole_opcode(op_) == Opcode::FAdd && op_.result()->type.element_bytes() == 2 &&
           layout_.registers.bits() > 1 &&
           (axis_ & layout_.registers.reach() & ~layout_.registers.images[0]) != 0;
  }

  /// Merges all registers but the two of a pair, with instructions that add both.
  Spelling sum_in_pairs() {
    const LinearLayout merged =
        without_bits(layout_, axis_ & layout_.registers.reach() & ~layout_.registers.images[0]);
    const BitMap target = matching_registers(layout_, merged);
    const Arrays pairs = combiner_.declare(merged.register_count());
    const auto sum = [&](const std::string& i) { return elements_at(pairs, mapping(target, i))(0); };
    const auto value = [&](const std::string& i) { return e_.element(*op_.operands[0], i); };
    e_.out.line("TW_EACH_STEP(i, ", layout_.register_count(), ", 2) if ((i & ", target.free_bits(),
                ") == 0) ", sum("i"), " = ", value("i"), ", ", sum("i + 1"), " = ", value("i + 1"),
                "; else compute_pair<'+'>(&", sum("i"), ", ", sum("i"), ", ", sum("i + 1"), ", ", value("i"),
                ", ", value("i + 1"), ");");
    layout_ = merged;
    return elements_at(pairs, "i");
  }

  /// If `values` are the results of `product`, all but the first of each sum are added unrounded.
  void merge_registers(uint32_t bits, const Spelling& values, const Op* product = nullptr) {
    const LinearLayout merged = without_bits(layout_, bits & layout_.registers.reach());
    const BitMap target = matching_registers(layout_, merged);
    sums_ = combiner_.declare(merged.register_count());
    const Spelling sum = elements_at(sums_, mapping(target, "i"));
    const std::string add = product == nullptr
                                ? combiner_.combine(sum, sum, values)
                                : cat(sum(0), " = fma(", e_.element(*product->operands[0], "i"), ", ",
                                      e_.element(*product->operands[1], "i"), ", ", sum(0), ");");
    each_sum(cat("if ((i & ", target.free_bits(), ") == 0) ", combiner_.assign(sum, values), " else ", add));
    layout_ = merged;
  }

  /// Gives the lane bits that it merged.
  uint32_t merge_lanes(uint32_t bits) {
    bits &= layout_.lanes.reach();
    const uint32_t lanes = layout_.lanes.preimage(bits).value_or(0);
    layout_ = without_bits(layout_, bits);
    if (const auto call = warp_instruction(op_); call && lanes == kWarpSize - 1) {
      each_sum(cat(own()(0), " = ", *call, "(", own()(0), ");"));
      return lanes;
    }
    for (uint32_t lane = kWarpSize / 2; lane != 0; lane /= 2)
      if ((lanes & lane) != 0)
        each_sum(combiner_.combine(own(), own(),
                                   [&](size_t k) { return cat("exchange(", own()(k), ", ", lane, ")"); }));
    return lanes;
  }

  /// Gives every warp the parts of all, in registers and in the lanes that hold copies.
  void collect_warps() {
    LinearLayout collected = without_bits(layout_, axis_ & layout_.warps.reach());
    int in_thread = 0;
    for (const uint32_t bit : layout_.warps.images) {
      if ((bit & axis_) == 0) continue;
      const auto spare_lane = std::ranges::find(collected.lanes.images, 0);
      if (in_thread++ < kWarpBitsInThread || spare_lane == collected.lanes.images.end())
        collected.registers.images.push_back(bit);
      else
        *spare_lane = bit;
    }
    sums_ = combiner_.convert(sums_, layout_, collected, claim_scratch(e_, op_));
    layout_ = collected;
  }

  Emitter& e_;
  const Op& op_;
  const Combiner combiner_;
  const uint32_t axis_;
  LinearLayout layout_;  ///< Of `sums_`.
  Arrays sums_;
};

}  // namespace

void emit_reduce(Emitter& e, const Op& op) { Reducer(e, op).run(); }

}  // namespace tilewright
