#include "staging/reorder_programs.h"

#include <algorithm>

#include "analysis/slice.h"
#include "ir/builder.h"

namespace tilewright {
namespace {

constexpr int64_t kBand = 16;
/// A sorted band should fill a few rounds of a persistent grid, or its ends upset the balance.
constexpr int64_t kLeastSorted = 768;
/// Shorter rows of programs already even out within a round, and so many of them would not share L2.
constexpr int64_t kLeastRowToSort = 20;

/// Ops that give the two parts of a program's place in a rectangle.
struct Rectangle {
  Op* fast;
  Op* slow;
};

bool is_id(const Op& op, int64_t axis) {
  return op.opcode == Opcode::ProgramId && op.integer("axis") == axis;
}

Op* id_along(const Kernel& kernel, int64_t axis) {
  const auto found = std::ranges::find_if(kernel.body->ops, [&](const auto& op) { return is_id(*op, axis); });
  const auto count =
      std::ranges::count_if(all_ops(*kernel.body), [&](const Op* op) { return is_id(*op, axis); });
  return found != kernel.body->ops.end() && count == 1 ? found->get() : nullptr;
}

bool follows(const Stream& stream, const Op* part) {
  return is_computed_from(*stream.load().result(), [&](const Op& op) { return &op == part; });
}

/// The grid's first two axes, or x split by a number that is the same throughout the launch.
std::optional<Rectangle> find_rectangle(const Kernel& kernel, const std::vector<Stream>& streams) {
  Op* x = id_along(kernel, 0);
  if (x == nullptr) return std::nullopt;
  std::vector<Rectangle> candidates{{x, id_along(kernel, 1)}};
  const auto splits_x = [&](const Op& op, Opcode opcode) {
    return op.opcode == opcode && op.operands[0] == x->result() && is_launch_constant(*op.operands[1]);
  };
  for (const auto& fast : kernel.body->ops)
    for (const auto& slow : kernel.body->ops)
      if (splits_x(*fast, Opcode::RemS) && splits_x(*slow, Opcode::DivS) && fast->operands == slow->operands)
        candidates.push_back({fast.get(), slow.get()});

  const auto some_follows_only = [&](const Op* one, const Op* other) {
    return std::ranges::any_of(streams, [&](const Stream& stream) {
      return in_loop(stream.load()) && follows(stream, one) && !follows(stream, other);
    });
  };
  for (const Rectangle& each : candidates)
    if (each.slow != nullptr && some_follows_only(each.fast, each.slow) &&
        some_follows_only(each.slow, each.fast))
      return each;
  return std::nullopt;
}

Value* copy_of(Value* launch_constant, Builder& builder) {
  if (launch_constant->op == nullptr) return launch_constant;
  ValueMap map;
  for (Value* operand : launch_constant->op->operands) map[operand] = copy_of(operand, builder);
  Op& copy = builder.clone(*launch_constant->op, map);
  make_total(copy);
  return copy.result();
}

/// The place of the program that runs instead of number `index`, in a rectangle of that size.
std::pair<Value*, Value*> banded(Builder& builder, Value* index, Value* width, Value* height, Value* band) {
  Value* band_size = builder.binary(Opcode::Mul, height, band);
  Value* first = builder.binary(Opcode::Mul, builder.binary(Opcode::DivU, index, band_size), band);
  Value* across = builder.binary(Opcode::MinU, builder.binary(Opcode::Sub, width, first), band);
  Value* within = builder.binary(Opcode::RemU, index, band_size);
  return {builder.binary(Opcode::Add, first, builder.binary(Opcode::RemU, within, across)),
          builder.binary(Opcode::DivU, within, across)};
}

class Reorderer {
 public:
  explicit Reorderer(Kernel& kernel)
      : kernel_(kernel), builder_(Builder::before(*kernel.body->ops.front())) {}

  void into_bands(const Rectangle& rectangle) {
    if (rectangle.fast->opcode == Opcode::ProgramId) {
      Value* index = builder_.binary(
          Opcode::Add, query(Opcode::ProgramId, 0),
          builder_.binary(Opcode::Mul, query(Opcode::ProgramId, 1), query(Opcode::NumPrograms, 0)));
      const auto [x, y] = banded(builder_, index, query(Opcode::NumPrograms, 0),
                                 query(Opcode::NumPrograms, 1), builder_.i32(kBand));
      return replace_uses(*kernel_.body, {{rectangle.fast->result(), x}, {rectangle.slow->result(), y}});
    }
    // Programs past the last whole row stay where they are, as all do if there is none.
    Value* index = query(Opcode::ProgramId, 0);
    Value* width = copy_of(rectangle.fast->operands[1], builder_);
    width = builder_.binary(Opcode::MaxS, width, builder_.i32(kBand));
    Value* height = builder_.binary(Opcode::DivU, query(Opcode::NumPrograms, 0), width);
    const auto [x, y] = banded(builder_, index, width, height, builder_.i32(kBand));
    Value* moves = builder_.compare("ult", index, builder_.binary(Opcode::Mul, width, height));
    Value* moved = builder_.binary(Opcode::Add, x, builder_.binary(Opcode::Mul, y, width));
    replace_uses(*kernel_.body, {{rectangle.fast->operands[0],
                                  builder_.value(Opcode::Select, {moves, moved, index}, index->type)}});
  }

