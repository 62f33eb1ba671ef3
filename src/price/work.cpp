#include "price/work.h"

#include <algorithm>
#include <bit>
#include <unordered_set>
#include <utility>

#include "analysis/effects.h"
#include "analysis/uses.h"
#include "assign/allocate_shared.h"
#include "assign/read_words.h"
#include "assign/scratch.h"
#include "layout/conversion.h"
#include "schedule/cost_model.h"
#include "schedule/tcgen05.h"

namespace tilewright {
namespace {

constexpr double kLeastFetchedBytes = 32;
/// Addresses that are not known to be neighbours often are, and L1 keeps the rest of a sector.
constexpr double kMostWaste = 4;

struct ElementCost {
  double instructions = 1;
  double special = 0;
};

ElementCost cost_of_element(const Op& op) {
  using enum Opcode;
  const Type& from = op.operands.empty() ? op.result()->type : op.operands.back()->type;
  const Type& to = op.result()->type;
  const bool is_long = !to.pointer && bits_of(to.scalar) == 64;
  switch (op.opcode) {
    case FNeg:
    case FAbs:
    case Bitcast:
    case ExtU:
    case Trunc: return {0};
    case FAdd:
    case FSub:
    case FMul: return {bits_of(to.scalar) == 16 ? 0.5 : 1};
    case Unpack: return {to.scalar == Scalar::F16 ? 1.5 : 2};
    case FCast: return {bits_of(to.scalar) < bits_of(from.scalar) ? 0.5 : 1};
    case SToF:
    case UToF: return {1, bits_of(from.scalar) == 32 ? 0.0 : 1.0};
    case FToS:
    case FToU:
    case Exp2:
    case Sqrt:
    case Rsqrt: return {1, 1};
    case Exp: return {5, 1};
    case FDiv: return {4, 1};
    case Log:
    case Log2:
    case Sin:
    case Cos:
    case Erf:
    case FDivPrecise:
    case SqrtPrecise:
    case Extern: return {16, 1};
    default: break;
  }
  if (is_division(op)) return constant_integer(*op.operands[1]) ? ElementCost{3} : ElementCost{20, 2};
  return {is_long ? 2.0 : 1.0};
}

class WorkCounter {
 public:
  WorkCounter(const Kernel& kernel, const Layouts& layouts, int warps)
      : layouts_(layouts), alignment_(kernel), ops_(all_ops(*kernel.body)), warps_(warps) {}

  KernelWork run() {
    KernelWork work;
    for (const Op* op : ops_) {
      mark(*op);
      if (op->opcode == Opcode::CopyView) work.by_tma.insert(op->operands[0]->op->operands[0]);
      if (op->opcode == Opcode::Write) work.computed.insert(op->operands[0]->op->operands[0]);
      if (op->opcode == Opcode::Issue)
        work.computed.insert(op->operands[2]->op->operands[0]), add_round_trip(*op, work);
      if (op->enclosing() != nullptr && is_combiner(*op->enclosing())) continue;
      if (const std::optional<Work> own = work_of(*op)) work.of.emplace(op, *own);
    }
    std::unordered_map<const Op*, double> addresses;
    for (const auto& [op, own] : work.of)
      if (const Op* loop = loop_around(*op);
          loop != nullptr && !(loop->enclosing() != nullptr && loop->enclosing()->flag("likely")))
        work.addresses = std::max(work.addresses, addresses[loop] += own.accesses);
    work.live_registers = live_registers();
    return work;
  }

 private:
  static bool is_combiner(const Op& op) { return op.opcode == Opcode::Reduce || op.opcode == Opcode::Scan; }

