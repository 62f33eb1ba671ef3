#include "assign/thread_order.h"

#include <algorithm>
#include <bit>

#include "analysis/index_forms.h"
#include "analysis/uses.h"
#include "assign/scratch.h"
#include "lower/order_memory.h"
#include "schedule/cost_model.h"

namespace tilewright {
namespace {

/// Offsets are compared modulo this, so it does not matter whether they wrap around.
constexpr int64_t kOffsetPeriod = int64_t{1} << 32;
constexpr int kWideBlockWarps = 16;
constexpr int64_t kSmallOffset = int64_t{1} << 28;

bool is_small(int64_t number) { return -kSmallOffset < number && number < kSmallOffset; }

bool is_plain(const Form& form) {
  return form.wraps.empty() &&
         std::ranges::all_of(form.fits, [](const Fit& fit) { return fit.high >= INT32_MAX; });
}

int64_t constant_term(const Polynomial& polynomial) {
  return polynomial.terms().contains({}) ? polynomial.terms().at({}) : 0;
}

class ThreadOrder : public KnownOrder {
 public:
  ThreadOrder(const Kernel& kernel, const Layouts& layouts) : layouts_(layouts), alignment_(kernel) {}

  bool synchronizes(const Op& op) const override;
  bool is_wide() const override {
    return !layouts_.empty() && 1 << layouts_.begin()->second.warps.bits() >= kWideBlockWarps;
  }
  bool keeps_order(const Op& first, const Op& second) override;

 private:
  struct Footprint {
    const Value* base;
    Polynomial lanes;
    Polynomial rest;
    /// The mask's conditions `lane + start < 0`, where the start is a known function of trips.
    std::vector<Polynomial> bounds;
  };

  const std::optional<Footprint>& footprint_of(const Op& access);
  bool changes_in_loops(int unknown) const;
  bool is_bound(const Polynomial& condition, const Shape& shape);
  int64_t period_of(const Polynomial& polynomial) const;
  bool tells_threads_apart(const Polynomial& lanes, const Value& pointers, int64_t period, int64_t spread);

