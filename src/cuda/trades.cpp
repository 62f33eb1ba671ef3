#include "cuda/trades.h"

#include <algorithm>

namespace tilewright {

Trades::Trades(const LinearLayout& from, const LinearLayout& to, const Shuffles& plan) : plan_(plan) {
  BitMap elements = plan.order.then(to.registers);
  for (const int bit : plan.traded) {
    const auto held = std::ranges::find(elements.images, from.lanes.images[bit]);
    *held = to.lanes.images[bit];
    swaps_.emplace_back((1U << (held - elements.images.begin())) / plan.elements, 1U << bit);
  }
  sources_ = elements.then(plan.source_register);
}

void Trades::pack(Emitter& e, const Value& source, const std::string& words) const {
  e.out.line("TW_EACH_STEP(i, ", e.registers(source), ", ", plan_.elements, ") { ", c_type(source.type),
             " part[", plan_.elements, "]; TW_EACH(j, ", plan_.elements,
             ") part[j] = ", e.element(source, mapping(sources_, "i + j")), "; ", words, "[i / ",
             plan_.elements, "] = pack(part); }");
}

void Trades::trade(Emitter& e, const std::string& words, int count) const {
  for (const auto& [word, lane] : swaps_)
    e.out.line("trade_words<", count, ", ", word, ", ", lane, ">(", words, ", thread);");
}

}  // namespace tilewright
