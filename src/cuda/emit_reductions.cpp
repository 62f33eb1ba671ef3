// Reductions and scans. The bits of the axis say how elements meet: register bits within a thread, lane
// bits by shuffles, and warp bits through shared memory.
#include <bit>

#include "cuda/emitter.h"
#include "schedule/scratch.h"

namespace tilewright {
namespace {

using Names = std::vector<std::string>;
using Spelling = std::function<std::string(size_t)>;

/// One op's operands, which are always handled side by side.
class Combiner {
 public:
  /// Defines the op's region as a lambda that combines into its first arguments.
  Combiner(Emitter& e, const Op& op) : e_(e), op_(op), name_("combine_" + e.fresh_name(*op.result())) {
    const Block& region = op.region();
    Names parameters = each([&](size_t k) { return cat(type(k), "& out", k); });
    for (const auto& argument : region.arguments) {
      e.bind_uniform(*argument, e.fresh_name(*argument));
      parameters.push_back(cat(c_type(argument->type), " ", e.name(*argument)));
    }
    e.out.open("const auto ", name_, " = [&](", join(parameters), ")");
    emit_block(e, region);
    e.out.line(join(
        each([&](size_t k) { return cat("out", k, " = ", e.name(*region.terminator().operands[k]), ";"); }),
        " "));
    e.out.close(";");
    e.out.set_location(op.location);
  }

  std::string type(size_t k) const { return c_type(op_.operands[k]->type); }

  Names each(const Spelling& spell) const {
    Names names;
    for (size_t k = 0; k < op_.operands.size(); ++k) names.push_back(spell(k));
    return names;
  }

  /// Declares an array for each operand.
  Names arrays(int count) const {
    Names names = each([&](size_t k) { return e_.fresh_name(*op_.result(k)); });
    e_.out.line(join(each([&](size_t k) { return cat(type(k), " ", names[k], "[", count, "];"); }), " "));
    return names;
  }

  std::string assign(const Spelling& to, const Spelling& from) const {
    return join(each([&](size_t k) { return to(k) + " = " + from(k); })) + ";";
  }
  std::string combine(const Spelling& to, const Spelling& left, const Spelling& right) const {
    return cat(name_, "(", join(each(to)), ", ", join(each(left)), ", ", join(each(right)), ");");
  }

  /// Writes the arrays to the scratch area, at the `count` slots that `slot` names, between two barriers.
  /// Gives a function that spells a read of a slot.
  std::function<Spelling(const std::string&)> publish(const Names& arrays, int registers,
                                                      const std::string& slot, int64_t count,
                                                      const std::string& owner) const {
    Names bases;
    int offset = 0;
    for (const Value* operand : op_.operands) {
      bases.push_back(cat(e_.scratch(offset), " + ", operand->type.element_bytes(), " * "));
      offset += array_bytes(operand->type, count);
    }
    e_.sync();
    for (size_t k = 0; k < arrays.size(); ++k)
      e_.out.line("TW_EACH(i, ", registers, ") store_shared<1>(", bases[k], slot, ", &", arrays[k], "[i], ",
                  owner, ");");
    e_.sync();
    return [this, bases](const std::string& at) -> Spelling {
      return [this, bases, at](size_t k) { return cat("read_shared<", type(k), ">(", bases[k], at, ")"); };
    };
  }

