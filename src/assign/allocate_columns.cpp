#include "assign/allocate_columns.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <set>
#include <tuple>
#include <unordered_set>

#include "analysis/uses.h"
#include "schedule/decisions.h"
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
    for (const Op* op : ops_) {
      if (op->opcode == Opcode::Issue) add_ring(*op, 0), add_ring(*op, 2);
      if (has_scales(*op)) add_scales(*op);
    }
    int end = place();
    for (; end > kTensorColumns; end = place()) give_up_a_slot(end);
    for (const Op* op : ops_)
      if (op->flag("columns") && op->flag("for_issuer")) add_addends(*op);
    if (end > 0) memory_.allocated = std::max(kLeastColumns, static_cast<int>(std::bit_ceil<unsigned>(end)));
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
      accumulator.mixes_kinds |= !are_of_one_kind(*value.op, *accumulator.dot);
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

  void add_ring(const Op& issue, size_t operand) {
    const Value& slot = *issue.operands[operand];
    if (slot.type.kind != Type::Kind::Accumulator) return;
    const Value* channel = slot.op->operands[0];
    if (std::ranges::count(memory_.rings, channel, &TensorRing::channel) > 0) return;
    const auto depth = static_cast<int>(channel->op->integer("depth"));
    memory_.rings.push_back({{0, depth * columns_of(slot.type)}, depth, channel, &issue});
  }

  void add_addends(const Op& channel) {
    TensorRing ring = *std::ranges::find_if(memory_.rings, [&](const TensorRing& sums) {
      return sums.channel->op->flag("columns") &&
             sums.channel->op->integer("columns") == channel.integer("columns");
    });
    ring.channel = channel.result();
    memory_.rings.push_back(ring);
  }

  void add_scales(const Op& dot) {
    for (size_t side = 0; side < 2; ++side) {
      const Shape& shape = dot.operands[3 + side]->type.shape;
      int& count = memory_.scales[side].count;
      count = std::max(count,
                       kScaleAreas * scale_columns(shape[0]) * static_cast<int>(shape[1]) / kScalesInColumn);
    }
  }

  void give_up_a_slot(int end) {
    const auto spare = [](const TensorRing& ring) { return ring.depth > 1 ? ring.columns.count : 0; };
    const auto largest = std::ranges::max_element(memory_.rings, {}, spare);
    if (largest == memory_.rings.end() || spare(*largest) == 0)
      throw Unfit{
          memory_.rings.empty()                                                            ? kWgmma
          : std::ranges::any_of(ops_, [](const Op* op) { return op->flag("for_issuer"); }) ? kIssueAll
                                                                                           : kIssuer,
          {cat("the kernel would need column ", end, " of tensor memory, which has ", kTensorColumns)}};
    largest->columns.count -= largest->columns.count / largest->depth;
    --largest->depth;
  }

  /// First fit, the largest first. Gives the end of the last area.
  int place() {
    constexpr Lifetime kAlways{0, INT_MAX};
    std::vector<std::pair<Columns*, Lifetime>> areas;
    for (TensorRing& ring : memory_.rings) areas.emplace_back(&ring.columns, kAlways);
    for (Columns& scales : memory_.scales)
      if (scales.count > 0) areas.emplace_back(&scales, kAlways);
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
      own.first = 0;
      const auto is_in_the_way = [&](const auto& other) {
        return other.second.meets(area->second) && own.first < other.first->first + other.first->count &&
               other.first->first < own.first + own.count;
      };
      while (std::any_of(areas.begin(), area, is_in_the_way)) own.first += own.count;
      end = std::max(end, own.first + own.count);
    }
    return end;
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
  std::set<std::tuple<int, int, std::string>> entries;
  const auto add = [&](const Columns& columns, const Op& dot, const std::string& tile, const char* what) {
    entries.emplace(columns.first, columns.count,
                    cat(tile, ", the ", what, " of the dot on line ", dot.location.line));
  };
  for (const Accumulator& each : memory.accumulators)
    add(each.columns, *each.dot, each.dot->result()->type.str(), "accumulator");
  for (const auto& [dot, columns] : memory.operands)
    add(columns, *dot, dot->operands[0]->type.str(), "first operand");
  for (const TensorRing& ring : memory.rings) {
    const Type& tile = ring.channel->type.members[0];
    add(ring.columns, *ring.issue,
        cat(ring.depth, ring.depth == 1 ? " slot of " : " slots of ",
            Type::of(tile.scalar, tile.shape).str()),
        tile.scalar == Scalar::F32 ? "accumulator" : "first operand");
  }
  for (size_t side = 0; side < 2; ++side)
    if (const Columns& scales = memory.scales[side]; scales.count > 0)
      entries.emplace(scales.first, scales.count,
                      cat("the scales of ", side == 0 ? "first" : "second", " operands"));
  std::string text = cat("tensor memory: ", memory.allocated, " columns\n");
  for (const auto& [first, count, what] : entries)
    text += cat("columns ", first, "-", first + count - 1, ": ", what, "\n");
  return text;
}

}  // namespace tilewright