  const Layouts& layouts_;
  const Alignment alignment_;
  IndexForms forms_;
  std::unordered_map<const Op*, std::optional<Footprint>> footprints_;
};

bool ThreadOrder::synchronizes(const Op& op) const {
  if (op.opcode == Opcode::Assert) return op.operands[0]->type.is_tensor();
  return !op.has(kReads) && scratch_bytes(op, layouts_) > 0;
}

bool ThreadOrder::changes_in_loops(int id) const {
  const Unknown& unknown = forms_.unknown(id);
  if (unknown.kind != Unknown::Kind::Scalar) return unknown.kind == Unknown::Kind::Trip;
  const Op* owner = unknown.value->home()->parent;
  return owner != nullptr && (is_loop(*owner) || in_loop(*owner));
}

/// Whether it is a lane, plus a small constant, plus whole tiles for each trip of loops that are not long.
bool ThreadOrder::is_bound(const Polynomial& condition, const Shape& shape) {
  const auto axis = forms_.lone_axis(condition);
  return axis && std::ranges::all_of(condition.terms(), [&](const auto& term) {
           const auto& [monomial, coefficient] = term;
           if (monomial.size() != 1 || !is_small(coefficient))
             return monomial.empty() && is_small(coefficient);
           const Unknown& unknown = forms_.unknown(monomial[0]);
           if (unknown.kind != Unknown::Kind::Trip) return unknown.kind == Unknown::Kind::Lane;
           const auto trips = trip_count(*unknown.value->block->parent);
           return trips && coefficient > 0 && coefficient % shape[*axis] == 0 &&
                  *trips < kSmallOffset / coefficient;
         });
}

const std::optional<ThreadOrder::Footprint>& ThreadOrder::footprint_of(const Op& access) {
  const auto [entry, is_new] = footprints_.try_emplace(&access);
  if (!is_new) return entry->second;
  const auto form = forms_.pointers(access.operands[0]);
  if (!form || !is_plain(form->offset) || !is_parameter(*form->base)) return entry->second;
  const Polynomial lanes = form->offset.value.terms_with([&](int id) { return forms_.is_lane(id); });
  Footprint footprint{form->base, lanes, form->offset.value - lanes};
  const auto cannot_overflow = [&](const Fit& fit) {
    return fit.low < 0 && is_bound(fit.value, access.operands[0]->type.shape);
  };
  for (const Form& condition : forms_.mask(access.operands[access.opcode == Opcode::Load ? 1 : 2]).negative)
    if (is_plain(condition) && is_bound(condition.value, access.operands[0]->type.shape) &&
        std::ranges::all_of(condition.fits, cannot_overflow))
      footprint.bounds.push_back(condition.value);
  return entry->second = std::move(footprint);
}

/// A power of two that divides it.
int64_t ThreadOrder::period_of(const Polynomial& polynomial) const {
  int bits = polynomial.valid() ? std::countr_zero(static_cast<uint64_t>(kOffsetPeriod)) : 0;
  for (const auto& [monomial, coefficient] : polynomial.terms()) {
    int zeros = std::countr_zero(static_cast<uint64_t>(coefficient));
    for (const int id : monomial)
      if (const Unknown& unknown = forms_.unknown(id); unknown.kind == Unknown::Kind::Scalar)
        zeros += log2_of(alignment_.of(*unknown.value, 0).divisor);
    bits = std::min(bits, zeros);
  }
  return int64_t{1} << bits;
}

/// Whether `lanes`, plus anything from 0 to `spread`, differs modulo `period` between any two threads. With a
/// spread, which stands for the one axis that `lanes` lacks, it must differ between any two elements.
bool ThreadOrder::tells_threads_apart(const Polynomial& lanes, const Value& pointers, int64_t period,
                                      int64_t spread) {
  const Shape& shape = pointers.type.shape;
  const uint32_t in_thread = layouts_.at(&pointers).registers.reach();
  std::vector<int64_t> steps;
  int missing = spread > 0 ? 1 : 0;
  for (int axis = 0; axis < pointers.type.rank(); ++axis) {
    const auto stride = lanes.quotient(forms_.lane(axis)).as_constant();
    if (!stride || !is_small(*stride)) return false;
    if (*stride == 0 && shape[axis] > 1 && missing-- > 0) continue;
    const BitMap along = coordinate_map(shape, axis);
    for (int bit = 0; bit < along.bits(); ++bit) {
      const int64_t step = std::abs(*stride) * along.images[bit];
      if (along.images[bit] != 0 && (spread > 0 || step % period != 0 || (in_thread >> bit & 1) == 0))
        steps.push_back(step);
    }
  }
  // Like digits: each step is larger than all the smaller ones together.
  std::ranges::sort(steps);
  for (const int64_t step : steps) {
    if (step <= spread) return false;
    spread += step;
  }
  return spread < period;
}

bool ThreadOrder::keeps_order(const Op& first, const Op& second) {
  const auto is_plain_access = [](const Op& op) {
    return op.opcode == Opcode::Load || op.opcode == Opcode::Store;
  };
  if (!is_plain_access(first) || !is_plain_access(second)) return false;
  const Value& pointers = *first.operands[0];
  const Value& others = *second.operands[0];
  // Of the threads that hold copies, only the first stores, but all load.
  const bool both_store = first.opcode == Opcode::Store && second.opcode == Opcode::Store;
  if (both_store && pointers.type.elements() == 1 && others.type.elements() == 1) return true;
  if (!pointers.type.is_tensor() || pointers.type != others.type) return false;
  const LinearLayout& layout = layouts_.at(&pointers);
  if (layout.threads() != layouts_.at(&others).threads() ||
      (!both_store && layout.threads().free_bits() != 0))
    return false;

  const auto& a = footprint_of(first);
  const auto& b = footprint_of(second);
  if (!a || !b || a->base != b->base || !(a->lanes == b->lanes)) return false;
  const auto changing = [&](const Polynomial& offset) {
    return offset.terms_with([&](int id) { return changes_in_loops(id); });
  };
  const int64_t period =
      std::min({period_of(a->rest - b->rest), period_of(changing(a->rest)), period_of(changing(b->rest))});
  if (tells_threads_apart(a->lanes, pointers, period, 0)) return true;

  // Rows that are shorter than their tiles stay apart because of the masks.
  for (const Polynomial& mine : a->bounds) {
    for (const Polynomial& theirs : b->bounds) {
      const Polynomial end = a->lanes + a->rest - mine;
      const int axis = forms_.lone_axis(mine).value_or(0);
      const int64_t length = -std::min(constant_term(mine), constant_term(theirs));
      if (end == b->lanes + b->rest - theirs && changing(end).terms().empty() && length > 1 &&
          end.quotient(forms_.lane(axis)).terms().empty() && pointers.type.shape[axis] > 1 &&
          (constant_term(mine) - constant_term(theirs)) % pointers.type.shape[axis] == 0 &&
          tells_threads_apart(end, pointers, kOffsetPeriod, length - 1))
        return true;
    }
  }
  return false;
}

}  // namespace

void order_threads(Kernel& kernel, const Layouts& layouts, Assumptions& assumptions) {
  ThreadOrder known(kernel, layouts);
  order_memory(kernel, false, assumptions, &known);
}

}  // namespace tilewright
