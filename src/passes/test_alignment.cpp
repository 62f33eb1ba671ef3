#include "passes/test_alignment.h"

#include <algorithm>

#include "analysis/alignment.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "ir/builder.h"

namespace tilewright {
namespace {

constexpr int64_t kAlignedBytes = 16;
/// Each costs a few runs of the analysis.
constexpr size_t kMostTestedLoads = 8;

int width_of(const Op& access, const Alignment& alignment) {
  const Value& pointers = *access.operands[0];
  return alignment.vector_width(pointers, *access.operands[access.opcode == Opcode::Load ? 1 : 2],
                                alignment.dense_axis(pointers));
}

/// The ops that compute the pointers of `access`, back to loads and to values that control flow hands on.
Slice recipe_of(const Op& access) {
  Slice recipe([](const Value& value) { return value.op == nullptr || !value.op->regions.empty(); });
  recipe.add(*access.operands[0]);
  return recipe;
}

class AlignmentTester {
 public:
  AlignmentTester(Kernel& kernel, std::vector<Op*> accesses)
      : kernel_(kernel), accesses_(std::move(accesses)) {}

  std::vector<Location> run() {
    const Alignment known(kernel_);
    for (const Op* access : accesses_) {
      const Slice recipe = recipe_of(*access);
      for (const Op* op : recipe.ops())
        if (op->opcode == Opcode::Load && op->result()->type.is_scalar() && op->result()->type.is_integer() &&
            op->result()->type.element_bytes() >= 4 && !op->attributes.contains("divisors") &&
            divisors_.size() < kMostTestedLoads &&
            std::ranges::count(divisors_, op->result(), &Divisor::first) == 0)
          divisors_.emplace_back(op->result(), kAlignedBytes);
    }
    if (divisors_.empty()) return {};
    const Alignment best = hoped();
    std::erase_if(accesses_,
                  [&](const Op* access) { return width_of(*access, best) < 4 * width_of(*access, known); });
    if (accesses_.empty()) return {};
    ask_for_less(best);

    std::vector<Location> tested;
    for (Op* access : accesses_) {
      tested.push_back(access->location);
      branch_around(*access);
    }
    return tested;
  }

 private:
  using Divisor = std::pair<Value*, int64_t>;

  Alignment hoped() const {
    for (const auto& [loaded, divisor] : divisors_)
      loaded->op->attributes["divisors"] = std::vector<int64_t>{divisor};
    Alignment alignment(kernel_);
    for (const auto& [loaded, divisor] : divisors_) loaded->op->attributes.erase("divisors");
    return alignment;
  }

  /// Lowers each divisor as far as no vector is lost, since an index into a table need not be a multiple of
  /// anything.
  void ask_for_less(const Alignment& best) {
    const auto is_enough = [&](const Alignment& alignment) {
      return std::ranges::all_of(accesses_, [&](const Op* access) {
        return width_of(*access, alignment) == width_of(*access, best);
      });
    };
    for (auto& [loaded, divisor] : divisors_)
      for (divisor = 1; divisor < kAlignedBytes && !is_enough(hoped());) divisor *= 2;
    std::erase_if(divisors_, [](const Divisor& entry) { return entry.second == 1; });
  }

  /// `value`, computed anew wherever it depends on the values in `copies`.
  static Value* recomputed(Builder& builder, Value* value, ValueMap& copies) {
    if (copies.contains(value) || value->op == nullptr || !can_speculate(*value->op))
      return mapped(copies, value);
    bool changes = false;
    for (Value* operand : value->op->operands) changes |= recomputed(builder, operand, copies) != operand;
    if (changes) builder.clone(*value->op, copies);
    return copies.try_emplace(value, value).first->second;
  }

  void branch_around(Op& access) const {
    const Slice recipe = recipe_of(access);
    Builder builder = Builder::before(access);
    Value* aligned = builder.integer(Type::of(Scalar::I1), 1);
    ValueMap copies;
    for (const auto& [loaded, divisor] : divisors_) {
      if (!recipe.contains(*loaded)) continue;
      copies[loaded] = builder.binary(Opcode::And, loaded, builder.integer(loaded->type, -divisor));
      aligned = builder.binary(Opcode::And, aligned, builder.compare("eq", copies[loaded], loaded));
    }
    Op& branch = builder.create(Opcode::If, {aligned}, {}, {{"likely", int64_t{1}}});
    for (const auto& result : access.results) {
      branch.add_result(result->type)->name = result->name;
      replace_uses(*access.parent, {{result.get(), branch.result()}});
    }
    Builder arm(branch.add_region(), access.location);
    for (Value* operand : access.operands)
      if (operand->type.pointer || operand->type.scalar == Scalar::I1) recomputed(arm, operand, copies);
    arm.create(Opcode::Yield, arm.clone(access, copies).result_values());
    access.move_before(
        Builder(branch.add_region(), access.location).create(Opcode::Yield, access.result_values()));
  }

  Kernel& kernel_;
  std::vector<Op*> accesses_;
  std::vector<Divisor> divisors_;
};

}  // namespace

std::vector<Location> test_alignment(Kernel& kernel, int threads, const std::vector<Op*>& streams) {
  Slice factors;
  std::vector<Op*> accesses;
  walk(*kernel.body, [&](Op& op) {
    if (op.opcode == Opcode::Dot) factors.add(*op.operands[0]), factors.add(*op.operands[1]);
    // In a loop, a branch would keep its loads from running ahead.
    if ((op.opcode != Opcode::Load && op.opcode != Opcode::Store) || op.flag("volatile") || in_loop(op))
      return;
    const Type& pointers = op.operands[0]->type;
    if (pointers.elements() * bytes_of(pointers.scalar) >= kAlignedBytes * threads) accesses.push_back(&op);
  });
  std::erase_if(accesses,
                [&](Op* op) { return factors.contains(*op) || std::ranges::count(streams, op) > 0; });
  return accesses.empty() ? std::vector<Location>() : AlignmentTester(kernel, std::move(accesses)).run();
}

}  // namespace tilewright
