#include "assign/choose_layouts.h"

#include <algorithm>

#include "analysis/alignment.h"
#include "analysis/effects.h"
#include "analysis/uses.h"
#include "assign/loaded_epilogues.h"
#include "assign/search_layouts.h"
#include "layout/hardware_layouts.h"
#include "schedule/tensor_cores.h"
#include "schedule/tile_stores.h"

namespace tilewright {
namespace {

/// What it would cost to go against a wish.
enum class Strength : uint8_t { Default, Memory, Broadcast, TensorCore };

struct Wish {
  LinearLayout layout;
  Strength strength = Strength::Default;
};

using Wishes = std::unordered_map<const Value*, Wish>;

bool is_shape_op(const Op& op) {
  return op.opcode == Opcode::Reshape || op.opcode == Opcode::Transpose || op.opcode == Opcode::Broadcast;
}
/// Its operands and results all share one layout.
bool is_pointwise(const Op& op) { return op.has(kElementwise) || op.opcode == Opcode::Scan || is_asm(op); }

constexpr int kLeastAgreedVector = 4;
/// A larger tile's conversion would take shared memory from a ring.
constexpr int kMostConvertedLoads = 64;

/// The layout of a tile with a new last axis of two, which each thread holds whole.
LinearLayout joined(const LinearLayout& halves) {
  const auto shifted = [](BitMap map) {
    for (uint32_t& image : map.images) image <<= 1;
    return map;
  };
  LinearLayout layout{shifted(halves.registers), shifted(halves.lanes), shifted(halves.warps)};
  layout.registers.images.insert(layout.registers.images.begin(), 1);
  return layout;
}

bool holds_pairs(const LinearLayout& layout) { return (layout.registers.reach() & 1) != 0; }
LinearLayout halved(const LinearLayout& layout, const Type& whole) {
  return layout.then(coordinate_map({whole.elements() / 2, 2}, 0));
}

class Chooser {
 public:
  Chooser(const Kernel& kernel, int warps, const SumLayouts& sums)
      : alignment_(kernel),
        pricer_(kernel, alignment_),
        uses_(*kernel.body),
        warps_(warps),
        sums_(sums),
        ops_(all_ops(*kernel.body)) {
    for (const Op* op : ops_) mark_if_recomputed(*op);
    agree_on_vectors();
    epilogues_ = find_loaded_epilogues(ops_, uses_, recomputed_);
  }

  LayoutChoices run() {
    const auto has_roles = [](const Op* op) { return op->opcode == Opcode::Role; };
    if (std::ranges::any_of(ops_, has_roles)) return choose({});
    return search_layouts(ops_, warps_, alignment_, pricer_,
                          [&](const PinnedLayouts& pins) { return choose(pins); });
  }

 private:
  // Twice each way, so that a wish also crosses the back edge of a loop.
  LayoutChoices choose(const PinnedLayouts& pins) {
    pins_ = pins;
    for (Wishes* wishes : {&preferred_, &demanded_, &settled_}) wishes->clear();
    choices_ = {.recomputed = recomputed_};
    visited_.clear();
    for (int round = 0; round < 2; ++round)
      for (Op* op : ops_) prefer(*op);
    decide(*ops_.front()->parent);
    // A load that only follows now has a layout, which its other readers should take too.
    if (std::ranges::any_of(ops_, [&](const Op* op) { return is_following(*op); }))
      for (Op* op : ops_) prefer(*op);
    visited_.clear();
    decide(*ops_.front()->parent);
    return std::move(choices_);
  }

  int warps_of(const Op& op) const {
    for (const Op* outer = op.enclosing(); outer != nullptr; outer = outer->enclosing())
      if (outer->opcode == Opcode::Role) return static_cast<int>(outer->integer("warps"));
    return warps_;
  }

  bool recomputed(const Value* value) const { return recomputed_.contains(value); }

