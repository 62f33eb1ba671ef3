#include "staging/stage_operands.h"

#include <algorithm>

#include "analysis/alignment.h"
#include "analysis/slice.h"
#include "ir/builder.h"
#include "layout/hardware_layouts.h"
#include "passes/remove_dead_code.h"
#include "schedule/cost_model.h"
#include "schedule/find_streams.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

/// A factor, as a tile and whether the dot sees it transposed.
std::pair<Value*, bool> tile_behind(const Use& factor) {
  Value* tile = value_of(factor);
  bool flipped = false;
  for (; tile->is(Opcode::Transpose) && tile->type.rank() == 2; tile = tile->op->operands[0])
    flipped ^= tile->op->integers("order")[0] == 1;
  return {tile, flipped};
}

bool can_read(const Use& use, int inner_axis) {
  return is_factor(use) &&
         reads_shared(*use.op, use.operand, tile_behind(use).second ? 1 - inner_axis : inner_axis);
}

/// Makes a dot read `shared`, a copy of the tile behind its factor, instead.
void read_from_shared(const Use& factor, Value* shared) {
  if (tile_behind(factor).second) {
    const Type& type = shared->type;
    const Type flipped = Type::shared(type.scalar, {type.shape[1], type.shape[0]}, 1 - type.inner_axis);
    shared = Builder::before(*factor.op)
                 .value(Opcode::Transpose, {shared}, flipped, {{"order", std::vector<int64_t>{1, 0}}});
  }
  factor.op->operands[factor.operand] = shared;
}

Value* to_shared(Builder builder, Value* tile, int inner_axis) {
  Value* shared =
      builder.value(Opcode::ToShared, {tile}, Type::shared(tile->type.scalar, tile->type.shape, inner_axis));
  shared->name = tile->name;
  return shared;
}

Value* from_shared(Builder& builder, Value* shared) {
  Value* tile =
      builder.value(Opcode::FromShared, {shared}, Type::of(shared->type.scalar, shared->type.shape));
  tile->name = shared->name;
  return tile;
}

/// The ops inside `loop` that compute `value`, in order, if it is the same in every iteration.
bool collect_invariant(const Value& value, const Op& loop, std::vector<Op*>& ops) {
  if (!defined_inside(value, loop) || std::ranges::count(ops, value.op) > 0) return true;
  Op* op = value.op;
  if (op == nullptr || op->has(kReads) || has_effect(*op) || !op->regions.empty() ||
      op->opcode == Opcode::Dot)
    return false;
  for (const Value* operand : op->operands)
    if (operand->type.kind != Type::Kind::Tile || !collect_invariant(*operand, loop, ops)) return false;
  ops.push_back(op);
  return true;
}

/// NVRTC would hoist it too, but then out of sight of has_endangered_factor.
void hoist_first_factor(const Op& dot) {
  for (Op* loop = dot.enclosing(); loop != nullptr; loop = loop->enclosing()) {
    if (!is_loop(*loop)) continue;
    std::vector<Op*> ops;
    if (!dot.operands[0]->type.is_tensor() || !collect_invariant(*dot.operands[0], *loop, ops)) return;
    for (Op* op : ops) op->move_before(*loop);
  }
}

class Stager {
 public:
  Stager(Kernel& kernel, const Team& team, Decisions& decisions)
      : kernel_(kernel), team_(team), decisions_(decisions), alignment_(kernel) {}

  std::vector<Stream> run(const std::vector<Op*>& loads) {
    const Uses before(*kernel_.body);
    for (Op* load : loads) stage_stream(*load, before);
    remove_dead_code_but_streams();
    const Uses left(*kernel_.body);
    for (const Stream& stream : streams_) serve_other_readers(stream, left);
    stage_origins();
    stage_factors();
    remove_dead_code(kernel_);
    keep_resident();
    remove_dead_code(kernel_);
    for (Op* op : all_ops(*kernel_.body))
      if (op->opcode == Opcode::Dot) keep_transposes_beside(*op), mark_unpacking(*op);
    return streams_;
  }

