#include "staging/look_ahead.h"

#include <algorithm>

#include "analysis/alignment.h"
#include "analysis/uses.h"
#include "ir/builder.h"
#include "layout/hardware_layouts.h"

namespace tilewright {
namespace {

/// What the programs in between load and store, masked lanes included. With half as much, lines arrive late.
/// With twice as much, many have left L2 again.
constexpr int64_t kBytesAhead = 7 << 20;
constexpr int64_t kLeastBytesInProgram = 1 << 10;
constexpr int64_t kSectorBytes = 32;
/// With fewer, registers do not limit the blocks on an SM, and the prefetches only cost instructions.
constexpr int64_t kLeastElementsInThread = 16;
constexpr int kManyReductions = 4;

struct Traffic {
  int64_t loaded = 0;
  int64_t stored = 0;
};

int64_t bytes_behind(const Value& pointers) {
  return pointers.type.elements() * bytes_of(pointers.type.scalar);
}

/// Ordered so that a value is of the greatest kind among its operands.
enum class Origin : uint8_t { Launch, ProgramIds, Unknown };

class Origins {
 public:
  Origin of(const Value& value) {
    if (value.op == nullptr) return is_parameter(value) ? Origin::Launch : Origin::Unknown;
    if (const auto known = known_.find(&value); known != known_.end()) return known->second;
    using enum Opcode;
    constexpr std::array kPlain{Constant, NumPrograms, Iota, Splat, Broadcast, Reshape, Transpose};
    const Op& op = *value.op;
    Origin origin = op.opcode == ProgramId ? Origin::ProgramIds : Origin::Unknown;
    if ((op.has(kElementwise) && op.opcode != Extern) || std::ranges::count(kPlain, op.opcode) != 0) {
      origin = Origin::Launch;
      for (const Value* operand : op.operands) origin = std::max(origin, of(*operand));
    }
    return known_[&value] = origin;
  }

  /// Whether any program can tell from another's ids where, and whether, that one makes this load.
  bool foretell(const Op& load) {
    for (const Op* outer = load.enclosing(); outer != nullptr; outer = outer->enclosing())
      if (outer->opcode != Opcode::If || of(*outer->operands[0]) == Origin::Unknown) return false;
    return of(*load.operands[0]) == Origin::ProgramIds && of(*load.operands[1]) != Origin::Unknown;
  }

 private:
  std::unordered_map<const Value*, Origin> known_;
};

/// Builds the values of the program that starts `distance` after this one, in a branch that is taken if the
/// grid has it.
class LaterProgram {
 public:
  LaterProgram(Kernel& kernel, int64_t distance) : builder_(Builder::before(*kernel.body->ops.front())) {
    int64_t last_axis = 0;
    walk(*kernel.body, [&](const Op& op) {
      if (op.opcode == Opcode::ProgramId) last_axis = std::max(last_axis, op.integer("axis"));
    });
    builder_.location = kernel.location;
    Value* carry = builder_.i32(distance);
    for (int64_t axis = 0; axis < last_axis; ++axis) {
      Value* sum = builder_.binary(Opcode::Add, query(Opcode::ProgramId, axis), carry);
      Value* size = query(Opcode::NumPrograms, axis);
      ids_.push_back(builder_.binary(Opcode::RemU, sum, size));
      carry = builder_.binary(Opcode::DivU, sum, size);
    }
    ids_.push_back(builder_.binary(Opcode::Add, query(Opcode::ProgramId, last_axis), carry));
    Value* exists = builder_.compare("ult", ids_.back(), query(Opcode::NumPrograms, last_axis));
    Op& branch = builder_.create(Opcode::If, {exists});
    for (int arm = 0; arm < 2; ++arm) Builder(branch.add_region(), kernel.location).create(Opcode::Yield, {});
    builder_ = Builder::before(branch.region().terminator());
  }

  void prefetch(const Op& load) {
    builder_.location = load.location;
    Value* mask = copy_of(load.operands[1]);
    for (const Op* inner = &load; inner->enclosing() != nullptr; inner = inner->enclosing()) {
      const Op& branch = *inner->enclosing();
      Value* taken = copy_of(branch.operands[0]);
      if (inner->parent != &branch.region())
        taken = builder_.binary(Opcode::Xor, taken, builder_.integer(taken->type, 1));
      mask = builder_.binary(Opcode::And, mask, builder_.splat(taken, mask->type.shape));
    }
    builder_.create(Opcode::PrefetchTile, {copy_of(load.operands[0]), mask});
  }

