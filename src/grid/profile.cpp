#include "grid/profile.h"

#include <algorithm>

#include "analysis/alignment.h"
#include "analysis/dots.h"
#include "analysis/effects.h"
#include "analysis/index_forms.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "grid/find_sharing.h"
#include "grid/jam_iterations.h"

namespace tilewright {
namespace {

bool reduces_its_state(const Op& loop) {
  Slice reduced([&](const Value& value) { return !defined_inside(value, loop); });
  walk(loop.region(), [&](const Op& op) {
    if (op.opcode == Opcode::Reduce) reduced.add(op);
  });
  return std::ranges::any_of(loop.region().arguments, [&](const auto& carried) {
    return carried->type.is_tensor() && carried->type.is_float() && reduced.contains(*carried);
  });
}

/// An exponential or a division takes as long as this many additions.
constexpr double kSpecialOps = 4;
constexpr double kUnpackingOps = 1.5;

bool is_slow(Opcode opcode) {
  return (opcode >= Opcode::Exp && opcode <= Opcode::Rsqrt) ||
         (opcode >= Opcode::FDiv && opcode <= Opcode::FRem) || opcode == Opcode::Extern;
}

void add_to(std::vector<Count>& counts, Count count) {
  const auto same = std::ranges::find(counts, count.along, &Count::along);
  if (same == counts.end())
    counts.push_back(count);
  else
    same->amount += count.amount;
}

void add_to(std::vector<Arithmetic>& all, Count elements, double ops) {
  const auto same = std::ranges::find_if(all, [&](const Arithmetic& each) {
    return each.elements.along == elements.along && each.elements.amount == elements.amount;
  });
  (same == all.end() ? all.emplace_back(Arithmetic{elements}) : *same).ops += ops;
}

class Profiler {
 public:
  Profiler(const TiledKernel& tiled, Assumptions& host, bool loads_agree)
      : host_(host),
        ids_(tiled.ids()),
        dependence_(*tiled.kernel.body, ids_, find_agreed(tiled.kernel, loads_agree)),
        alignment_(tiled.kernel),
        effects_(tiled.kernel) {
    for (int k = 0; k < tiled.coordinates(); ++k) {
      profile_.extents.push_back(tiled.extent(k));
      profile_.read |= dependence_.of(ids_[k]);
    }
    profile_.scopes.emplace_back();
    visit(*tiled.kernel.body, 0);
  }

  Profile take() { return std::move(profile_); }

 private:
  Dependence::Agreed find_agreed(const Kernel& kernel, bool loads_agree) {
    Dependence::Agreed agreed;
    for (size_t k = 0; k < ids_.size() && holds_dot(*kernel.body); ++k) {
      const auto sharing = ids_[k] == nullptr ? std::nullopt : find_sharing(kernel, ids_[k]);
      if (!sharing) continue;
      const auto keys =
          sharing->keys.size() == 1 ? searched_range(anchor_of(*sharing->keys[0])) : std::nullopt;
      if (!sharing->keys.empty() && !keys && !loads_agree) continue;
      const Dependence::Set along = Dependence::Set{1} << k;
      if (keys) profile_.keys = keys;
      for (const Value* key : sharing->keys) agreed[key] |= along, profile_.keyed |= along;
      for (const Value* bound : sharing->bounds)
        agreed[bound] |= along, turns_[bound->op->enclosing()] |= along;
      if (!sharing->keys.empty() || !sharing->bounds.empty()) profile_.provisional |= along;
    }
    return agreed;
  }

  /// The distance between the two ends with which a search starts.
  std::optional<ExprId> searched_range(const Op& loop) {
    if (loop.opcode != Opcode::While || loop.operands.size() != 2) return std::nullopt;
    const auto one = host_.range_of(*loop.operands[0]), other = host_.range_of(*loop.operands[1]);
    if (!one || !other) return std::nullopt;
    using enum HostExpr::Kind;
    return host_.greatest(
        host_.combine(Max, host_.combine(Sub, *one, *other), host_.combine(Sub, *other, *one)));
  }

  Count elements_of(const Value* tile) const {
    return {static_cast<double>(tile->type.elements()), dependence_.of(tile)};
  }
  Polynomial form(Value* scalar) { return forms_.integers(scalar).value_or(Form{}).value; }