 private:
  void remove_dead_code_but_streams() {
    Slice live = live_code(*kernel_.body);
    for (const Stream& stream : streams_) live.add(*stream.staged);
    keep_only(*kernel_.body, live);
  }

  // ---- Streams ----

  void stage_stream(Op& load, const Uses& uses) {
    const bool by_tma = load.opcode == Opcode::LoadView;
    const int axis =
        by_tma ? (load.integers("axes")[0] == 0 ? 0 : 1) : alignment_.dense_axis(*load.operands[0]);
    const std::vector<Use> readers = readers_of(*load.result(), uses);
    const bool only_dots = std::ranges::all_of(readers, [&](const Use& use) { return can_read(use, axis); });

    Stream stream;
    if (!by_tma) {
      stream.copy_bytes = alignment_.vector_width(*load.operands[0], *load.operands[1], axis) *
                          load.result()->type.element_bytes();
      if (load.flag("hoped")) stream.copy_bytes = static_cast<int>(load.integer("hoped"));
      stream.asynchronous =
          stream.copy_bytes >= 4 && (is_zero(*load.operands[2]) || !(team_.roles && only_dots));
      // A producer can pass a tile through its registers, but that pays only if it must go to shared memory.
      if (!stream.asynchronous && !(team_.roles && only_dots))
        return decisions_.decline(load.location, "load",
                                  "not prefetched, because it is not known to be 4-byte aligned");
    }
    stream.staged = to_shared(Builder::after(load), load.result(), axis)->op;
    streams_.push_back(stream);
    if (fills_afterwards(stream)) return;
    for (const Use& use : readers)
      if (can_read(use, axis)) read_from_shared(use, stream.staged->result());
  }

  /// cp.async fills with zeros only.
  static bool fills_afterwards(const Stream& stream) {
    return stream.copy_bytes != 0 && stream.asynchronous && !is_zero(*stream.load().operands[2]);
  }

  static void serve_other_readers(const Stream& stream, const Uses& uses) {
    Op& load = stream.load();
    std::vector<Use> others = uses.of(load.result());
    std::erase_if(others, [&](const Use& use) { return use.op == stream.staged; });
    if (others.empty()) return;
    Builder builder = Builder::before(*span_of(others, *load.parent).first);
    builder.location = load.location;
    Value* tile = from_shared(builder, stream.staged->result());
    if (fills_afterwards(stream)) {
      tile = builder.value(Opcode::Select, {load.operands[1], tile, load.operands[2]}, tile->type);
      load.operands[2] = Builder::before(load).zero(tile->type);
    }
    for (const Use& use : others) use.op->operands[use.operand] = tile;
  }

  // ---- Other factors ----

  /// Whether any thread can compute any element of `tile` for itself.
  bool is_free(const Value& tile) {
    if (const auto known = free_.find(&tile); known != free_.end()) return known->second;
    using enum Opcode;
    const Op* op = tile.op;
    bool free =
        tile.is(FromShared) || tile.is(Splat) || tile.is(Iota) || tile.is(Broadcast) || tile.type.is_scalar();
    if (!free && op != nullptr &&
        (op->has(kElementwise) || tile.is(Reshape) || tile.is(Transpose) || tile.is(Join) ||
         tile.is(InlineAsm)))
      free = std::ranges::all_of(op->operands, [&](const Value* operand) { return is_free(*operand); });
    return free_[&tile] = free;
  }

  bool stays_in_registers(const Use& factor) {
    const Op& dot = *factor.op;
    if (unit_of(dot) == Unit::Fma || (is_warpgroup_dot(dot) && factor.operand == 1)) return false;
    if (is_tcgen05(dot) && value_of(factor)->type.element_bytes() != 2) return false;
    // What a loop does not change is for keep_resident to decide.
    for (const Op* outer = dot.enclosing(); is_warpgroup_dot(dot) && outer != nullptr;
         outer = outer->enclosing())
      if (is_loop(*outer) && !defined_inside(*value_of(factor), *outer)) return false;
    if (is_free(*value_of(factor))) return true;
    const Op* source = factor.operand == 0 ? dot_behind(*value_of(factor)) : nullptr;
    return source != nullptr &&
           dot_layouts(*source, team_.warps).sums.threads() == dot_layouts(dot, team_.warps).a.threads();
  }