  static void add_round_trip(const Op& issue, KernelWork& work) {
    const Op& slot = *issue.operands[2]->op;
    const Op* loop = issue.enclosing();
    if (!is_loop(*loop) || slot.parent != issue.parent) return;
    bool waits = false;
    double cycles = 0, results = 0;
    for (const auto& op : issue.parent->ops) {
      waits |= op->opcode == Opcode::Get && op->operands[0]->op->flag("for_issuer");
      results += op->opcode == Opcode::Put ? 1 : 0;
      cycles += static_cast<double>(cycles_of(*op).tensor);
    }
    if (waits && !loop->flag("peeled"))
      work.round_trips[slot.operands[0]] = cycles / results;
    else if (slot.operands[0]->op->flag("columns"))
      work.round_trips[slot.operands[0]] = static_cast<double>(cycles_of(issue).tensor);
  }

  /// Notes whether the results are data, and not indices; and the innermost loop in which they change.
  void mark(const Op& op) {
    const bool reads =
        op.has(kReads) || op.opcode == Opcode::FromShared || op.opcode == Opcode::FromAccumulator;
    bool is_data = reads || is_control_flow(op) || op.opcode == Opcode::Dot;
    int depth = reads || has_effect(op) || !op.regions.empty() ? depth_of(op) : 0;
    for (const Value* operand : op.operands) {
      is_data |= operand->type.is_tensor() && (operand->op == nullptr || data_.contains(operand->op));
      const Op* owner = operand->op != nullptr ? operand->op : operand->block->parent;
      if (owner != nullptr)
        depth = std::max(depth, operand->op != nullptr ? changes_at_.at(owner) : depth_of(*owner) + 1);
    }
    if (is_data) data_.insert(&op);
    changes_at_[&op] = depth;
  }

  static int depth_of(const Op& op) {
    int depth = 0;
    for (const Op* outer = op.enclosing(); outer != nullptr; outer = outer->enclosing())
      depth += is_loop(*outer) ? 1 : 0;
    return depth;
  }

  double registers(const Value& value) const {
    return value.type.is_tensor() ? layouts_.at(&value).register_count() : 1;
  }

  /// Without those that are known to repeat another's value.
  double distinct_registers(const Value& value) const {
    if (!value.type.is_tensor()) return 1;
    int bits = layouts_.at(&value).registers.bits();
    for (int axis = 0; axis < value.type.rank(); ++axis)
      for (const uint32_t step :
           layouts_.at(&value).registers.then(coordinate_map(value.type.shape, axis)).images)
        bits -= step != 0 && step < alignment_.of(value, axis).equal ? 1 : 0;
    return 1 << bits;
  }

  std::optional<Work> work_of(const Op& op) const {
    switch (op.opcode) {
      case Opcode::Load: return global_access(*op.operands[0], *op.operands[1]);
      case Opcode::Store: return global_access(*op.operands[0], *op.operands[2]);
      case Opcode::Copy: {
        Work own = global_access(*op.operands[1], *op.operands[2]);
        own.bank_rows +=
            registers(*op.operands[1]) * op.operands[0]->type.element_bytes() * kWarpSize / kBankRowBytes;
        const bool is_aligned =
            registers(*op.operands[1]) * op.operands[0]->type.element_bytes() >= 4 * own.accesses;
        own.exchanges = is_aligned && is_zero(*op.operands[3]) ? 0 : 1;
        return own;
      }
      case Opcode::CopyView: return bulk_copy(op.operands[0]->type);
      case Opcode::DeferStore:
        if (op.operands[1]->type.is_tensor()) return global_access(*op.operands[1], *op.operands[2]);
        [[fallthrough]];
      case Opcode::StoreView: return bulk_store(*op.operands.back());
      case Opcode::FromShared: return shared_access(*op.result(), tile_read_by(op));
      case Opcode::ToShared: return shared_access(*op.operands[0], op.result()->type);
      case Opcode::Write:
        if (writes_tensor_memory(op))
          return Work{.instructions = registers(*op.operands[1]) / 32, .exchanges = 1};
        return shared_access(*op.operands[1], op.operands[0]->type);
      case Opcode::ConvertLayout: return conversion(op);
      case Opcode::Dot: return dot(op);
      case Opcode::Issue: return on_tcgen05(op);
      case Opcode::FromAccumulator: return Work{.instructions = registers(*op.result()) / 32, .exchanges = 1};
      case Opcode::Reduce:
      case Opcode::Scan: return reduction(op);
      default: break;
    }
    if (is_atomic(op)) return global_access(*op.operands[0], *op.operands.back(), 1);
    if (op.results.empty() || !(op.has(kElementwise) || is_asm(op))) return std::nullopt;
    // NVRTC hoists what a loop does not change, and keeps one address of each vector.
    const Type& type = op.result()->type;
    const bool is_index =
        type.is_tensor() && !type.is_float() && !data_.contains(&op) && type.scalar != Scalar::I1;
    if (changes_at_.at(&op) < depth_of(op) || is_index || type.pointer) return std::nullopt;
    const double count = distinct_registers(*op.result());
    if (is_asm(op))
      return Work{count / static_cast<double>(op.integer("pack")) *
                  static_cast<double>(std::ranges::count(op.text("code"), ';'))};
    if (type.is_tensor() && type.scalar == Scalar::I1 && !data_.contains(&op) && !masks_data(op))
      return std::nullopt;
    const ElementCost cost = cost_of_element(op);
    return Work{count * cost.instructions, count * cost.special};
  }

