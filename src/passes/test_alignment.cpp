#include "passes/test_alignment.h"

#include <algorithm>

#include "analysis/alignment.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "ir/builder.h"
#include "passes/sample_tiles.h"

namespace tilewright {
namespace {

constexpr int64_t kAlignedBytes = 16;
/// Each costs a few runs of the analysis.
constexpr size_t kMostTestedLoads = 8;

size_t mask_position(const Op& access) { return access.opcode == Opcode::Load ? 1 : 2; }

int width_of(const Value& pointers, const Value& mask, const Alignment& alignment) {
  return alignment.vector_width(pointers, mask, alignment.dense_axis(pointers));
}
int width_of(const Op& access, const Alignment& alignment) {
  return width_of(*access.operands[0], *access.operands[mask_position(access)], alignment);
}

/// The scalar loads from which `pointers` follow, other than by way of control flow.
std::vector<Op*> loads_behind(const Value& pointers) {
  Slice recipe([](const Value& value) { return value.op == nullptr || !value.op->regions.empty(); });
  recipe.add(pointers);
  std::vector<Op*> loads;
  for (const Op* op : recipe.ops())
    if (op->opcode == Opcode::Load && op->result()->type.is_scalar() && op->result()->type.is_integer() &&
        op->result()->type.element_bytes() >= 4 && !op->attributes.contains("divisors"))
      loads.push_back(op->result()->op);
  return loads;
}

/// `value`, computed anew wherever it depends on the values in `copies`.
Value* recomputed(Builder& builder, Value* value, ValueMap& copies) {
  if (copies.contains(value) || value->op == nullptr || !can_speculate(*value->op))
    return mapped(copies, value);
  bool changes = false;
  for (Value* operand : value->op->operands) changes |= recomputed(builder, operand, copies) != operand;
  if (changes) builder.clone(*value->op, copies);
  return copies.try_emplace(value, value).first->second;
}

class AlignmentTester {
 public:
  AlignmentTester(Kernel& kernel, std::vector<Op*> accesses, const std::vector<Op*>& streams)
      : kernel_(kernel), accesses_(std::move(accesses)), streams_(streams) {}

  std::vector<Location> run() {
    for (const Op* access : accesses_)
      for (const Op* load : loads_behind(*access->operands[0]))
        if (divisors_.size() < kMostTestedLoads &&
            std::ranges::count(divisors_, load->result(), &Divisor::first) == 0)
          divisors_.emplace_back(load->result(), kAlignedBytes);
    if (divisors_.empty()) return {};
    const Alignment known(kernel_);
    const Alignment best = hoped();
    std::erase_if(accesses_,
                  [&](const Op* access) { return width_of(*access, best) < 4 * width_of(*access, known); });
    if (accesses_.empty()) return {};
    ask_for_less(best);
    for (const auto& [loaded, divisor] : divisors_) loaded->op->attributes["tested"] = divisor;

    std::vector<AlignedAccess> versions;
    for (Op* access : accesses_)
      versions.push_back(assume_tested_divisors(*access, 0, mask_position(*access)));
    // What a loop carries is not computed anew, so a vector may be narrower than was hoped.
    const Alignment reached(kernel_);
    std::vector<Location> tested;
    for (size_t i = 0; i < accesses_.size(); ++i) {
      Op& access = *accesses_[i];
      const int width = width_of(*versions[i].pointers, *versions[i].mask, reached);
      if (width <= width_of(access, known)) continue;
      tested.push_back(access.location);
      if (std::ranges::count(streams_, &access) > 0)
        access.attributes["hoped"] = int64_t{width} * access.result()->type.element_bytes();
      else
        branch_around(access, versions[i]);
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

  static void branch_around(Op& access, const AlignedAccess& aligned) {
    Op& branch = Builder::before(access).create(Opcode::If, {aligned.test}, {}, {{"likely", int64_t{1}}});
    for (const auto& result : access.results) {
      branch.add_result(result->type)->name = result->name;
      replace_uses(*access.parent, {{result.get(), branch.result()}});
    }
    Builder arm(branch.add_region(), access.location);
    ValueMap operands{{access.operands[0], aligned.pointers},
                      {access.operands[mask_position(access)], aligned.mask}};
    arm.create(Opcode::Yield, arm.clone(access, operands).result_values());
    access.move_before(
        Builder(branch.add_region(), access.location).create(Opcode::Yield, access.result_values()));
  }

  Kernel& kernel_;
  std::vector<Op*> accesses_;
  const std::vector<Op*>& streams_;
  std::vector<Divisor> divisors_;
};

}  // namespace

AlignedAccess assume_tested_divisors(Op& access, size_t pointers, size_t mask) {
  Builder builder = Builder::before(access);
  Value* test = builder.integer(Type::of(Scalar::I1), 1);
  ValueMap copies;
  for (const Op* load : loads_behind(*access.operands[pointers])) {
    if (!load->flag("tested")) continue;
    Value* loaded = load->result();
    copies[loaded] =
        builder.binary(Opcode::And, loaded, builder.integer(loaded->type, -load->integer("tested")));
    test = builder.binary(Opcode::And, test, builder.compare("eq", copies[loaded], loaded));
  }
  return {test, recomputed(builder, access.operands[pointers], copies),
          recomputed(builder, access.operands[mask], copies)};
}

std::vector<Location> test_alignment(Kernel& kernel, int threads, const std::vector<Op*>& streams) {
  const auto is_worth_it = [&](const Op* op) {
    if ((op->opcode != Opcode::Load && op->opcode != Opcode::Store) || op->flag("volatile")) return false;
    const Type& pointers = op->operands[0]->type;
    if (std::ranges::count(streams, op) > 0)
      return pointers.rank() <= 2 && pointers.scalar != Scalar::I1 &&
             std::ranges::all_of(op->operands, [](const Value* each) { return can_sample(*each); });
    // In an innermost loop, a branch would keep its loads from running ahead.
    const Op* loop = loop_around(*op);
    return (loop == nullptr || !is_innermost_loop(*loop)) &&
           pointers.elements() * bytes_of(pointers.scalar) >= kAlignedBytes * threads;
  };
  std::vector<Op*> accesses = all_ops(*kernel.body);
  std::erase_if(accesses, std::not_fn(is_worth_it));
  return AlignmentTester(kernel, std::move(accesses), streams).run();
}

}  // namespace tilewright