  void mark_if_recomputed(const Op& op) {
    if (op.results.size() != 1 || !op.result()->type.is_tensor()) return;
    const bool cheap =
        std::ranges::all_of(op.operands, [&](const Value* operand) { return recomputed(operand); });
    if (op.opcode == Opcode::Iota || op.opcode == Opcode::Splat || op.opcode == Opcode::Broadcast ||
        (is_shape_op(op) && op.operands[0]->type.is_scalar()) ||
        (cheap && (is_shape_op(op) || op.has(kElementwise))))
      recomputed_.insert(op.result());
  }

  // ---- Wishes ----

  /// `wish`, unless the search has pinned a layout for tensors like `value`.
  Wish unless_pinned(const Value& value, Wish wish) const {
    if (pins_.empty() || wish.strength == Strength::TensorCore) return wish;
    const auto pin = pins_.find(squeezed(value.type.shape));
    return pin == pins_.end() ? std::move(wish)
                              : Wish{pin->second, std::max(wish.strength, Strength::Memory)};
  }

  void raise(Wishes& wishes, const Value* value, const std::optional<Wish>& wish) const {
    if (!wish || !value->type.is_tensor()) return;
    const auto [entry, added] = wishes.try_emplace(value);
    if (added || wish->strength > entry->second.strength) entry->second = unless_pinned(*value, *wish);
  }