  /// Whether a mask is on accumulators, whose every element needs its own.
  bool masks_data(const Op& op) const {
    return layouts_.at(op.result()).run_along(op.result()->type.shape, op.result()->type.rank() - 1) <= 2;
  }

  Work global_access(const Value& pointers, const Value& mask, int widest = 16) const {
    if (!pointers.type.is_tensor()) return {.instructions = 1, .accesses = 1, .bank_rows = 1};
    const LinearLayout& layout = layouts_.at(&pointers);
    const Shape& shape = pointers.type.shape;
    const int element = bytes_of(pointers.type.scalar);
    const int axis = alignment_.dense_axis(pointers);
    const AxisFacts& facts = alignment_.of(pointers, axis);
    const int64_t run = facts.dense ? shape[axis] : facts.consecutive;

    // Each bit of the lane doubles the lines of one instruction, unless it repeats an address or stays in a
    // line.
    double lines = 1;
    double distinct = static_cast<double>(pointers.type.elements());
    for (int each = 0; each < pointers.type.rank(); ++each) {
      const int64_t equal = std::min(alignment_.of(pointers, each).equal, shape[each]);
      distinct /= static_cast<double>(equal);
      for (const uint32_t step : layout.lanes.then(coordinate_map(shape, each)).images)
        if (step >= equal && !(each == axis && step < run && step * element < kBankRowBytes)) lines *= 2;
    }
    const double count =
        std::max(1.0, distinct_registers(pointers) /
                          std::min(widest, access_width(pointers, mask, layout, alignment_)));
    const auto run_bytes = static_cast<double>(run * element);
    return {.instructions = count,
            .accesses = count,
            .bank_rows = count * lines,
            .bytes = distinct * element * std::clamp(kLeastFetchedBytes / run_bytes, 1.0, kMostWaste)};
  }

  static Work bulk_copy(const Type& tile) {
    const SharedLayout layout = shared_layout_of(tile);
    return {.instructions = 8.0 * layout.panels, .bytes = static_cast<double>(layout.bytes())};
  }

  Work bulk_store(const Value& tile) const {
    const double words = registers(tile) * tile.type.element_bytes() / 4;
    return {.instructions = words / 2,
            .bank_rows = 2 * words,
            .exchanges = piece_count(tile.type, layouts_.at(&tile)),
            .bytes = static_cast<double>(tile.type.elements() * tile.type.element_bytes())};
  }

  static Work work_of(const SharedAccess& access, const LinearLayout& layout) {
    const double instructions = static_cast<double>(layout.register_count()) / access.elements;
    return {.instructions = instructions,
            .bank_rows = std::max(instructions, access.cost - instructions),
            .exchanges = 1};
  }