  /// The axis along which threads will hold neighbours: that of the memory from which `tile` is computed.
  int natural_axis(const Value* tile) const {
    const auto is_whole = [](const Value* each) {
      return !each->is(Opcode::Splat) && !each->is(Opcode::Broadcast);
    };
    while (tile->op != nullptr && tile->op->has(kElementwise)) {
      const Values& operands = tile->op->operands;
      const auto source =
          std::find_if(operands.begin() + (tile->is(Opcode::Select) ? 1 : 0), operands.end(), is_whole);
      if (source == operands.end()) break;
      tile = *source;
    }
    if (tile->is(Opcode::If) && tile->op->flag("likely")) tile = value_of(sources_of(*tile)[0]);
    if (tile->is(Opcode::FromShared)) return tile->op->operands[0]->type.inner_axis;
    return tile->is(Opcode::Load) ? alignment_.dense_axis(*tile->op->operands[0]) : tile->type.rank() - 1;
  }

  int inner_axis_for(const Use& factor) const {
    const int natural = natural_axis(tile_behind(factor).first);
    return can_read(factor, natural) ? natural : 1 - natural;
  }

  /// The one tile of its type from which `tile` follows by cheap arithmetic, which may be itself.
  Value* origin_of(Value* tile) {
    if (const auto known = origins_.find(tile); known != origins_.end()) return known->second;
    std::set<Value*> origins;
    if (tile->op != nullptr && tile->op->has(kElementwise) && cycles_of(*tile->op).special == 0)
      for (Value* operand : tile->op->operands)
        if (!is_free(*operand)) origins.insert(origin_of(operand));
    return origins_[tile] = origins.size() == 1 ? *origins.begin() : tile;
  }

  Value* recompute(Value* tile, Builder& builder, ValueMap& copies) {
    if (!copies.contains(tile) && !is_free(*tile)) {
      for (Value* operand : tile->op->operands) recompute(operand, builder, copies);
      builder.clone(*tile->op, copies);
    }
    return mapped(copies, tile);
  }

  /// Where several factors of mma.sync have one origin, as the parts of a split f32 do, only that is staged.
  /// Each warp then computes the fragments that it alone needs.
  void stage_origins() {
    std::map<std::tuple<const Block*, const Value*, size_t>, size_t> positions;
    std::vector<std::vector<Use>> families;
    for (Op* dot : all_ops(*kernel_.body)) {
      if (dot->opcode != Opcode::Dot || unit_of(*dot) != Unit::Mma) continue;
      const DotLayouts layouts = dot_layouts(*dot, team_.warps);
      for (size_t side = 0; side < 2; ++side) {
        Value* tile = dot->operands[side];
        if (!tile->type.is_tensor() || stays_in_registers({dot, side}) ||
            (side == 0 ? layouts.a : layouts.b).warps.free_bits() != 0 ||
            origin_of(tile)->type != tile->type || tile->home() != dot->parent)
          continue;
        const auto [position, is_new] =
            positions.try_emplace({dot->parent, origin_of(tile), side}, families.size());
        if (is_new) families.emplace_back();
        families[position->second].push_back({dot, side});
      }
    }
    for (const std::vector<Use>& family : families) {
      const Use& first = family[0];
      if (std::ranges::all_of(family, [&](const Use& use) { return value_of(use) == value_of(first); }))
        continue;
      Value* origin = origin_of(value_of(first));
      Builder builder = Builder::before(*first.op);
      ValueMap copies{{origin, from_shared(builder, to_shared(builder, origin, natural_axis(origin)))}};
      for (const Use& use : family) {
        Builder before = Builder::before(*use.op);
        use.op->operands[use.operand] = recompute(value_of(use), before, copies);
      }
    }
  }