  static std::optional<Wish> find(const Wishes& wishes, const Value* value) {
    const auto found = wishes.find(value);
    return found == wishes.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<Wish> strongest_preference(const Values& values) const {
    std::optional<Wish> best;
    for (const Value* value : values)
      if (const auto wish = find(preferred_, value); wish && (!best || wish->strength > best->strength))
        best = wish;
    return best;
  }

  Wish by_default(const Type& type, const Op& where) const {
    return {coalesced_layout(type.shape, type.rank() - 1, 1, warps_of(where))};
  }
  Wish preference_or_default(const Values& values, const Op& where) const {
    const std::optional<Wish> preference = strongest_preference(values);
    return preference ? *preference : unless_pinned(*values[0], by_default(values[0]->type, where));
  }
  /// `wish`, unless `op` is a reduction or a scan whose order is already decided.
  Wish in_order(const Op& op, const Wish& wish) const {
    const auto fixed = op.flag("sum") ? sums_.find(op.integer("sum")) : sums_.end();
    if (fixed == sums_.end() || fixed->second == wish.layout) return wish;
    return {fixed->second, std::max(wish.strength, Strength::Memory)};
  }
  Wish accumulators(const Type& type, const Op& where) const {
    if (std::ranges::any_of(all_ops(*outermost(where).parent),
                            [](const Op* op) { return uses_tensor_memory(*op); }))
      return {tcgen05_layouts({1, type.shape[0], type.shape[1], 16}, warps_of(where)).sums,
              Strength::TensorCore};
    return {accumulator_layout(type.shape[0], type.shape[1], warps_of(where)), Strength::TensorCore};
  }

  static Wish for_dot(const LinearLayout& layout) { return {without_copies(layout), Strength::TensorCore}; }
  /// Whole chunks of the shared tile for each thread.
  Wish for_shared(const Op& where, const Type& shared, int lane_axis) const {
    return {crossed_layout(shared.shape, shared.inner_axis, 16 / shared.element_bytes(), lane_axis,
                           warps_of(where))};
  }

  // Accesses of one shape agree on a vector, so that no conversion comes between an f32 and an f16. It is the
  // narrowest that still gives each of them whole sectors.
  void agree_on_vectors() {
    for (const Op* op : ops_) {
      if (!is_access(*op) || !op->operands[0]->type.is_tensor()) continue;
      const Value& pointers = *op->operands[0];
      const int axis = alignment_.dense_axis(pointers);
      const int width = alignment_.vector_width(pointers, mask_of_access(*op), axis, !is_atomic(*op));
      if (width == 1 || is_repeated(pointers) || is_staged(*op)) continue;
      int& agreed = vectors_.try_emplace({pointers.type.shape, axis}, width).first->second;
      agreed = std::min(std::max(agreed, width), std::max(std::min(agreed, width), kLeastAgreedVector));
    }
  }

  /// Whether all that it loads goes straight to shared memory, and so meets no other tile in registers.
  bool is_staged(const Op& access) const {
    return access.opcode == Opcode::Load &&
           std::ranges::all_of(uses_.of(access.result()),
                               [](const Use& use) { return use.op->opcode == Opcode::ToShared; });
  }

  /// Such an access mostly hits the cache, and takes whatever layout the others choose.
  bool is_repeated(const Value& pointers) const {
    for (int axis = 0; axis < pointers.type.rank(); ++axis)
      if (alignment_.of(pointers, axis).equal > 1) return true;
    return false;
  }

  Wish coalesced(const Op& access, int axis) const {
    const Value& pointers = *access.operands[0];
    const int own = alignment_.vector_width(pointers, mask_of_access(access), axis, !is_atomic(access));
    const auto agreed = vectors_.find({pointers.type.shape, axis});
    const int vector = agreed != vectors_.end() && own > 1 && !is_staged(access) ? agreed->second : own;
    return {coalesced_layout(pointers.type.shape, axis, vector, warps_of(access)), Strength::Memory};
  }

  /// Threads that would have less than a vector to copy stay idle, since cp.async moves at least 4 bytes.
  Wish for_copy(const Op& copy) const {
    const Type& tile = copy.operands[0]->type;
    const int vector = alignment_.vector_width(*copy.operands[1], *copy.operands[2], tile.inner_axis);
    return {crossed_layout(tile.shape, tile.inner_axis, vector, tile.inner_axis, warps_of(copy), true),
            Strength::Memory};
  }

  /// A thread takes whole lines, and asks for each just once.
  Wish for_prefetch(const Op& prefetch) const {
    const Value& pointers = *prefetch.operands[0];
    const int axis = alignment_.dense_axis(pointers);
    return {crossed_layout(pointers.type.shape, axis, alignment_.line_width(pointers, axis), axis,
                           warps_of(prefetch), true)};
  }

  /// Whether a warp that makes this access in `layout` uses whole sectors, or could not in any layout.
  bool fills_sectors(const Value& pointers, int axis, const LinearLayout& layout, int sector_bytes) const {
    const BitMap along = coordinate_map(pointers.type.shape, axis);
    const AxisFacts& facts = alignment_.of(pointers, axis);
    const int64_t vector = std::min<int64_t>(layout.run_along(pointers.type.shape, axis), 16);
    const int64_t run = (layout.lanes.then(along).reach() | (vector - 1)) + 1;
    const int64_t possible = facts.dense ? pointers.type.shape[axis] : facts.consecutive;
    return (run & -run) >= std::min<int64_t>(possible, sector_bytes / bytes_of(pointers.type.scalar));
  }

  /// Whether a load has no vector to offer, although other accesses of its shape do or it is smaller than a
  /// warp.
  bool should_follow(const Op& load) const {
    const Value& pointers = *load.operands[0];
    if (pointers.type.elements() < kWarpSize) return true;
    return alignment_.vector_width(pointers, mask_of_access(load), alignment_.dense_axis(pointers)) == 1 &&
           std::ranges::any_of(vectors_,
                               [&](const auto& entry) { return entry.first.first == pointers.type.shape; });
  }
  bool is_following(const Op& op) const {
    return is_pointer_load(op) && settled_.contains(op.result()) && should_follow(op);
  }

  /// The bytes of a row that a warp must move at once, for an access to keep the `layout` of a dot.
  int least_run(const Op& access, const LinearLayout& layout) const {
    const Op* loop = loop_around(access);
    const bool repeats = loop != nullptr && loop->opcode == Opcode::For;
    // L1 keeps the rest of a sector for the next load, but a store of part of one goes to L2 by itself.
    if (is_pointer_load(access)) return repeats || layout.register_count() > kMostConvertedLoads ? 16 : 64;
    // The next dot waits until such a store has read its accumulators.
    const Value& stored = *access.operands[1];
    return repeats && stored.op == nullptr && stored.block->parent == loop ? 64 : 32;
  }

  /// `other`, unless the access's own layout and a conversion cost less.
  Wish for_access(const Op& access, const std::optional<Wish>& other) const {
    const Value& pointers = *access.operands[0];
    const bool is_load = is_pointer_load(access);
    const int axis = pricer_.steps.nearest_axis(pointers);
    Wish own = coalesced(access, axis);
    if (!other || other->strength < Strength::Memory) return own;
    if (other->strength < Strength::TensorCore) {
      if (other->layout == own.layout) return *other;
      const Type& data = is_load ? access.result()->type : access.operands[1]->type;
      const double conversion = is_load ? LayoutPricer::of_conversion(data, own.layout, other->layout)
                                        : LayoutPricer::of_conversion(data, other->layout, own.layout);
      return pricer_.of_access(access, other->layout) <= pricer_.of_access(access, own.layout) + conversion
                 ? *other
                 : own;
    }
    const bool small = other->layout.register_count() <= 4 || other->layout.threads().free_bits() != 0;
    if (small || fills_sectors(pointers, axis, other->layout, least_run(access, other->layout)))
      return *other;
    const auto traded = access.opcode == Opcode::Store
                            ? after_trading_pairs(other->layout, access.operands[1]->type)
                            : std::nullopt;
    return traded && access_width(pointers, mask_of_access(access), *traded, alignment_) == 8
               ? Wish{*traded, Strength::Memory}
               : own;
  }

  /// A constant is stored as a dot's result of its shape would be, so that both need their indices in one
  /// layout.
  std::optional<Wish> preference_of_stored(const Op& access) const {
    const Value& stored = *access.operands[1];
    const auto is_alike = [&](const Op* op) {
      return op->opcode == Opcode::Dot && op->result()->type.shape == stored.type.shape &&
             warps_of(*op) == warps_of(access);
    };
    const auto dot = stored.is(Opcode::Splat) ? std::ranges::find_if(ops_, is_alike) : ops_.end();
    return find(preferred_, dot == ops_.end() ? &stored : (*dot)->result());
  }

  void prefer(Op& op) {
    for (size_t i = 0; i < op.operands.size(); ++i) {
      // Sums in flight cannot be converted, whatever the loop's first value prefers.
      const bool in_flight = op.operands[i]->is(Opcode::Dot) && op.operands[i]->op->flag("async");
      for (const Value* destination : destinations_of({&op, i})) {
        if (in_flight) preferred_.erase(destination);
        raise(preferred_, destination, find(preferred_, op.operands[i]));
      }
    }
    if (op.results.empty() || !op.result()->type.is_tensor() || recomputed(op.result()) ||
        is_control_flow(op))
      return;
    const std::optional<Wish> wish = preference_of(op);
    for (const auto& result : op.results) {
      preferred_.erase(result.get());
      raise(preferred_, result.get(),
            op.opcode == Opcode::DotWait ? find(preferred_, op.operands[result->index]) : wish);
    }
  }

  std::optional<Wish> preference_of(const Op& op) const {
    if (op.opcode == Opcode::Dot) return for_dot(dot_layouts(op, warps_of(op)).sums);
    if (op.opcode == Opcode::FromAccumulator) return accumulators(op.result()->type, op);
    if (op.opcode == Opcode::FromShared)
      return for_shared(op, op.operands[0]->type, op.operands[0]->type.inner_axis);
    if (is_following(op)) return Wish{settled_.at(op.result()).layout, Strength::Memory};
    if (is_pointer_load(op))
      return Wish{for_access(op, std::nullopt).layout,
                  should_follow(op) ? Strength::Default : Strength::Memory};
    if (is_access(op)) return for_access(op, find(preferred_, op.operands[1]));
    if (const auto load = epilogues_.find(&op); load != epilogues_.end())
      return for_access(*load->second, std::nullopt);
    if (is_pointwise(op)) return strongest_preference(op.operands);
    const auto carried = [](const Wish& wish, const LinearLayout& layout) {
      return Wish{layout, wish.strength};
    };
    const Wish source = preference_or_default(
        op.opcode == Opcode::Reduce || op.opcode == Opcode::Join ? op.operands : Values{op.operands[0]}, op);
    const Type& type = op.operands[0]->type;
    switch (op.opcode) {
      case Opcode::Reshape: return source;
      case Opcode::Transpose:
        return carried(source, source.layout.then(transpose_map(type.shape, op.integers("order"))));
      case Opcode::Reduce: return carried(source, in_order(op, source).layout.then(reduction_map(op)));
      case Opcode::Join: return carried(source, joined(source.layout));
      case Opcode::Split:
        return holds_pairs(source.layout) ? std::optional(carried(source, halved(source.layout, type)))
                                          : std::nullopt;
      default: return std::nullopt;
    }
  }

  void demand(const Value* value, Wish wish) {
    if (!recomputed(value)) return raise(demanded_, value, wish);
    if (!visited_.emplace(value, wish.layout).second) return;
    const Op& op = *value->op;
    if (op.opcode == Opcode::Broadcast) wish.strength = std::max(wish.strength, Strength::Broadcast);
    for (const Value* operand : op.operands)
      if (operand->type.is_tensor()) demand(operand, {wish.layout.then(source_map(op)), wish.strength});
  }

  // ---- Decisions, from the last op to the first ----

  /// For values that may have any layout, but all the same one.
  Wish free_choice(const Values& values, const Op& where) const {
    std::optional<Wish> best = strongest_preference(values);
    for (const Value* value : values)
      if (const auto wish = find(demanded_, value); wish && (!best || wish->strength >= best->strength))
        best = wish;
    return best ? *best : unless_pinned(*values[0], by_default(values[0]->type, where));
  }

  /// Whether `op` joins a dot's result with a loaded tile, for a store in that tile's layout. Converting the
  /// dot's result first costs the same, and leaves the load its vectors.
  bool updates_memory(const Op& op) const {
    const auto wanted = find(demanded_, op.result());
    if (!op.has(kElementwise) || !wanted || wanted->strength != Strength::Memory) return false;
    int from_dots = 0, from_memory = 0;
    for (const Value* operand : op.operands) {
      const auto wish = find(preferred_, operand);
      if (!wish || recomputed(operand)) continue;
      if (operand->type != op.result()->type) return false;
      from_dots += wish->strength == Strength::TensorCore ? 1 : 0;
      from_memory += wish->strength == Strength::Memory && wish->layout == wanted->layout ? 1 : 0;
    }
    return from_dots == 1 && from_memory > 0;
  }

  void decide(const Block& block) {
    for (auto position = block.ops.rbegin(); position != block.ops.rend(); ++position) {
      Op& op = **position;
      if (is_control_flow(op)) decide_carried(op);
      for (size_t i = op.regions.size(); i-- > 0;) decide(op.region(i));
      if (op.results.size() == 1 && recomputed(op.result())) continue;
      const std::vector<std::optional<Wish>> wishes = operand_wishes(op);
      auto& layouts = choices_.operands[&op];
      layouts.assign(op.operands.size(), std::nullopt);
      for (size_t i = 0; i < op.operands.size(); ++i) {
        if (!op.operands[i]->type.is_tensor()) continue;
        const Wish wish = wishes[i].value_or(preference_or_default({op.operands[i]}, op));
        layouts[i] = wish.layout;
        if (!is_unlikely(block) || op.operands[i]->home() == &block) demand(op.operands[i], wish);
      }
    }
  }

  void decide_carried(Op& op) {
    std::vector<Use> handed;
    for (Op* giver : {&op, &op.region(0).terminator()})
      for (size_t i = 0; i < giver->operands.size(); ++i) handed.push_back({giver, i});
    for (const Use& use : handed) {
      const Values group = destinations_of(use);
      if (group.empty() || !group[0]->type.is_tensor()) continue;
      // What follows a loop converts a dot's sums once, and not in every iteration.
      Values voters = group;
      if (const auto own = strongest_preference(group); own && own->strength == Strength::TensorCore)
        std::erase_if(voters, [&](const Value* value) { return is_loop(op) && value->op == &op; });
      Wish wish = free_choice(voters, op);
      // A tile that is loaded ahead is carried as it comes, since a conversion would wait for it.
      const Value* next = op.flag("batched") ? op.region().terminator().operands[group[1]->index] : nullptr;
      if (next != nullptr && next->is(Opcode::Load)) wish = for_access(*next->op, wish);
      settle(group, wish);
    }
  }

  void settle(const Values& values, const Wish& wish) {
    for (const Value* value : values) {
      choices_.values[value] = wish.layout;
      settled_[value] = wish;
    }
  }

  /// Settles the results of `op`, and gives what that asks of its operands. Nothing means any layout.
  std::vector<std::optional<Wish>> operand_wishes(Op& op) {
    std::vector<std::optional<Wish>> wishes(op.operands.size());
    const auto all = [&](const Wish& wish) { return decltype(wishes)(op.operands.size(), wish); };
    if (op.has(kTerminator) || is_control_flow(op)) {
      for (size_t i = 0; i < wishes.size(); ++i)
        if (const Values group = destinations_of({&op, i}); !group.empty())
          wishes[i] = find(settled_, group[0]);
      return wishes;
    }
    if (op.opcode == Opcode::FromAccumulator) settle({op.result()}, accumulators(op.result()->type, op));
    if (op.opcode == Opcode::FromShared && op.result()->type.is_tensor())
      settle({op.result()}, free_choice({op.result()}, op));
    if (std::ranges::none_of(op.operands, [](const Value* value) { return value->type.is_tensor(); }))
      return wishes;

    const Values results = op.result_values();
    if (is_access(op)) {
      const Wish wish =
          for_access(op, is_pointer_load(op) ? find(demanded_, results[0]) : preference_of_stored(op));
      settle(results, wish);
      return all(wish);
    }
    switch (op.opcode) {
      case Opcode::Copy: return all(for_copy(op));
      case Opcode::PrefetchTile: return all(for_prefetch(op));
      case Opcode::StoreView:
      case Opcode::DeferStore: {
        const Wish sums = accumulators(op.operands.back()->type, op);
        const auto traded = after_trading_pairs(sums.layout, op.operands.back()->type);
        wishes = all({traded.value_or(sums.layout), Strength::Memory});
        wishes.back() = sums;
        return wishes;
      }
      case Opcode::DotWait:
        for (size_t i = 0; i < wishes.size(); ++i)
          settle({results[i]}, wishes[i].emplace(preference_or_default({op.operands[i]}, op)));
        return wishes;
      case Opcode::Dot: {
        const DotLayouts layouts = dot_layouts(op, warps_of(op));
        settle(results, for_dot(layouts.sums));
        wishes = {for_dot(layouts.a), for_dot(layouts.b), for_dot(layouts.sums)};
        for (size_t i = wishes.size(); i < op.operands.size(); ++i) {
          const Shape& scales = op.operands[i]->type.shape;
          wishes.emplace_back(for_dot(scale_layout(scales[0], scales[1], warps_of(op))));
        }
        return wishes;
      }
      case Opcode::Write:
      case Opcode::ToShared: {
        const Type& tile = (results.empty() ? op.operands[0] : results[0])->type;
        if (writes_tensor_memory(op)) {
          const DotLayouts layouts =
              tcgen05_layouts({1, tile.shape[0], tile.shape[1], tile.shape[1], 2}, warps_of(op));
          return all(for_dot(tile.scalar == Scalar::F32 ? layouts.sums : layouts.a));
        }
        const Wish source = preference_or_default({op.operands.back()}, op);
        if (source.strength > Strength::Default) return all(source);
        // A vector that covers its whole axis leaves the lanes to the next, which does as well.
        return all(for_shared(op, tile, std::max(0, source.layout.fastest_axis(tile.shape))));
      }
      case Opcode::Reduce: {
        const Wish wish = in_order(op, preference_or_default(op.operands, op));
        if (results[0]->type.is_tensor())
          settle(results, {wish.layout.then(reduction_map(op)), wish.strength});
        return all(wish);
      }
      default: break;
    }
    if (results.empty() || !results[0]->type.is_tensor()) return all(preference_or_default(op.operands, op));

    Wish wish = in_order(op, updates_memory(op) ? demanded_.at(results[0]) : free_choice(results, op));
    if (op.opcode == Opcode::Join && !holds_pairs(wish.layout)) wish = preferred_.at(results[0]);
    settle(results, wish);
    switch (op.opcode) {
      case Opcode::Join: return all({halved(wish.layout, results[0]->type), wish.strength});
      case Opcode::Split: return all({joined(wish.layout), wish.strength});
      case Opcode::Gather: return {std::nullopt, wish};
      case Opcode::Histogram: return all(preference_or_default(op.operands, op));
      default: return all({wish.layout.then(source_map(op)), wish.strength});
    }
  }

  const Alignment alignment_;
  const LayoutPricer pricer_;
  const Uses uses_;
  int warps_;
  const SumLayouts& sums_;
  std::vector<Op*> ops_;
  std::map<std::pair<Shape, int>, int> vectors_;  ///< By shape and dense axis.
  std::unordered_set<const Value*> recomputed_;
  std::unordered_map<const Op*, const Op*> epilogues_;
  PinnedLayouts pins_;
  Wishes preferred_;
  Wishes demanded_;
  Wishes settled_;
  std::set<std::pair<const Value*, LinearLayout>> visited_;
  LayoutChoices choices_;
};

}  // namespace

BitMap source_map(const Op& op) {
  const Type& result = op.result()->type;
  if (op.opcode == Opcode::Broadcast) return projection_map(result.shape, op.operands[0]->type.shape);
  if (op.opcode != Opcode::Transpose) return identity_map(log2_of(result.elements()));
  std::vector<int64_t> inverse(result.shape.size());
  for (int axis = 0; axis < result.rank(); ++axis) inverse[op.integers("order")[axis]] = axis;
  return transpose_map(result.shape, inverse);
}

BitMap reduction_map(const Op& reduce) {
  const Shape& shape = reduce.operands[0]->type.shape;
  Shape kept = shape;
  kept[reduce.integer("axis")] = 1;
  return projection_map(shape, kept);
}

LayoutChoices choose_layouts(const Kernel& kernel, int warps, SumLayouts& sums) {
  Chooser chooser(kernel, warps, sums);
  LayoutChoices choices = chooser.run();
  // A sum's copies must agree too. The last one decides, since a loop follows its peeled iteration.
  const std::vector<Op*> ops = all_ops(*kernel.body);
  bool agree = true;
  for (size_t i = ops.size(); i-- > 0;) {
    if (!ops[i]->flag("sum")) continue;
    if (const auto& layout = choices.operands.at(ops[i])[0])
      agree &= sums.try_emplace(ops[i]->integer("sum"), *layout).first->second == *layout;
  }
  return agree ? std::move(choices) : chooser.run();
}

int access_width(const Value& pointers, const Value& mask, const LinearLayout& layout,
                 const Alignment& alignment, bool ragged) {
  int width = 1;
  for (int axis = 0; axis < pointers.type.rank(); ++axis)
    width = std::max(width, std::min(layout.run_along(pointers.type.shape, axis),
                                     alignment.vector_width(pointers, mask, axis, ragged)));
  return width;
}

}  // namespace tilewright
