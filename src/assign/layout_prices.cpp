#include "assign/layout_prices.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/effects.h"
#include "analysis/uses.h"
#include "layout/conversion.h"
#include "layout/hardware_layouts.h"

namespace tilewright {
namespace {

/// An SM issues four instructions in the cycle that L1 takes for one line, or shared memory for one row of
/// banks.
constexpr double kLinePrice = 4;
constexpr double kShufflePrice = 4;
constexpr double kBarrierPrice = 20;
/// L1 keeps a loaded sector for the next instruction. Every other goes to L2 by itself, however little it
/// holds.
constexpr double kLoadedSectorPrice = 1;
constexpr double kStoredSectorPrice = 2.5;
constexpr double kAtomicSectorPrice = 8;
constexpr int64_t kBytesInSector = 32;
/// The step of neighbours whose addresses are unknown. If they are really far apart, no layout is better.
constexpr int64_t kUnknownNeighbourStep = 2;
/// For a loop whose length is unknown, and the most that any counts.
constexpr double kTypicalTrips = 16;
constexpr double kUnlikelyWeight = 1.0 / 16;
constexpr uint64_t kFewValues = 8;

/// How often `block` runs in a program.
double weight_of(const Block& block) {
  const Op* op = block.parent;
  if (op == nullptr) return 1;
  const double outer = weight_of(*op->parent);
  if (!is_loop(*op)) return is_unlikely(block) ? outer * kUnlikelyWeight : outer;
  return outer * (op->attributes.contains("trips") ? std::clamp(op->real("trips"), 1.0, kTypicalTrips)
                                                   : kTypicalTrips);
}

double instructions_for_element(const Op& op) {
  using enum Opcode;
  constexpr std::array kLong{Log, Log2, Sin, Cos, Erf, FDivPrecise, SqrtPrecise, Extern};
  constexpr std::array kShort{Exp, Exp2, Sqrt, Rsqrt, FDiv, InlineAsm};
  if (std::ranges::count(kLong, op.opcode) > 0) return 12;
  if (std::ranges::count(kShort, op.opcode) > 0) return 4;
  if (is_division(op)) return constant_integer(*op.operands[1]) ? 3 : 16;
  return !op.has(kElementwise) ? 0 : op.result()->type.element_bytes() == 8 ? 3 : 1;
}

/// Whether `mask` picks a few values of an index, as at the border of an image.
bool is_sparse(const Value& mask, int depth = 4) {
  if (depth == 0 || !mask.type.is_tensor()) return false;
  if (mask.is(Opcode::Broadcast)) return is_sparse(*mask.op->operands[0], depth - 1);
  const auto bound = [](const Value& test, const char* relation) {
    return test.is(Opcode::Cmp) && test.op->text("predicate").starts_with(relation)
               ? constant_integer(*test.op->operands[1])
               : std::nullopt;
  };
  if (!mask.is(Opcode::And)) return false;
  const Value &first = *mask.op->operands[0], &second = *mask.op->operands[1];
  const auto low = bound(first, "sg"), high = bound(second, "sl");
  if (low && high && first.op->operands[0] == second.op->operands[0])
    return static_cast<uint64_t>(*high) - static_cast<uint64_t>(*low) < kFewValues;
  return is_sparse(first, depth - 1) || is_sparse(second, depth - 1);
}

/// How many aligned pieces of `bytes` hold one of `addresses`, which are sorted.
double pieces_of(const std::array<int64_t, kWarpSize>& addresses, int64_t bytes) {
  double pieces = 1;
  for (size_t i = 1; i < addresses.size(); ++i)
    pieces += addresses[i] / bytes != addresses[i - 1] / bytes ? 1 : 0;
  return pieces;
}

}  // namespace

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

double LayoutPricer::distinct_registers(const Value& value, const LinearLayout& layout) const {
  return 1 << std::ranges::count_if(layout.registers.images,
                                    [&](uint32_t bit) { return !steps.of(value, bit).is_exact(); });
}

double LayoutPricer::of_access(const Op& access, const LinearLayout& layout) const {
  const Value& pointers = *access.operands[0];
  const int64_t bytes = bytes_of(pointers.type.scalar);
  const bool loads = access.opcode == Opcode::Load;
  double instructions =
      static_cast<double>(layout.register_count()) /
      access_width(pointers, mask_of_access(access), layout, alignment_, !is_atomic(access));
  for (const uint32_t bit : layout.registers.images)
    if (loads && steps.of(*access.result(), bit).repeats()) instructions /= 2;

  const BitMap along = coordinate_map(pointers.type.shape, steps.nearest_axis(pointers));
  std::array<int64_t, kWarpSize> addresses{};
  for (int lane_bit = 0; lane_bit < layout.lanes.bits(); ++lane_bit) {
    const uint32_t bit = layout.lanes.images[lane_bit];
    const Step step = steps.of(pointers, bit);
    const int64_t distance = step.is_known()   ? std::abs(step.size) * bytes
                             : along(bit) != 0 ? along(bit) * kUnknownNeighbourStep * bytes
                                               : int64_t{1} << (40 + lane_bit);
    for (int lane = 0; lane < 1 << lane_bit; ++lane)
      addresses[lane + (1 << lane_bit)] = addresses[lane] + distance;
  }
  std::ranges::sort(addresses);
  const double sector = loads               ? kLoadedSectorPrice
                        : is_atomic(access) ? kAtomicSectorPrice
                                            : kStoredSectorPrice;
  const double traffic =
      kLinePrice * pieces_of(addresses, kLineBytes) + sector * pieces_of(addresses, kBytesInSector);
  return instructions * (2 + traffic * (is_sparse(mask_of_access(access)) ? kUnlikelyWeight : 1));
}

// Shared memory is swizzled for each conversion so that its banks do not conflict.
double LayoutPricer::of_conversion(const Type& type, const LinearLayout& from, const LinearLayout& to) {
  if (from.threads() == to.threads()) return 0;
  const int bytes = type.element_bytes();
  if (const auto shuffles = plan_shuffles(from, to, bytes)) {
    const double moves =
        (to.register_count() << shuffles->choices.bits()) * std::max(1.0, bytes / 4.0) / shuffles->elements;
    return moves * (shuffles->stays ? 1 : 1 + kShufflePrice);
  }
  const auto side = [&](const LinearLayout& layout) {
    const double words = std::max(1.0, layout.register_count() * bytes / 4.0);
    const double rows = std::max(words / 4, words / (1 << std::popcount(layout.lanes.free_bits())));
    return layout.register_count() / 2.0 + kLinePrice * std::max(1.0, rows) + kBarrierPrice;
  };
  return side(from) + side(to);
}

/// Follows what assign_layouts would do.
class LayoutPricer::Tally {
 public:
  Tally(const LayoutPricer& pricer, const LayoutChoices& choices) : pricer_(pricer), choices_(choices) {}