  void backwards(const Op& x) {
    Value* last = builder_.binary(Opcode::Sub, query(Opcode::NumPrograms, 0), builder_.i32(1));
    replace_uses(*kernel_.body,
                 {{x.result(), builder_.binary(Opcode::Sub, last, query(Opcode::ProgramId, 0))}});
  }

  /// Sorts bands of rows along x by length. They fall and rise in turn, and the last one falls.
  void into_sorted_bands() {
    using enum Opcode;
    std::vector<Op*> ids = all_ops(*kernel_.body);
    std::erase_if(ids, [](const Op* op) { return op->opcode != ProgramId; });
    const auto op = [&](Opcode opcode, Value* a, Value* b) { return builder_.binary(opcode, a, b); };
    const auto select = [&](Value* test, Value* a, Value* b) {
      return builder_.value(Select, {test, a, b}, a->type);
    };
    Value* one = builder_.i32(1);
    const auto parts = [&](Value* whole, Value* part) {
      return op(Add, op(DivU, op(Sub, whole, one), part), one);
    };

    Value* length = query(NumPrograms, 0);
    Value* height = query(NumPrograms, 1);
    Value* rows = op(Mul, height, query(NumPrograms, 2));
    Value* least = builder_.i32(kLeastSorted);
    Value* sorts = op(Or, builder_.compare("uge", length, builder_.i32(kLeastRowToSort)),
                      builder_.compare("ule", op(Mul, length, rows), least));
    Value* band =
        select(sorts, parts(rows, parts(rows, op(MaxU, op(DivU, least, length), builder_.i32(kBand)))), one);

    Value* index = op(Add, query(ProgramId, 0),
                      op(Mul, length, op(Add, query(ProgramId, 1), op(Mul, height, query(ProgramId, 2)))));
    const auto [row, rank] = banded(builder_, index, rows, length, band);
    Value* bands_left = op(Sub, parts(rows, band), op(DivU, index, op(Mul, length, band)));
    Value* rises = op(And, sorts, builder_.compare("ne", op(And, bands_left, one), one));
    const Values place{select(rises, rank, op(Sub, op(Sub, length, one), rank)), op(RemU, row, height),
                       op(DivU, row, height)};
    ValueMap moved;
    for (const Op* id : ids) moved[id->result()] = place[id->integer("axis")];
    replace_uses(*kernel_.body, moved);
  }

 private:
  Value* query(Opcode opcode, int64_t axis) {
    return builder_.value(opcode, {}, Type::of(Scalar::I32), {{"axis", axis}});
  }

  Kernel& kernel_;
  Builder builder_;
};

/// Whether some stream's loop ends later, and starts no later, for a program further along x.
bool grows_along_x(const std::vector<Stream>& streams) {
  const auto from_x = [](const Value* bound) {
    return is_computed_from(*bound, [](const Op& op) { return is_id(op, 0); });
  };
  return std::ranges::any_of(streams, [&](const Stream& stream) {
    const Op* loop = stream.load().enclosing();
    return loop != nullptr && loop->opcode == Opcode::For && from_x(loop->operands[1]) &&
           !from_x(loop->operands[0]);
  });
}

}  // namespace

void reorder_programs(Kernel& kernel, const std::vector<Stream>& streams, bool persistent,
                      Decisions& decisions) {
  // Only a persistent grid has a guard that keeps the number of programs, and so of a band's, in 32 bits.
  const auto rectangle = persistent ? find_rectangle(kernel, streams) : std::nullopt;
  const Op* x = grows_along_x(streams) ? id_along(kernel, 0) : nullptr;
  if (!rectangle && x == nullptr) {
    decisions.outcomes.try_emplace(kReorder.name, Declined{"no other order is known to be better"});
    return;
  }
  if (!decisions.adopt(kReorder, kernel.location, std::nullopt)) return;
  decisions.note(kernel.location, "grid",
                 rectangle ? "runs its programs in bands, so that L2 holds their tiles"
                           : "runs its longest programs first");
  if (rectangle)
    Reorderer(kernel).into_bands(*rectangle);
  else if (persistent)
    Reorderer(kernel).into_sorted_bands();
  else
    Reorderer(kernel).backwards(*x);
}

}  // namespace tilewright