  static Work shared_access(const LinearLayout& layout, const Type& shared) {
    return work_of(plan_access(layout, shared_layout_of(shared).offsets, shared.element_bytes()), layout);
  }

  Work shared_access(const Value& value, const Type& shared) const {
    if (value.type.is_scalar()) return {.instructions = 1, .bank_rows = 1, .exchanges = 1};
    return shared_access(layouts_.at(&value), shared);
  }

  std::optional<Work> conversion(const Op& op) const {
    const LinearLayout& from = layouts_.at(op.operands[0]);
    const LinearLayout& to = layouts_.at(op.result());
    if (register_map(to, source_map(op), from)) return std::nullopt;
    const int element = op.result()->type.element_bytes();
    if (const auto shuffles = plan_shuffles(from, to, element)) {
      const double words = registers(*op.result()) / shuffles->elements * (1 << shuffles->choices.bits());
      return Work{.instructions = 2 * words, .bank_rows = shuffles->stays ? 0 : words, .exchanges = 1};
    }
    const Conversion plan = plan_conversion(from, to, element);
    const Work store = work_of(plan.store, from);
    const Work load = work_of(plan.load, to);
    return Work{.instructions = store.instructions + load.instructions,
                .bank_rows = store.bank_rows + load.bank_rows,
                .exchanges = 2 * plan.rounds,
                .barriers = 2 * plan.rounds};
  }

  /// It reads each operand once for all warps. Only a dot needs them to meet, and an issue has just one.
  Work on_tcgen05(const Op& op) const {
    const DotShape shape = dot_shape(op);
    const bool meets = op.opcode == Opcode::Dot;
    const auto depth_bytes = static_cast<double>(shape.depth * shape.element_bytes);
    const double bands = std::max(1.0, static_cast<double>(shape.rows) / kTensorLanes);
    const double rows = bands * op.operands[1]->type.shape[1] +
                        (op.operands[0]->type.kind == Type::Kind::Shared ? shape.rows : 0);
    Work own{.instructions = 4 * bands * depth_bytes / kInstructionDepthBytes,
             .bank_rows = rows * depth_bytes / kBankRowBytes / (meets ? warps_ : 1),
             .barriers = meets ? 1 : 0,
             .tensor_cycles = static_cast<double>(cycles_of(op).tensor)};
    if (has_scales(op))
      own.instructions += (registers(*op.operands[3]) + registers(*op.operands[4])) / kScalesInColumn;
    return own;
  }

  Work dot(const Op& op) const {
    if (is_tcgen05(op)) return on_tcgen05(op);
    const DotShape shape = dot_shape(op);
    const DotLayouts layouts = dot_layouts(op, warps_);
    const double sums = layouts.sums.register_count();
    const auto depth_bytes = static_cast<double>(shape.depth * shape.element_bytes);
    const double steps = depth_bytes / kInstructionDepthBytes;
    Work own;
    // Warps that hold copies of the result repeat its products.
    if (unit_of(op) != Unit::Fma) own.tensor_cycles = sums * kWarpSize * warps_ * depth_bytes / kTensorBytes;
    // Hopper's mma.sync widens fp8 first.
    if (unit_of(op) == Unit::Mma && op.operands[0]->type.element_bytes() == 1 &&
        is_float(op.operands[0]->type.scalar))
      own.tensor_cycles *= 4;
    if (unit_of(op) == Unit::Wgmma) {
      // Each group reads all of its columns of the second operand for every 64 rows.
      const double columns =
          (layouts.sums.registers.then(coordinate_map(op.result()->type.shape, 1)).reach() | 7) + 1;
      const double bands = 2 * sums / columns;
      const double rows = columns + (op.operands[0]->type.is_tensor() ? 0 : kWgmmaRows);
      own.instructions = 4 * steps * bands;
      own.bank_rows = bands * rows * depth_bytes / kBankRowBytes / kWarpsInGroup;
      return own;
    }
    own.instructions = unit_of(op) == Unit::Mma ? sums / 4 * steps : sums * static_cast<double>(shape.depth);
    for (const auto& [operand, layout] :
         {std::pair{op.operands[0], &layouts.a}, {op.operands[1], &layouts.b}}) {
      if (operand->type.is_tensor()) continue;
      const Work load = shared_access(*layout, operand->type);
      own.instructions += load.instructions;
      own.bank_rows += load.bank_rows;
    }
    return own;
  }