  void visit(const Block& block, int scope) {
    for (const auto& op : block.ops) {
      if (is_control_flow(*op)) {
        const int inner = is_loop(*op) ? add_loop(*op, scope) : scope;
        for (const auto& region : op->regions) visit(*region, inner);
      } else {
        count(*op, profile_.scopes[scope]);
      }
      for (const auto& result : op->results) {
        if (op->has(kReads) || !op->regions.empty() || op->opcode == Opcode::Dot || result->type.is_float() ||
            std::ranges::any_of(op->operands, [&](const Value* each) { return data_.contains(each); }))
          data_.insert(result.get());
        const Count tile = elements_of(result.get());
        const auto covers = [&](const Count& other) {
          return other.along == tile.along && other.amount >= tile.amount;
        };
        if (std::ranges::none_of(profile_.tiles, covers)) profile_.tiles.push_back(tile);
      }
    }
  }

  int add_loop(const Op& loop, int parent) {
    Scope scope{
        .parent = parent, .length = dependence_.of_decision(loop) & ~turns_[&loop], .turns = turns_[&loop]};
    if (is_chain_of_dots(loop)) scope.kind = Scope::Kind::ChainOfDots;
    if (is_stream_of_loads(loop)) scope.kind = Scope::Kind::StreamOfLoads;
    if (is_rescaled_product(loop)) scope.kind = Scope::Kind::RescaledProduct;
    scope.reduces_its_state = reduces_its_state(loop);
    if (loop.opcode == Opcode::For) scope.trips = trips_of(loop);
    for (Value* next : loop.regions.back()->terminator().operands)
      if (next->type.is_tensor() && !untransposed(next)->is(Opcode::Dot)) hold(next, scope);
    profile_.scopes.push_back(std::move(scope));
    return static_cast<int>(profile_.scopes.size()) - 1;
  }

  std::optional<ExprId> trips_of(const Op& loop) {
    using enum HostExpr::Kind;
    const Polynomial distance = form(loop.operands[1]) - form(loop.operands[0]);
    const auto known = distance.as_constant();
    const auto length = known ? host_.constant(*known) : forms_.range_of(distance, {}, host_);
    const auto step = host_.range_of(*loop.operands[2]);
    if (!length || !step) return std::nullopt;
    const ExprId longest = known ? *length : host_.greatest(*length);
    if (const auto fixed = host_.as_constant(*step); fixed > 0)
      return host_.divide_up(longest, fixed.value_or(1));
    return host_.combine(Div, longest, host_.combine(Max, host_.greatest(*step), host_.constant(1)));
  }

  void hold(const Value* tile, Scope& scope) const {
    add_to(scope.held,
           {static_cast<double>(tile->type.elements() * tile->type.element_bytes()), dependence_.of(tile)});
  }

  void count(const Op& op, Scope& scope) {
    if (op.opcode == Opcode::Dot) return count_dot(op, scope);
    if (op.has(kReads | kWrites)) return count_access(op, scope);
    if (op.results.empty()) return;
    if (!op.regions.empty()) {
      add_to(scope.arithmetic, elements_of(op.operands[0]), 1);
      scope.reductions.push_back(elements_of(op.result()));
    } else if (op.result()->type.is_scalar()) {
      ++scope.scalar_ops;
    } else if ((op.has(kElementwise) || op.opcode == Opcode::InlineAsm) &&
               std::ranges::any_of(op.operands, [&](const Value* each) { return data_.contains(each); })) {
      add_to(scope.arithmetic, elements_of(op.result()),
             is_slow(op.opcode)            ? kSpecialOps
             : op.opcode == Opcode::Unpack ? kUnpackingOps
                                           : 1);
    }
  }