 private:
  Value* query(Opcode opcode, int64_t axis) {
    return builder_.value(opcode, {}, Type::of(Scalar::I32), {{"axis", axis}});
  }

  Value* copy_of(Value* value) {
    if (value->is(Opcode::ProgramId)) return ids_[value->op->integer("axis")];
    if (value->op == nullptr || copies_.contains(value)) return mapped(copies_, value);
    for (Value* operand : value->op->operands) {
      Value* copy = copy_of(operand);
      copies_[operand] = copy;
    }
    Op& copy = builder_.clone(*value->op, copies_);
    make_total(copy);
    return copy.result();
  }

  Builder builder_;
  Values ids_;
  ValueMap copies_;
};

bool holds_up_loads(const Op* op) { return op->opcode == Opcode::Reduce || op->opcode == Opcode::Scan; }

std::optional<Declined> why_it_loses(const std::vector<Op*>& ops, const Traffic& bytes, int warps, int sm) {
  if (sm != 90) return Declined{"its distance suits Hopper's L2"};
  // A block that stores little is nearly done when its loads have landed.
  if (std::ranges::none_of(ops, holds_up_loads) || 4 * bytes.stored < bytes.loaded)
    return Declined{"resident blocks keep memory busy as it is"};
  if (std::ranges::any_of(ops, [](const Op* op) { return op->has(kReads | kWrites) && in_loop(*op); }))
    return Declined{"a loop's accesses could push the lines out of L2 again"};
  const auto is_long = [&](const Op* op) {
    return holds_up_loads(op) &&
           op->operands[0]->type.elements() >= kLeastElementsInThread * warps * kWarpSize;
  };
  if (warps < kWarpsInGroup || std::ranges::none_of(ops, is_long))
    return Declined{"its blocks are so small that many share an SM, and keep memory busy"};
  if (std::ranges::count_if(ops, holds_up_loads) >= kManyReductions &&
      bytes.loaded <= kLineBytes * warps * kWarpSize)
    return Declined{"its many reductions take longer than its loads"};
  if (bytes.loaded + bytes.stored < kLeastBytesInProgram) return Declined{"its programs move too little"};
  return std::nullopt;
}

}  // namespace

void look_ahead(Kernel& kernel, const Team& team, Decisions& decisions) {
  if (team.roles) {
    decisions.outcomes.try_emplace(kLookAhead.name, Declined{"a producer fetches ahead already"});
    return;
  }
  const std::vector<Op*> ops = all_ops(*kernel.body);
  const Alignment alignment(kernel);
  Origins origins;
  std::vector<const Op*> loads;
  Traffic bytes;
  for (const Op* op : ops) {
    if (op->opcode != Opcode::Load && op->opcode != Opcode::Store) continue;
    const Value& pointers = *op->operands[0];
    if (!pointers.type.is_tensor() || origins.of(pointers) == Origin::Launch) continue;
    (op->opcode == Opcode::Load ? bytes.loaded : bytes.stored) += bytes_behind(pointers);
    const int64_t run = alignment.of(pointers, alignment.dense_axis(pointers)).consecutive;
    if (op->opcode == Opcode::Load && !op->flag("volatile") &&
        run * bytes_of(pointers.type.scalar) >= kSectorBytes && origins.foretell(*op))
      loads.push_back(op);
  }
  if (loads.empty()) {
    decisions.outcomes.try_emplace(
        kLookAhead.name, Declined{"no load outside loops has rows that follow from program ids alone"});
    return;
  }
  if (!decisions.adopt(kLookAhead, kernel.location, std::nullopt,
                       why_it_loses(ops, bytes, team.warps, decisions.options.sm)))
    return;

  const int64_t distance = std::max<int64_t>(1, kBytesAhead / (bytes.loaded + bytes.stored));
  LaterProgram later(kernel, distance);
  for (const Op* load : loads) {
    later.prefetch(*load);
    decisions.note(load->location, "grid",
                   cat("asks L2 for this load's tile on behalf of the program ", distance, " places later"));
  }
}

}  // namespace tilewright
