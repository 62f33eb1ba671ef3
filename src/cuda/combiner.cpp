#include "cuda/combiner.h"

#include <bit>
#include <limits>

#include "assign/scratch.h"
#include "cuda/shared_moves.h"
#include "layout/conversion.h"

namespace tilewright {

Spelling elements_at(const Arrays& arrays, const std::string& index) {
  return [arrays, index](size_t k) { return cat(arrays[k], "[", index, "]"); };
}

LinearLayout without_bits(const LinearLayout& layout, uint32_t merged) {
  BitMap kept = identity_map(31);
  for (uint32_t& image : kept.images) image &= ~merged;
  return layout.then(kept);
}

BitMap matching_registers(const LinearLayout& layout, const LinearLayout& other) {
  BitMap map;
  for (const uint32_t image : layout.registers.images)
    map.images.push_back(other.registers.preimage(image).value_or(0));
  return map;
}

Combiner::Combiner(Emitter& e, const Op& op)
    : e_(e), op_(op), name_("combine_" + e.fresh_name(*op.result())) {
  const Block& region = op.region();
  std::vector<std::string> parameters =
      each([&](size_t k) { return cat(c_type(op.operands[k]->type), "& out", k); });
  for (const auto& argument : region.arguments) {
    e.bind_uniform(*argument, e.fresh_name(*argument));
    parameters.push_back(cat(c_type(argument->type), " ", e.name(*argument)));
  }
  e.out.open("const auto ", name_, " = [&](", join(parameters), ")");
  emit_block(e, region);
  e.out.line(assign([](size_t k) { return cat("out", k); },
                    [&](size_t k) { return e.name(*region.terminator().operands[k]); }));
  e.out.close(";");
  e.out.set_location(op.location);
}

std::vector<std::string> Combiner::each(const Spelling& spell) const {
  std::vector<std::string> texts;
  texts.reserve(op_.operands.size());
  for (size_t k = 0; k < op_.operands.size(); ++k) texts.push_back(spell(k));
  return texts;
}

uint32_t Combiner::axis_bits() const {
  const BitMap along = coordinate_map(op_.operands[0]->type.shape, static_cast<int>(op_.integer("axis")));
  return ~along.free_bits() & ((1U << along.bits()) - 1);
}

Spelling Combiner::operands(const std::string& index) const {
  return [this, index](size_t k) { return e_.element(*op_.operands[k], index); };
}

Arrays Combiner::declare(int count) const {
  Arrays names = each([&](size_t k) { return e_.fresh_name(*op_.result(k)); });
  e_.out.line(join(
      each([&](size_t k) { return cat(c_type(op_.operands[k]->type), " ", names[k], "[", count, "];"); }),
      " "));
  return names;
}

Arrays Combiner::define(int count, const Spelling& value) const {
  Arrays names = declare(count);
  e_.out.line("TW_EACH(i, ", count, ") ", assign(elements_at(names, "i"), value));
  return names;
}

std::string Combiner::assign(const Spelling& to, const Spelling& from) const {
  return join(each([&](size_t k) { return to(k) + " = " + from(k); })) + ";";
}

std::string Combiner::combine(const Spelling& to, const Spelling& left, const Spelling& right) const {
  return cat(name_, "(", join(each(to)), ", ", join(each(left)), ", ", join(each(right)), ");");
}

Arrays Combiner::convert(const Arrays& arrays, const LinearLayout& from, const LinearLayout& to,
                         int offset) const {
  std::vector<std::pair<SharedPlace, SharedAccess>> loads;
  for (size_t k = 0; k < arrays.size(); ++k) {
    const Type& type = op_.operands[k]->type;
    const Conversion plan =
        plan_conversion(from, to, type.element_bytes(), e_.sm, std::numeric_limits<int>::max());
    loads.emplace_back(SharedPlace{type, e_.scratch(offset)}, plan.load);
    write_shared(e_, loads.back().first, plan.store, from, registers_of(arrays[k]));
    offset += array_bytes(type, plan.buffer_bytes / type.element_bytes());
  }
  e_.sync();
  Arrays converted = declare(to.register_count());
  for (size_t k = 0; k < arrays.size(); ++k)
    read_shared(e_, loads[k].first, loads[k].second, registers_of(converted[k]));
  return converted;
}

}  // namespace tilewright
