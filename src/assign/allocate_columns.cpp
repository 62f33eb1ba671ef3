#include "assign/allocate_columns.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <set>
#include <tuple>
#include <unordered_set>

#include "analysis/uses.h"
#include "schedule/tcgen05.h"

namespace tilewright {
namespace {

constexpr int kLeastColumns = 32;

/// Between two positions in the program.
struct Lifetime {
  int first = INT_MAX;
  int last = 0;

  bool meets(const Lifetime& other) const { return first <= other.last && other.first <= last; }
};

class ColumnAllocator {
 public:
  explicit ColumnAllocator(const Kernel& kernel) : ops_(all_ops(*kernel.body)), uses_(*kernel.body) {
    for (const Op* op : ops_) {
      const auto position = static_cast<int>(spans_.size());
      spans_[op].first = position;
      for (const Op* outer = op; outer != nullptr; outer = outer->enclosing()) spans_[outer].last = position;
    }
  }

  TensorColumns run() {
    for (const Op* op : ops_)
      if (is_tcgen05(*op)) mark_in_flight(*op);
    for (const Op* op : ops_) {
      if (!is_tcgen05(*op) || memory_.indices.contains(op->result())) continue;
      memory_.accumulators.push_back({{0, columns_of(op->result()->type)}, op});
      lifetimes_.emplace_back();
      join(*op->result());
    }
    place();
    return std::move(memory_);
  }

 private:
  void mark_in_flight(const Op& dot) {
    std::vector<const Value*> pending;
    if (dot.flag("async")) pending.push_back(dot.result());
    while (!pending.empty()) {
      const Value* value = pending.back();
      pending.pop_back();
      if (!in_flight_.insert(value).second) continue;
      for (const Use& use : uses_.of(value))
        for (const Value* carried : destinations_of(use)) pending.push_back(carried);
    }
  }

  void lives_through(const Op& op) {
    Lifetime& lifetime = lifetimes_.back();
    lifetime = {std::min(lifetime.first, spans_.at(&op).first), std::max(lifetime.last, spans_.at(&op).last)};
  }

  /// Adds `value` to the newest accumulator, with all that it comes from and goes to in flight.
  void join(const Value& value) {
    if (!memory_.indices.emplace(&value, memory_.accumulators.size() - 1).second) return;
    Accumulator& accumulator = memory_.accumulators.back();
    lives_through(value.op != nullptr ? *value.op : *value.block->parent);
    std::vector<Use> sources = sources_of(value);
    if (value.is(Opcode::Dot)) {
      sources = {{value.op, 2}};
      accumulator.mixes_kinds |=
          dot_shape(*value.op).element_bytes != dot_shape(*accumulator.dot).element_bytes;
    } else {
      accumulator.is_carried = true;
    }
    for (const Use& source : sources) {
      if (in_flight_.contains(value_of(source)))
        join(*value_of(source));
      else
        accumulator.starts_at_zero &= is_zero(*value_of(source));
    }
    if (!in_flight_.contains(&value)) return;
    for (const Use& use : uses_.of(&value)) {
      const Values carried = destinations_of(use);
      const bool is_addend = is_tcgen05(*use.op) && use.operand == 2;
      internal_check(is_addend || !carried.empty() || use.op->opcode == Opcode::DotWait, "the ",
                     use.op->name(), " on line ", use.op->location.line,
                     " reads an accumulator that is in flight");
      lives_through(*use.op);
      for (const Value* next : is_addend ? Values{use.op->result()} : carried) join(*next);
    }
  }

  // First fit, the largest first.
  void place() {
    std::vector<std::pair<Columns*, Lifetime>> areas;
    for (size_t i = 0; i < lifetimes_.size(); ++i)
      areas.emplace_back(&memory_.accumulators[i].columns, lifetimes_[i]);
    for (const Op* op : ops_)
      if (is_tcgen05(*op) && op->operands[0]->type.is_tensor())
        areas.emplace_back(&(memory_.operands[op] = {0, columns_of(op->operands[0]->type)}),
                           lifetimes_[memory_.indices.at(op->result())]);
    std::ranges::stable_sort(areas, std::greater<>(), [](const auto& area) { return area.first->count; });

    int end = 0;
    for (auto area = areas.begin(); area != areas.end(); ++area) {
      Columns& own = *area->first;
      const auto is_in_the_way = [&](const auto& other) {
        return other.second.meets(area->second) && own.first < other.first->first + other.first->count &&
               other.first->first < own.first + own.count;
      };
      while (std::any_of(areas.begin(), area, is_in_the_way)) own.first += own.count;
      end = std::max(end, own.first + own.count);
    }
    if (end > kTensorColumns) throw OutOfResources("tensor memory", end, kTensorColumns);
    if (end > 0) memory_.allocated = std::max(kLeastColumns, static_cast<int>(std::bit_ceil<unsigned>(end)));
  }

  const std::vector<Op*> ops_;
  const Uses uses_;
  std::unordered_map<const Op*, Lifetime> spans_;  ///< An op's position, and that of the last op inside it.
  std::unordered_set<const Value*> in_flight_;
  std::vector<Lifetime> lifetimes_;  ///< Of each accumulator.
  TensorColumns memory_;
};

}  // namespace

TensorColumns allocate_columns(const Kernel& kernel) { return ColumnAllocator(kernel).run(); }

std::string describe(const TensorColumns& memory) {
  std::set<std::tuple<int, int, int, std::string>> entries;
  const auto add = [&](const Columns& columns, const Op& dot, const Type& tile, const char* what) {
    entries.emplace(columns.first, columns.count, dot.location.line, cat(tile.str(), ", the ", what));
  };
  for (const Accumulator& each : memory.accumulators)
    add(each.columns, *each.dot, each.dot->result()->type, "accumulator");
  for (const auto& [dot, columns] : memory.operands)
    add(columns, *dot, dot->operands[0]->type, "first operand");
  std::string text = cat("tensor memory: ", memory.allocated, " columns\n");
  for (const auto& [first, count, line, what] : entries)
    text += cat("columns ", first, "-", first + count - 1, ": ", what, " of the dot on line ", line, "\n");
  return text;
}

}  // namespace tilewright