  Work reduction(const Op& op) const {
    const Value& source = *op.operands[0];
    const LinearLayout& layout = layouts_.at(&source);
    const BitMap along = coordinate_map(source.type.shape, static_cast<int>(op.integer("axis")));
    const int levels = std::popcount(layout.lanes.then(along).reach());
    const double kept = registers(source) / (1 << std::popcount(layout.registers.then(along).reach()));
    const auto steps = static_cast<double>(op.region().ops.size() - 1);
    const double shuffles = kept * levels * static_cast<double>(op.operands.size());
    const int crosses_warps = scratch_bytes(op, layouts_) > 0 ? 1 : 0;
    return {
        .instructions = steps * ((op.opcode == Opcode::Scan ? 2 : 1) * registers(source) + kept * levels) +
                        shuffles + 8 * kept * crosses_warps,
        .bank_rows = shuffles + 2 * kept * crosses_warps,
        .exchanges = levels + 2 * crosses_warps,
        .barriers = crosses_warps};
  }

  /// ptxas takes a chain of arithmetic an element at a time, so tiles are counted only where all must exist.
  int live_registers() const {
    std::unordered_map<const Op*, int> starts;
    std::unordered_map<const Op*, int> ends;
    for (const Op* op : ops_) {
      const auto position = static_cast<int>(starts.size());
      starts[op] = position;
      for (const Op* outer = op; outer != nullptr; outer = outer->enclosing()) ends[outer] = position;
    }
    std::unordered_map<const Value*, int> last_uses;
    for (const Op* op : ops_) {
      for (const Value* operand : op->operands) {
        int last = starts.at(op);
        for (const Op* outer = op->enclosing(); outer != nullptr && !defined_inside(*operand, *outer);
             outer = outer->enclosing())
          if (is_loop(*outer)) last = ends.at(outer);
        last_uses[operand] = std::max(last_uses[operand], last);
      }
    }
    std::vector<double> changes(ops_.size() + 2);
    for (const auto& [value, last] : last_uses) {
      if (!value->type.is_tensor() || value->is(Opcode::Broadcast) ||
          (value->op != nullptr && !data_.contains(value->op)))
        continue;
      const double words =
          std::max(1.0, distinct_registers(*value) *
                            (value->type.scalar == Scalar::I1 ? 0 : value->type.element_bytes()) / 4);
      changes[value->op != nullptr ? ends.at(value->op) : starts.at(value->block->parent)] += words;
      changes[last] -= words;
    }
    double live = 0;
    double most = 0;
    for (size_t i = 0; i < ops_.size(); ++i) {
      const double before = std::exchange(live, live + changes[i]);
      if (ops_[i]->opcode == Opcode::Dot || ops_[i]->opcode == Opcode::Reduce)
        most = std::max({most, before, live});
    }
    return static_cast<int>(most);
  }

  const Layouts& layouts_;
  const Alignment alignment_;
  const std::vector<Op*> ops_;
  int warps_;
  std::unordered_set<const Op*> data_;
  std::unordered_map<const Op*, int> changes_at_;  ///< The depth of loops.
};

}  // namespace

KernelWork count_work(const Kernel& kernel, const Layouts& layouts, int warps) {
  return WorkCounter(kernel, layouts, warps).run();
}

}  // namespace tilewright