  void count_access(const Op& op, Scope& scope) {
    Value* pointers = op.operands[0];
    const bool is_load = op.opcode == Opcode::Load;
    AccessProfile access{
        .elements = {static_cast<double>(pointers->type.elements()), dependence_.of_operands(op)},
        .element_bytes = bytes_of(pointers->type.scalar),
        .is_load = is_load,
        .is_gather = data_.contains(pointers),
        .in_branch = op.enclosing() != nullptr && op.enclosing()->opcode == Opcode::If};
    access.run.amount = access.element_bytes;
    if (pointers->type.is_tensor()) {
      const int axis = alignment_.dense_axis(*pointers);
      const AxisFacts& facts = alignment_.of(*pointers, axis);
      access.vector = alignment_.vector_width(*pointers, *op.operands[is_load ? 1 : 2], axis);
      // A signed remainder hides a range until a guard shows that it is not negative.
      if (facts.dense && facts.consecutive == 1) access.vector = 16 / access.element_bytes;
      access.run.amount *= static_cast<double>(facts.dense ? pointers->type.shape[axis] : facts.consecutive);
    }
    find_continuations(op, access);
    if (is_load && in_loop(op) && pointers->type.is_tensor()) {
      const auto first =
          first_loop_.try_emplace({effects_.bases_of(op), access.elements.along}, loop_around(op)).first;
      access.repeats = first->second != loop_around(op);
    }
    scope.accesses.push_back(access);
  }

  void find_continuations(const Op& op, AccessProfile& access) {
    const auto pointers = forms_.pointers(op.operands[0]);
    if (!pointers) return;
    const Polynomial length(static_cast<int64_t>(access.run.amount) / access.element_bytes);
    const Polynomial& offset = pointers->offset.value;
    for (Value* id : ids_)
      if (id != nullptr && offset.quotient(form(id)) == length) access.run.along |= dependence_.of(id);
    if (const Op* loop = loop_around(op); loop != nullptr && loop->opcode == Opcode::For)
      access.run_goes_on = offset.quotient(forms_.trip(loop->region().argument(0))) == length;
  }

  /// Whether `operand` is computed, or lies in memory in an order that wgmma cannot read.
  bool needs_registers(Value* operand, int depth_axis) const {
    for (; operand->is(Opcode::Transpose); operand = operand->op->operands[0]) depth_axis = 1 - depth_axis;
    if (!operand->is(Opcode::Load)) return true;
    return operand->type.element_bytes() != 2 &&
           alignment_.dense_axis(*operand->op->operands[0]) != depth_axis;
  }

  void count_dot(const Op& dot, Scope& scope) {
    Value *a = dot.operands[0], *b = dot.operands[1];
    const Shape& shape = dot.result()->type.shape;
    const Dependence::Set unshared =
        shape.size() == 2 ? dependence_.of(a) & dependence_.of(b) : dependence_.of(dot.result());
    profile_.unshared |= unshared;
    if (unshared != 0) profile_.unshared_dot = &dot;
    const int bytes = a->type.element_bytes();
    const bool is_ieee =
        bytes >= 4 && (!dot.attributes.contains("precision") || dot.text("precision") == "ieee");
    scope.dots.push_back(
        {{static_cast<double>(dot.result()->type.elements()) / static_cast<double>(shape.back()),
          dependence_.of(dot.result()) & ~dependence_.of(b)},
         {static_cast<double>(shape.back()), dependence_.of(b)},
         static_cast<double>(a->type.shape.back()),
         bytes,
         !is_ieee && a->type.shape.back() * bytes >= kBytesOfDepth,
         {needs_registers(a, 1), needs_registers(b, 0)},
         is_computed_from(*b, [](const Op& op) { return op.opcode == Opcode::Unpack; })});
    if (!dot.operands[2]->is(Opcode::Dot)) hold(dot.result(), scope);
  }

  Assumptions& host_;
  const Values ids_;
  Profile profile_;
  std::unordered_map<const Op*, Dependence::Set> turns_;  ///< By loop.
  const Dependence dependence_;
  const Alignment alignment_;
  const Effects effects_;
  IndexForms forms_;
  std::unordered_set<const Value*> data_;  ///< What is not just an index.
  std::map<std::pair<Effects::Bases, Dependence::Set>, const Op*> first_loop_;
};

}  // namespace

bool Profile::has_dots() const {
  return std::ranges::any_of(scopes, [](const Scope& scope) { return !scope.dots.empty(); });
}

bool Profile::has(Scope::Kind kind) const { return std::ranges::count(scopes, kind, &Scope::kind) > 0; }

Profile profile_of(const TiledKernel& tiled, Assumptions& host, bool loads_agree) {
  return Profiler(tiled, host, loads_agree).take();
}

}  // namespace tilewright