  void stage_factors() {
    std::map<std::pair<const Value*, int>, Value*> staged;
    for (Op* dot : all_ops(*kernel_.body)) {
      if (dot->opcode != Opcode::Dot) continue;
      dot->attributes["staged"] = int64_t{1};
      if (is_warpgroup_dot(*dot)) hoist_first_factor(*dot);
      for (size_t operand = 0; operand < 2; ++operand) {
        const Use factor{dot, operand};
        if (!value_of(factor)->type.is_tensor() || stays_in_registers(factor)) continue;
        Value* tile = tile_behind(factor).first;
        const int axis = inner_axis_for(factor);
        Value*& shared = staged[{tile, axis}];
        // As late as its block allows: once for a loop, and with a dot's other factor, after both are loaded.
        if (shared == nullptr)
          shared = to_shared(Builder::before(*ancestor_in(*tile->home(), *dot)), tile, axis);
        read_from_shared(factor, shared);
      }
    }
  }

  /// Stagings are then neighbours, and a channel's visit need only start before the dot's transposes.
  static void keep_transposes_beside(Op& dot) {
    for (const Value* factor : dot.operands)
      if (factor->is(Opcode::Transpose) && factor->type.kind == Type::Kind::Shared)
        factor->op->move_before(dot);
  }

  /// Such a wgmma runs beside the unpacking: that of its own later steps, or the other group's.
  void mark_unpacking(Op& dot) {
    const Value& factor = *dot.operands[0];
    const auto unpacks = [&](const Op& op) {
      return op.parent == dot.parent && (op.opcode == Opcode::Unpack || op.opcode == Opcode::InlineAsm);
    };
    if (unit_of(dot) != Unit::Wgmma || !factor.type.is_tensor() || !in_loop(dot) ||
        decisions_.options.frugal || decisions_.options.overlap == false ||
        dot_behind(factor, true) != nullptr || !is_computed_from(factor, unpacks))
      return;
    dot.attributes["unpacks"] = int64_t{1};
    decisions_.spends_registers = true;
  }

  // ---- First factors that a loop does not change ----

  void keep_resident() {
    const Uses uses(*kernel_.body);
    for (Op* op : all_ops(*kernel_.body)) {
      if (op->opcode != Opcode::ToShared) continue;
      const std::vector<Use>& readers = uses.of(op->result());
      const auto repeats = [&](const Use& use) {
        return is_factor(use) && use.operand == 0 && unit_of(*use.op) != Unit::Fma && !is_tcgen05(*use.op) &&
               use.op->parent != op->parent && is_loop(*use.op->enclosing());
      };
      if (!std::ranges::all_of(readers, repeats)) continue;
      if (!decisions_.adopt(kResident, readers[0].op->location, std::nullopt, why_not_resident(readers)))
        continue;
      decisions_.note(readers[0].op->location, "dot",
                      "keeps its first factor in registers throughout the loop");
      decisions_.spends_registers = true;
      Builder builder = Builder::before(*span_of(readers, *op->parent).first);
      Value* tile = from_shared(builder, op->result());
      for (const Use& use : readers) use.op->operands[0] = tile;
    }
  }

  std::optional<Declined> why_not_resident(const std::vector<Use>& readers) const {
    if (decisions_.options.frugal) return Declined{"ptxas ran out of registers"};
    const Op& dot = *readers[0].op;
    if (is_warpgroup_dot(dot) && !team_.roles) return Declined{"more resident blocks are worth more"};
    const int words =
        dot_layouts(dot, team_.warps).a.register_count() * dot.operands[0]->type.element_bytes() / 4;
    for (const Use& use : readers)
      if (register_pressure(*use.op->parent, team_.warps) + words + kArithmeticRegisters >
          register_budget(team_))
        return Declined{"it does not fit beside the sums"};
    return std::nullopt;
  }

  /// Room for the arithmetic between dots.
  static constexpr int kArithmeticRegisters = 16;

  Kernel& kernel_;
  const Team& team_;
  Decisions& decisions_;
  const Alignment alignment_;
  std::vector<Stream> streams_;
  std::unordered_map<const Value*, bool> free_;
  std::unordered_map<const Value*, Value*> origins_;
};

}  // namespace

std::vector<Stream> stage_operands(Kernel& kernel, const std::vector<Op*>& loads, const Team& team,
                                   Decisions& decisions) {
  return Stager(kernel, team, decisions).run(loads);
}

}  // namespace tilewright
