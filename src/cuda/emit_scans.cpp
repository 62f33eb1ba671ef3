// Scans. From the lowest up, the axis's bits form levels: runs of register bits, of lane bits or of warp
// bits. A level scans within each of its groups, has the levels above scan the groups' totals, and puts what
// precedes a group in front of its elements. A combiner has no identity, so the first of anything is left
// out.
#include <bit>
#include <utility>

#include "cuda/combiner.h"
#include "cuda/shared_moves.h"

namespace tilewright {
namespace {

class ScanWriter {
 public:
  ScanWriter(Emitter& e, const Op& op) : e_(e), op_(op), combiner_(e, op), reverse_(op.flag("reverse")) {}

  void run() {
    const LinearLayout layout = e_.layout(*op_.operands[0]);
    Arrays values = combiner_.define(layout.register_count(), combiner_.operands("i"));
    if (combiner_.axis_bits() != 0) values = scan(values, layout, combiner_.axis_bits(), true);
    for (size_t k = 0; k < values.size(); ++k) e_.bind(*op_.result(k), values[k]);
  }

 private:
  struct Level {
    LinearLayout layout;
    LinearLayout groups;  ///< The layout of the totals.
    uint32_t bits;
    bool inclusive;  ///< Otherwise each element gets what precedes it, and the first gets anything.

    int size() const { return 1 << std::popcount(bits); }
    int count() const { return layout.register_count(); }
  };

  struct Scanned {
    Arrays prefixes;
    Arrays totals;
  };

  /// The lowest of `bits`, and the next ones as long as they are the same kind. Lanes must be neighbours.
  static uint32_t lowest_level(const LinearLayout& layout, uint32_t bits) {
    uint32_t level = bits & -bits;
    for (uint32_t next = 2 * level; (bits & next) != 0; level |= next, next *= 2) {
      const auto within = [&](const BitMap& kind) { return ((level | next) & ~kind.reach()) == 0; };
      const bool next_lane = within(layout.lanes) &&
                             layout.lanes.preimage(next) == 2 * layout.lanes.preimage(next / 2).value_or(0);
      if (!within(layout.registers) && !within(layout.warps) && !next_lane) break;
    }
    return level;
  }

  /// How many come before this thread's element i, counting by `bits`.
  std::string rank(const LinearLayout& layout, uint32_t bits) const {
    BitMap counted = identity_map(std::bit_width(bits));
    for (uint32_t& image : counted.images) image = (image & bits) >> std::countr_zero(bits);
    return in_order(Emitter::position(layout, counted, "i"), static_cast<int>(counted.reach()) + 1);
  }
  std::string in_order(const std::string& index, int size) const {
    return reverse_ ? cat("(", size - 1, " - (", index, "))") : index;
  }

  Arrays scan(const Arrays& values, const LinearLayout& layout, uint32_t bits, bool inclusive) {
    const uint32_t own = lowest_level(layout, bits);
    const Level level{layout, without_bits(layout, own), own, inclusive};
    const auto [prefixes, totals] = (own & layout.registers.reach()) != 0 ? in_registers(values, level)
                                    : (own & layout.lanes.reach()) != 0 ? in_lanes(values, level, own != bits)
                                                                        : in_warps(values, level);
    if (own == bits) return prefixes;

    const Spelling before = elements_at(scan(totals, level.groups, bits & ~own, false),
                                        mapping(matching_registers(layout, level.groups), "i"));
    const Spelling prefix = elements_at(prefixes, "i");
    e_.out.line("TW_EACH(i, ", level.count(), ") ",
                inclusive
                    ? ""
                    : cat("if (", rank(layout, own), " == 0) ", combiner_.assign(prefix, before), " else "),
                "if (", rank(layout, bits & ~own), " != 0) ", combiner_.combine(prefix, before, prefix));
    return prefixes;
  }

  /// Runs through the members of each group, which `layout` holds in registers. `keep` gives the statement
  /// that takes the total as the prefix of member j.
  Arrays accumulate(const Arrays& values, const LinearLayout& layout, const Level& level,
                    const std::function<std::string(const std::string& index, const Spelling& total)>& keep) {
    BitMap members;
    for (uint32_t rest = level.bits; rest != 0; rest &= rest - 1)
      members.images.push_back(layout.registers.preimage(rest & -rest).value_or(0));
    const std::string index =
        mapping(matching_registers(level.groups, layout), "i", members, in_order("j", level.size()));
    Arrays totals = combiner_.declare(level.groups.register_count());
    const Spelling total = elements_at(totals, "i");
    const Spelling next = elements_at(values, index);
    e_.out.open("TW_EACH(i, ", level.groups.register_count(), ") TW_EACH(j, ", level.size(), ")");
    e_.out.line("if (j == 0) ", combiner_.assign(total, next));
    if (!level.inclusive) e_.out.line(keep(index, total));
    e_.out.line("if (j > 0) ", combiner_.combine(total, total, next));
    if (level.inclusive) e_.out.line(keep(index, total));
    e_.out.close();
    return totals;
  }

  Scanned in_registers(const Arrays& values, const Level& level) {
    const Arrays prefixes = combiner_.declare(level.count());
    return {prefixes,
            accumulate(values, level.layout, level, [&](const std::string& index, const Spelling& total) {
              return combiner_.assign(elements_at(prefixes, index), total);
            })};
  }

  Scanned in_lanes(const Arrays& values, const Level& level, bool needs_totals) {
    const uint32_t lanes = level.layout.lanes.preimage(level.bits).value_or(0);
    const Arrays sums = combiner_.define(level.count(), elements_at(values, "i"));
    const Spelling sum = elements_at(sums, "i");
    const auto fetched = [&](const std::string& lane) {
      return combiner_.define(level.count(),
                              [&](size_t k) { return cat("fetch(", sum(k), ", ", lane, ")"); });
    };
    const auto earlier = [&](int distance) {
      return fetched(cat(reverse_ ? "thread + " : "thread - ", distance << std::countr_zero(lanes)));
    };
    for (int distance = 1; distance < level.size(); distance *= 2) {
      const Spelling before = elements_at(earlier(distance), "i");
      e_.out.line("TW_EACH(i, ", level.count(), ") if (", rank(level.layout, level.bits), " >= ", distance,
                  ") ", combiner_.combine(sum, before, sum));
    }
    return {level.inclusive ? sums : earlier(1),
            needs_totals ? fetched(cat(reverse_ ? "thread & ~" : "thread | ", lanes)) : Arrays{}};
  }

  Scanned in_warps(const Arrays& values, const Level& level) {
    LinearLayout collected = level.groups;
    for (uint32_t rest = level.bits; rest != 0; rest &= rest - 1)
      collected.registers.images.push_back(rest & -rest);
    if (std::exchange(has_used_scratch_, true))
      e_.sync();
    else
      claim_scratch(e_, op_);
    const Arrays parts = combiner_.convert(values, level.layout, collected, 0);
    const Arrays prefixes = combiner_.declare(level.count());
    return {prefixes,
            accumulate(parts, collected, level, [&](const std::string& /*index*/, const Spelling& total) {
              return cat("if (j == 0 || j == ", rank(level.layout, level.bits), ") ",
                         combiner_.assign(elements_at(prefixes, "i"), total));
            })};
  }

  Emitter& e_;
  const Op& op_;
  const Combiner combiner_;
  const bool reverse_;
  bool has_used_scratch_ = false;
};

}  // namespace

void emit_scan(Emitter& e, const Op& op) { ScanWriter(e, op).run(); }

}  // namespace tilewright
