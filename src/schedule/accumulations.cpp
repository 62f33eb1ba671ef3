#include "schedule/accumulations.h"

#include <algorithm>
#include <unordered_set>

#include "schedule/tcgen05.h"

namespace tilewright {
namespace {

class AccumulationTracer {
 public:
  std::optional<Accumulation> run(Value& total) {
    found_.total = &total;
    for (Value* value = &total; !is_zero(*value);) {
      if (value->op == nullptr || value->home() != total.home()) return std::nullopt;
      found_.first = value->op;
      if (value = before_step(*value); value == nullptr) return std::nullopt;
    }
    const auto is_alike = [&](const Op* dot) { return are_of_one_kind(*dot, *found_.dots[0]); };
    if (found_.dots.empty() || !std::ranges::all_of(found_.dots, is_alike)) return std::nullopt;
    return std::move(found_);
  }

 private:
  Value* taken_by(const Use& step) {
    found_.steps.push_back(step);
    return value_of(step);
  }

  /// The sum before the op whose result this is, or null if that op is no step.
  Value* before_step(Value& result) {
    Op& op = *result.op;
    found_.partial.push_back(&result);
    if (is_tcgen05(op)) {
      found_.dots.push_back(&op);
      return taken_by({&op, 2});
    }
    const std::vector<Use> sources = sources_of(result);
    if (op.opcode == Opcode::If) {
      Value* before = entering(sources[0]);
      return before == entering(sources[1]) ? before : nullptr;
    }
    if (op.opcode == Opcode::For) return around_loop(*op.region().argument(result.index + 1), sources);
    if (op.opcode != Opcode::While) return nullptr;
    Value* tested = entering(sources[0]);
    if (tested == nullptr || tested->block != &op.region(0)) return nullptr;
    found_.partial.push_back(tested);
    return around_loop(*op.region(1).argument(result.index), sources_of(*tested));
  }

  /// `sources` are the loop's operand, and the one that its body yields.
  Value* around_loop(Value& carried, const std::vector<Use>& sources) {
    found_.partial.push_back(&carried);
    return entering(sources[1]) == &carried ? taken_by(sources[0]) : nullptr;
  }

  /// What a terminator's operand was at the start of its block, or null.
  Value* entering(const Use& yielded) {
    Value* value = taken_by(yielded);
    while (value != nullptr && value->op != nullptr && value->home() == yielded.op->parent)
      value = before_step(*value);
    return value;
  }

  Accumulation found_;
};

bool is_unseen(const Accumulation& accumulation, const Uses& uses) {
  const auto is_step = [&](const Use& use) {
    return std::ranges::any_of(accumulation.steps, [&](const Use& step) {
      return step.op == use.op && step.operand == use.operand;
    });
  };
  return std::ranges::all_of(accumulation.partial, [&](const Value* value) {
    return value == accumulation.total || std::ranges::all_of(uses.of(value), is_step);
  });
}

}  // namespace

std::optional<Accumulation> trace_accumulation(Value& total) { return AccumulationTracer().run(total); }

std::vector<Accumulation> find_accumulations(const Kernel& kernel,
                                             const std::function<bool(const Op&)>& qualify) {
  const Uses uses(*kernel.body);
  std::vector<Accumulation> found;
  std::unordered_set<const Op*> taken;
  const auto is_free = [&](const Op* dot) { return !taken.contains(dot) && qualify(*dot); };
  // Later and outer ops first, because their sums hold the others.
  const std::function<void(const Block&)> search = [&](const Block& block) {
    for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
      for (const auto& result : (*op)->results) {
        auto accumulation = result->type.rank() == 2 ? trace_accumulation(*result) : std::nullopt;
        if (!accumulation || !std::ranges::all_of(accumulation->dots, is_free) ||
            !is_unseen(*accumulation, uses))
          continue;
        taken.insert(accumulation->dots.begin(), accumulation->dots.end());
        found.push_back(std::move(*accumulation));
      }
      for (const auto& region : (*op)->regions) search(*region);
    }
  };
  search(*kernel.body);
  return found;
}

}  // namespace tilewright