 private:
  Emitter& e_;
  const Op& op_;
  std::string name_;
};

Spelling at(const Names& arrays, const std::string& index) {
  return [arrays, index](size_t k) { return cat(arrays[k], "[", index, "]"); };
}

/// The layout that results when element bit `bit` is merged away but keeps its place in the numbering.
LinearLayout without(const LinearLayout& layout, uint32_t bit, int element_bits) {
  BitMap map = identity_map(element_bits);
  map.images[log2_of(bit)] = 0;
  return layout.then(map);
}

/// For each register of `larger`, the one of `smaller` that differs only in the bits that it lacks.
BitMap matching_registers(const LinearLayout& larger, const LinearLayout& smaller) {
  BitMap map;
  for (uint32_t image : larger.registers.images)
    map.images.push_back(smaller.registers.preimage(image).value_or(0));
  return map;
}

}  // namespace

void emit_reduce(Emitter& e, const Op& op) {
  const Combiner combiner(e, op);
  const Type& type = op.operands[0]->type;
  const auto axis = static_cast<int>(op.integer("axis"));
  const LinearLayout layout = e.layout(*op.operands[0]);
  const LinearLayout reduced = layout.then(reduction_map(op));
  const int count = reduced.register_count();
  const Names sums = combiner.arrays(count);

  const BitMap target = *register_map(layout, reduction_map(op), reduced);
  const Spelling sum = at(sums, mapping(target, "i"));
  const Spelling next = [&](size_t k) { return e.element(*op.operands[k], "i"); };
  e.out.line("TW_EACH(i, ", layout.register_count(), ") if ((i & ", target.free_bits(), ") == 0) ",
             combiner.assign(sum, next), " else ", combiner.combine(sum, sum, next));

  const Spelling own = at(sums, "i");
  const BitMap lanes = layout.lanes.then(coordinate_map(type.shape, axis));
  for (int bit = lanes.bits() - 1; bit >= 0; --bit)
    if (lanes.images[bit] != 0)
      e.out.line("TW_EACH(i, ", count, ") ", combiner.combine(own, own, [&](size_t k) {
        return cat("exchange(", own(k), ", ", 1 << bit, ")");
      }));

  const BitMap part = warps_along(layout, type.shape, axis);
  if (const uint32_t parts = part.reach() + 1; parts > 1) {
    const int64_t results = type.elements() / type.shape[axis];
    const std::string number = Emitter::position(reduced, identity_map(log2_of(results)), "i");
    const uint32_t copies = reduced.lanes.free_bits() | layout.warps.free_bits() << layout.lanes.bits();
    const auto slot = [&](const std::string& which) {
      return cat("(", which, " * ", results, " + ", number, ")");
    };
    const auto read = combiner.publish(sums, count, slot(mapping(part, "warp")), results * parts,
                                       cat("(thread & ", copies, ") == 0"));
    e.out.line("TW_EACH(i, ", count, ") ", combiner.assign(own, read(slot("0"))));
    e.out.line("TW_EACH(i, ", count, ") TW_EACH(j, ", parts - 1, ") ",
               combiner.combine(own, own, read(slot("(j + 1)"))));
  }
  for (size_t k = 0; k < sums.size(); ++k)
    e.bind(*op.result(k), op.result(k)->type.is_tensor() ? sums[k] : sums[k] + "[0]");
}

// Runs double in length, one bit of the axis at a time. Each element of a run's later half takes in the
// total of the earlier half, and the two totals merge.
void emit_scan(Emitter& e, const Op& op) {
  const Combiner combiner(e, op);
  const Type& type = op.operands[0]->type;
  const int element_bits = log2_of(type.elements());
  const LinearLayout layout = e.layout(*op.operands[0]);
  const Names prefixes = combiner.arrays(layout.register_count());
  Names totals = combiner.arrays(layout.register_count());
  for (const Names& arrays : {prefixes, totals})
    e.out.line("TW_EACH(i, ", layout.register_count(), ") ",
               combiner.assign(at(arrays, "i"), [&](size_t k) { return e.element(*op.operands[k], "i"); }));

  const bool reverse = op.flag("reverse");
  const BitMap along = coordinate_map(type.shape, static_cast<int>(op.integer("axis")));
  LinearLayout runs = layout;
  BitMap packed = identity_map(element_bits);  // Numbers the runs without gaps.
  for (int position = 0; position < element_bits; ++position) {
    if (along.images[position] == 0) continue;
    const uint32_t bit = 1U << position;
    BitMap only = identity_map(element_bits);
    for (uint32_t& image : only.images) image = image == bit ? 1 : 0;
    const std::string is_later = cat(Emitter::position(layout, only, "i"), reverse ? " == 0" : " != 0");
    const LinearLayout merged = without(runs, bit, element_bits);
    const int count = merged.register_count();

    Spelling earlier;
    Spelling later;
    if (const auto step = runs.registers.preimage(bit)) {
      const std::string low = mapping(matching_registers(merged, runs), "i");
      earlier = at(totals, cat(low, " + ", reverse ? *step : 0));
      later = at(totals, cat(low, " + ", reverse ? 0 : *step));
    } else {
      const Names others = combiner.arrays(count);
      Spelling fetch = [&](size_t k) {
        return cat("exchange(", totals[k], "[i], ", runs.lanes.preimage(bit).value_or(0), ")");
      };
      if (!runs.lanes.preimage(bit)) {
        const std::string slot = Emitter::position(runs, packed, "i");
        fetch = combiner.publish(totals, count, slot, packed.reach() + 1,
                                 Emitter::if_owner(runs))(cat("(", slot, " ^ ", packed(bit), ")"));
      }
      e.out.line("TW_EACH(i, ", count, ") ", combiner.assign(at(others, "i"), fetch));
      earlier = [=](size_t k) { return cat("(", is_later, " ? ", others[k], "[i] : ", totals[k], "[i])"); };
      later = [=](size_t k) { return cat("(", is_later, " ? ", totals[k], "[i] : ", others[k], "[i])"); };
    }
    const Names firsts = combiner.arrays(count);
    const Names sums = combiner.arrays(count);
    e.out.line("TW_EACH(i, ", count, ") ", combiner.assign(at(firsts, "i"), earlier));
    e.out.line("TW_EACH(i, ", count, ") ", combiner.combine(at(sums, "i"), at(firsts, "i"), later));
    e.out.line(
        "TW_EACH(i, ", layout.register_count(), ") if (", is_later, ") ",
        combiner.combine(at(prefixes, "i"), at(firsts, mapping(matching_registers(layout, merged), "i")),
                         at(prefixes, "i")));
    totals = sums;
    runs = merged;
    packed.images[position] = 0;
    for (int higher = position + 1; higher < element_bits; ++higher) packed.images[higher] >>= 1;
  }
  for (size_t k = 0; k < prefixes.size(); ++k) e.bind(*op.result(k), prefixes[k]);
}

}  // namespace tilewright
