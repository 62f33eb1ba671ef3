#include "tileir/reorder.h"

#include <algorithm>
#include <random>
#include <unordered_map>
#include <utility>

namespace tilewright::tileir {
namespace {

/// Whatever takes a token touches memory or prints, whether or not it was given one.
bool is_effect(const Instruction& op) {
  using enum Code;
  for (const Code code :
       {Load, Store, AtomicRmw, AtomicCas, LoadView, StoreView, AtomicView, Print, For, Loop, If})
    if (op.code == code) return true;
  return false;
}

bool is_fixed(const Instruction& op) { return op.ends_region() || op.code == Code::Assert || may_jump(op); }

class Reorderer {
 public:
  Reorderer(Region& region, std::mt19937_64* random)
      : region_(region), old_(std::move(region.instructions)), placed_(old_.size()), random_(random) {
    region.instructions.clear();
  }

  void run() {
    std::vector<size_t> effects;
    for (size_t i = 0; i < old_.size(); ++i) {
      for (Region& inner : old_[i].regions) Reorderer(inner, random_).run();
      for (const Id id : old_[i].results) makers_[id] = i;
      if (is_fixed(old_[i])) {
        for (size_t left = effects.size(); random_ != nullptr && left > 1; --left)
          std::swap(effects[left - 1], effects[(*random_)() % left]);
        for (const size_t effect : std::exchange(effects, {})) place(effect);
        place(i);
      } else if (is_effect(old_[i])) {
        effects.push_back(i);
      }
    }
  }

 private:
  /// Depth first, with a stack of its own because a chain of values may be very long.
  void place(size_t wanted) {
    std::vector<std::pair<size_t, bool>> pending{{wanted, false}};
    while (!pending.empty()) {
      const auto [i, is_ready] = pending.back();
      pending.pop_back();
      if (placed_[i]) continue;
      if (is_ready) {
        placed_[i] = true;
        region_.instructions.push_back(std::move(old_[i]));
        continue;
      }
      pending.emplace_back(i, true);
      const auto first = std::ssize(pending);
      const auto add_inputs = [&](const Instruction& op) {
        for (const Id id : op.inputs())
          if (const auto maker = makers_.find(id); maker != makers_.end())
            pending.emplace_back(maker->second, false);
      };
      add_inputs(old_[i]);
      for (const Region& inner : old_[i].regions) walk(inner, add_inputs);
      std::reverse(pending.begin() + first, pending.end());
    }
  }

  Region& region_;
  std::vector<Instruction> old_;
  std::vector<bool> placed_;
  std::unordered_map<Id, size_t> makers_;
  std::mt19937_64* random_;
};

}  // namespace

void reorder(Function& function, std::optional<uint64_t> seed) {
  std::mt19937_64 random(seed.value_or(0));
  Reorderer(function.body, seed ? &random : nullptr).run();
}

}  // namespace tilewright::tileir
