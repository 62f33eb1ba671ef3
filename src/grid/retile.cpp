#include "grid/retile.h"

#include <algorithm>

#include "analysis/combiners.h"
#include "analysis/dots.h"
#include "analysis/effects.h"
#include "analysis/uses.h"
#include "grid/fix_sum_trees.h"
#include "grid/jam_iterations.h"
#include "grid/line_up_pairs.h"
#include "guarded.h"

namespace tilewright {
namespace {

/// A larger tile may be taken in chunks, whose sums have another order.
constexpr int64_t kMostSummedInThread = 64;
/// Unrolling a kernel longer than this would take too long to compile.
constexpr size_t kMostOps = 4000;
constexpr int kMostRegisters = 255;

bool forces_schedule(const NativeOptions& options) {
  bool forces = false;
#define TW_TECHNIQUE(constant, name, ...) forces |= options.name == true;
#include "schedule/techniques.def"
#undef TW_TECHNIQUE
  return forces;
}

std::optional<Declined> why_programs_are_fixed(const Kernel& kernel, const NativeOptions& options) {
  if (options.cooperative) return Declined{"its launch is cooperative"};
  if (needs_own_block(kernel)) return Declined{why_not_repeatable(kernel).value_or("")};
  const Uses uses(*kernel.body);
  for (const Op* op : all_ops(*kernel.body)) {
    const bool is_update = op->opcode == Opcode::AtomicRmw && uses.of(op->result()).empty();
    if ((is_atomic(*op) && !is_update) || op->flag("volatile"))
      return Declined{cat("its programs may signal each other", on_line(*op))};
    using enum Opcode;
    if (op->has(kReads | kWrites | kEffect) && !is_update && op->opcode != Load && op->opcode != Store &&
        op->opcode != Assert)
      return Declined{cat("the ", op->name(), on_line(*op), " has no form for other tiles")};
    if (op->opcode == Assert && op->enclosing() != nullptr && !is_control_flow(*op->enclosing()))
      return Declined{cat("a combiner asserts", on_line(*op))};
  }
  return std::nullopt;
}

std::optional<Declined> why_bits_could_change(const Kernel& kernel, const NativeOptions& options,
                                              bool fixes_sums) {
  for (const Op* op : all_ops(*kernel.body)) {
    if (depends_on_order(*op) &&
        (!fixes_sums || op->opcode == Opcode::Scan || options.chunk == true ||
         op->operands[0]->type.elements() > kMostSummedInThread * 32 * options.num_warps))
      return Declined{cat("the ", op->name(), on_line(*op), " could then round otherwise")};
    if (op->opcode == Opcode::Dot && options.target().has_tensor_memory && options.wgmma != false)
      return Declined{
          cat("the dot", on_line(*op), " could then move between units that are not known to round alike")};
    if (!is_fp8_dot(op) || !options.target().has_wgmma) continue;
    const Shape& a = op->operands[0]->type.shape;
    if (!fixes_sums || a.size() != 2 || a[0] < 64 || a[1] < kBytesOfDepth ||
        op->result()->type.shape[1] < 16 || op->result()->type.scalar != Scalar::F32 ||
        options.num_warps < 4 || options.wgmma == false)
      return Declined{cat("the fp8 dot", on_line(*op), " could then round otherwise")};
  }
  return std::nullopt;
}

}  // namespace

Retiling::Retiling(const Kernel& kernel, const NativeOptions& options, BackendLimits limits)
    : written_(clone(kernel)), options_(options) {
  std::optional<Tiling> asked;
  std::erase_if(options_.denied, [&](const std::string& assumption) {
    if (auto named = Tiling::named_by(assumption)) return asked = std::move(named), true;
    return assumption == kRetilable;
  });
  const TilingOption* forced = nullptr;
  bool any_allowed = false;
  for (const TilingOption& option : kTilingOptions) {
    if (options.*option.value == true) forced = &option;
    any_allowed |= options.*option.value != false;
    options_.*option.value = std::nullopt;
  }
  // Whoever forces a technique, or limits registers, has chosen the tiles too.
  const bool has_chosen =
      !asked && forced == nullptr && (!any_allowed || forces_schedule(options_) || options.max_registers > 0);
  const bool may_pair =
      limits.shares_dots && options.target().has_tensor_memory && options.wgmma != false && forced == nullptr;
  if (may_pair && options.pair.value_or(!has_chosen) && Assumptions(options.denied).allows(kRetilable) &&
      !why_programs_are_fixed(kernel, options) && lay_out_for_pairs(limits.most_programs))
    return;
  if (has_chosen) return;

  const std::vector<Op*> ops = all_ops(*kernel.body);
  auto why = why_programs_are_fixed(kernel, options);
  if (!why && ops.size() > kMostOps) why = Declined{"it is too long"};
  const bool is_fixed = why.has_value();
  if (!why) why = why_bits_could_change(kernel, options, limits.fixes_sums);
  if (why && forced != nullptr)
    throw UserError(kernel.location, cat("tw_", forced->name, "=True cannot be met, because ", why->reason));
  if (is_fixed) {
    keep_own_tiles(why->reason);
    return;
  }

  guarded("choose-tilings", written_, [&] {
    // A split would need trees in a loop of dots, where the scheduler's own order is the faster.
    NativeOptions limited = options;
    const auto is_dot = [](const Op* op) { return op->opcode == Opcode::Dot; };
    if (std::ranges::any_of(ops, is_dot) &&
        std::ranges::any_of(ops, [](const Op* op) { return depends_on_order(*op) && in_loop(*op); }))
      limited.split = options.split.value_or(false);
    TilingChoice choice = asked ? TilingChoice{{*asked}, true} : choose_tilings(kernel, limited);
    remarks_ = std::move(choice.remarks);
    if (choice.candidates.empty()) return;
    if (why) return keep_own_tiles(why->reason);

    fix_sum_trees(written_, options.num_warps);
    if (std::ranges::any_of(ops, [](const Op* op) { return depends_on_order(*op); })) {
      options_.chunk = false;
      if (limits.fit_trees != nullptr && std::ranges::none_of(ops, is_dot))
        limits.fit_trees(written_, options_);
    }
    if (options.target().has_wgmma && std::ranges::any_of(ops, is_fp8_dot)) options_.wgmma = true;
    if (!Assumptions(options.denied).allows(kRetilable))
      return keep_own_tiles("the launch does not suit the new ones");
    if (forced != nullptr) limits.copies_too_much = nullptr;
    if (choice.is_forced) return build_within(choice.candidates[0], limits);
    if (options.denied.empty()) selection_ = std::move(choice.selection);
    remarks_.push_back({kernel.location, "tiles",
                        "keeps the tiles as written, in launches for which no others are much faster"});
  });
}

void Retiling::build(const Tiling& tiling, int64_t most_programs) {
  try {
    TiledKernel tiled(written_, options_.denied);
    std::ranges::move(apply(tiling, tiled), std::back_inserter(remarks_));
    tiled.lay_on_grid(most_programs);
    if (const auto fault = verify(tiled.kernel))
      throw InternalError(cat(fault->message, "\n", print(tiled.kernel)));
    tiled_.emplace(std::move(tiled));
  } catch (const RefusedStep& refusal) {
    return keep_own_tiles(refusal.reason);
  }
  tiled_options_ = options_;
  if (tiling.has(TilingStep::Kind::Warps))
    tiled_options_.num_warps = static_cast<int>(tiling.factor(TilingStep::Kind::Warps));
  // Without a limit, ptxas aims at as few registers as it can, and moves loads down to their uses. Stores
  // stop it.
  const auto is_busy = [](const Op* op) {
    return op->opcode == Opcode::Dot || (op->has(kWrites) && in_loop(*op));
  };
  if (tiling.has(TilingStep::Kind::Jam) && !tiling.has(TilingStep::Kind::Stages) &&
      options_.max_registers == 0 && !forces_schedule(options_) &&
      std::ranges::none_of(all_ops(*tiled_->kernel.body), is_busy))
    tiled_options_.max_registers = kMostRegisters;
  // Shared memory that nothing uses keeps further blocks away.
  if (tiling.has(TilingStep::Kind::Resident))
    least_shared_bytes_ =
        options_.target().shared_bytes / static_cast<int>(tiling.factor(TilingStep::Kind::Resident) + 1);
}

void Retiling::build_within(Tiling tiling, const BackendLimits& limits) {
  const std::vector<Remark> earlier = remarks_;
  build(tiling, limits.most_programs);
  while (tiled_ && limits.copies_too_much != nullptr && holds_dot(*written_.body) && tiling.halve() &&
         limits.copies_too_much(tiled_->kernel, tiled_options_)) {
    remarks_ = earlier;
    remarks_.push_back({written_.location, "tiles",
                        "does without larger tiles, because threads copy them by elements", true});
    build(tiling, limits.most_programs);
  }
}

bool Retiling::lay_out_for_pairs(int64_t most_programs) {
  guarded("line-up-pairs", written_, [&] {
    TiledKernel tiled(written_, options_.denied);
    const std::optional<int> coordinate = line_up_pairs(tiled);
    if (!coordinate) return;
    remarks_.push_back({written_.location, "grid",
                        cat("lines its programs up along ", tiled.name(*coordinate),
                            ", so that neighbours have one second factor")});
    tiled.lay_on_grid(most_programs);
    tiled_.emplace(std::move(tiled));
    tiled_options_ = options_;
  });
  return tiled_.has_value();
}

void Retiling::keep_own_tiles(const std::string& reason) {
  tiled_.reset();
  remarks_ = {{written_.location, "tiles", "keeps the tiles as written, because " + reason, true}};
}

void Retiling::finish(LaunchPlan& plan, std::vector<Remark>& remarks) {
  if (tiled_) {
    tiled_->finish(plan);
    plan.shared_bytes = std::max(plan.shared_bytes, least_shared_bytes_);
  }
  if (selection_) {
    selection_->absorb(plan);
    selection_->finish(plan);
  }
  remarks.insert(remarks.begin(), remarks_.begin(), remarks_.end());
  std::ranges::stable_sort(remarks, {}, [](const Remark& remark) { return remark.location.line; });
}

std::string outline_of(const Kernel& kernel) {
  std::string outline;
  walk(*kernel.body, [&](const Op& op) {
    const bool computes = !op.results.empty() && op.result()->type.is_float() &&
                          op.result()->type.is_tensor() && !op.result()->is(Opcode::Splat);
    if (!computes && op.regions.empty() && !op.has(kReads | kWrites)) return;
    outline += op.name();
    for (const Value* operand : op.operands)
      if (operand->type.is_tensor()) outline += " " + operand->type.str();
    for (const auto& [name, value] : op.attributes)
      if (const auto* text = std::get_if<std::string>(&value)) outline += cat(" ", name, "=", *text);
    outline += "\n";
  });
  return outline;
}

}  // namespace tilewright