  void add(const Op& op) {
    const auto wanted = choices_.operands.find(&op);
    if (wanted == choices_.operands.end()) return;
    const auto& layouts = wanted->second;
    for (size_t i = 0; i < layouts.size(); ++i)
      if (const auto& layout = layouts[i]) need(*op.operands[i], *layout, *op.parent);
    if (layouts.empty() || !layouts[0] || !op.operands[0]->type.is_tensor()) return;
    const LinearLayout& layout = layouts[0].value_or(LinearLayout{});
    const Type& type = op.operands[0]->type;
    if (is_access(op)) {
      const double price = pricer_.of_access(op, layout);
      const double least =
          kLinePrice * share_of(type, layout) * bytes_of(type.scalar) / 4 * (op.has(kWrites) ? 4 : 2);
      charge(*op.parent, type, price, price - least);
    } else if (op.opcode == Opcode::Reduce || op.opcode == Opcode::Scan) {
      add_reduction(op, layout);
    } else if (!op.results.empty()) {
      add_arithmetic(op, layout);
    }
  }

  LayoutPrice price;

 private:
  /// What a thread would hold if none held copies.
  static double share_of(const Type& type, const LinearLayout& layout) {
    return std::max(1.0, static_cast<double>(type.elements()) / (kWarpSize << layout.warps.bits()));
  }

  void charge(const Block& within, const Type& type, double total, double waste) {
    const double weight = weight_of(within);
    price.total += weight * total;
    if (waste > 0) price.waste[squeezed(type.shape)] += weight * waste;
  }

  void add_arithmetic(const Op& op, const LinearLayout& layout) {
    const double each = instructions_for_element(op);
    if (each == 0) return;
    const double count = pricer_.distinct_registers(*op.result(), layout);
    charge(*op.parent, op.result()->type, each * count, each * (count - share_of(op.result()->type, layout)));
  }

  void add_reduction(const Op& op, const LinearLayout& layout) {
    const Type& type = op.operands[0]->type;
    const BitMap along = coordinate_map(type.shape, static_cast<int>(op.integer("axis")));
    const auto levels = [&](const BitMap& level) { return std::popcount(level.then(along).reach()); };
    const auto steps = static_cast<double>(op.region().ops.size() - 1);
    const auto values = static_cast<double>(op.operands.size());
    // A scan also exchanges each run of registers that lies above the lanes.
    const double kept =
        op.opcode == Opcode::Scan
            ? layout.register_count() / layout.run_along(type.shape, static_cast<int>(op.integer("axis")))
            : layout.register_count() >> levels(layout.registers);
    double exchanges =
        kept * (levels(layout.lanes) + levels(layout.warps)) * (steps + values * kShufflePrice);
    if (levels(layout.warps) > 0) exchanges += kBarrierPrice + 2 * kept * values * kLinePrice;
    charge(*op.parent, type, steps * layout.register_count() + exchanges, kept > 1 ? exchanges : 0);
  }

  void need(const Value& value, const LinearLayout& layout, const Block& where) {
    const bool recomputed = choices_.recomputed.contains(&value);
    if (!value.type.is_tensor() || (!recomputed && choices_.values.at(&value) == layout) ||
        !made_.emplace(&value, layout).second)
      return;
    if (!recomputed) {
      const double conversion = of_conversion(value.type, choices_.values.at(&value), layout);
      return charge(is_unlikely(where) ? where : *value.home(), value.type, conversion, conversion);
    }
    const Op& op = *value.op;
    add_arithmetic(op, layout);
    if (op.operands.empty() || !op.operands[0]->type.is_tensor()) return;
    const LinearLayout source = op.has(kElementwise) ? layout : layout.then(source_map(op));
    for (const Value* operand : op.operands) need(*operand, source, where);
  }

  const LayoutPricer& pricer_;
  const LayoutChoices& choices_;
  std::set<std::pair<const Value*, LinearLayout>> made_;
};

LayoutPrice LayoutPricer::of_kernel(const std::vector<Op*>& ops, const LayoutChoices& choices) const {
  Tally tally(*this, choices);
  for (const Op* op : ops) tally.add(*op);
  return std::move(tally.price);
}

}  // namespace tilewright
