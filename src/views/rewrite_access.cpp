#include "views/rewrite_access.h"

#include <algorithm>

#include "ir/builder.h"

namespace tilewright {
namespace {

constexpr int kLowShift = 4;
constexpr int kHighShift = 34;
/// A test covers a whole loop if that is no longer than this.
constexpr int64_t kMostSweptTrips = int64_t{1} << 30;

class Rewriter {
 public:
  Rewriter(Op& access, const View& view, const IndexForms& forms)
      : access_(access),
        view_(view),
        forms_(forms),
        builder_(Builder::before(access)),
        bytes_(bytes_of(view.base->type.scalar)) {}

  void run(const ViewConditions& conditions) {
    for (const KernelTest& test : conditions.tests) add_test(test);
    Values description{view_.base, view_.floats ? builder_.i64(0) : build(view_.offset)};
    Values starts;
    std::vector<int64_t> axes(access_.operands[0]->type.shape.size());
    Value* distance = view_.floats ? build(view_.offset * Polynomial(bytes_)) : nullptr;
    for (const ViewAxis& axis : view_.axes) {
      description.push_back(build(axis.stride));
      description.push_back(axis.floats || axis.bounds.empty() ? builder_.i64(kUnboundedExtent)
                                                               : least(axis.bounds));
      if (axis.tile_axis >= 0) axes[axis.tile_axis] = std::ssize(starts);
      if (!axis.floats) {
        starts.push_back(build(axis.start, Scalar::I32));
        continue;
      }
      starts.push_back(coordinate(axis, std::ranges::count(conditions.open_below, axis.tile_axis) > 0));
      distance = op(Opcode::Sub, distance,
                    op(Opcode::Mul, wide(starts.back()), build(axis.stride * Polynomial(bytes_))));
    }
    if (view_.floats) add_far_axes(conditions.anchor, distance, description, starts);

    Values operands{builder_.value(Opcode::MakeView, description, Type::view(view_.base->type.scalar))};
    operands[0]->name = view_.base->name;
    if (view_.is_built) operands[0]->op->attributes["built"] = int64_t{1};
    operands.insert(operands.end(), starts.begin(), starts.end());
    access_.attributes = {{"axes", std::move(axes)}};
    if (view_.floats) access_.attributes["floats"] = int64_t{1};
    if (access_.opcode == Opcode::Store) operands.push_back(access_.operands[1]);
    if (passes_ != nullptr) {
      internal_check(access_.opcode == Opcode::Load, "a store's view has a test");
      operands.insert(operands.end(), {passes_, access_.operands[0], access_.operands[1]});
      access_.attributes["tested"] = int64_t{1};
    }
    access_.opcode = access_.opcode == Opcode::Store ? Opcode::StoreView : Opcode::LoadView;
    access_.operands = std::move(operands);
  }

 private:
  Value* op(Opcode opcode, Value* lhs, Value* rhs) { return builder_.binary(opcode, lhs, rhs); }
  Value* wide(Value* integer) { return builder_.resize(integer, Scalar::I64); }

  // ---- Polynomials ----

  /// How many iterations of its loop precede the one with this index.
  Value* trips_before(Value* index, const Op& loop) {
    return op(Opcode::DivU, op(Opcode::Sub, index, loop.operands[0]), loop.operands[2]);
  }

  Value* build(const Unknown& unknown) {
    if (unknown.kind == Unknown::Kind::Scalar) return unknown.value;
    internal_check(unknown.kind == Unknown::Kind::Trip, "a view's start mentions a lane");
    return trips_before(unknown.value, *unknown.value->block->parent);
  }

  /// Trips come last in each sum and product, so that the rest can leave the loop.
  Value* build(const Polynomial& polynomial, Scalar scalar = Scalar::I64) {
    const auto is_trip = [&](int id) { return forms_.unknown(id).kind == Unknown::Kind::Trip; };
    const Polynomial moving = polynomial.terms_with(is_trip);
    Value* sum = builder_.zero(Type::of(scalar));
    for (const Polynomial& part : {polynomial - moving, moving}) {
      for (auto [monomial, coefficient] :
           std::vector<std::pair<Polynomial::Monomial, int64_t>>(part.terms().begin(), part.terms().end())) {
        std::ranges::stable_sort(monomial, {}, is_trip);
        Value* product = builder_.integer(sum->type, coefficient);
        for (int id : monomial)
          product = op(Opcode::Mul, builder_.resize(build(forms_.unknown(id)), scalar), product);
        sum = op(Opcode::Add, sum, product);
      }
    }
    return sum;
  }

  Value* least(const std::vector<Polynomial>& values, const Polynomial& origin = {}) {
    Value* result = nullptr;
    for (const Polynomial& value : values)
      result = result == nullptr ? build(value - origin) : op(Opcode::MinS, result, build(value - origin));
    return result;
  }

  // ---- Floating views ----

  Value* clamped(Value* value, int64_t low, int64_t high) {
    return builder_.resize(op(Opcode::MaxS, op(Opcode::MinS, value, builder_.i64(high)), builder_.i64(low)),
                           Scalar::I32);
  }

  Value* coordinate(const ViewAxis& axis, bool is_open_below) {
    Value* existing = axis.bounds.empty() ? nullptr : clamped(least(axis.bounds, axis.start), 0, axis.size);
    Value* cut_above =
        existing == nullptr ? builder_.i32(0) : op(Opcode::Sub, builder_.i32(kUnboundedExtent), existing);
    if (!is_open_below) return cut_above;
    Value* cut_below = clamped(build(axis.start), -axis.size, 0);
    if (existing == nullptr) return cut_below;
    Value* starts_inside = builder_.compare("eq", cut_below, builder_.i32(0));
    require(op(Opcode::Or, starts_inside, builder_.compare("eq", existing, builder_.i32(axis.size))));
    return builder_.value(Opcode::Select, {starts_inside, cut_above, cut_below}, cut_above->type);
  }

  void add_far_axes(Value* anchor, Value* distance, Values& description, Values& starts) {
    if (anchor != view_.base) {
      // By way of an integer, so that the view is not taken to reach only the anchor's storage.
      Value* origin = builder_.value(Opcode::Bitcast, {anchor}, Type::of(Scalar::I64));
      description[0] = builder_.value(Opcode::Bitcast, {origin}, view_.base->type);
      distance =
          op(Opcode::Add,
             op(Opcode::Sub, builder_.value(Opcode::Bitcast, {view_.base}, origin->type), origin), distance);
    }
    for (const int shift : {kLowShift, kHighShift}) {
      description.push_back(builder_.i64((int64_t{1} << shift) / bytes_));
      description.push_back(builder_.i64(kUnboundedExtent));
      Value* bits = builder_.resize(op(Opcode::ShrU, distance, builder_.i64(shift)), Scalar::I32);
      starts.push_back(op(Opcode::And, bits, builder_.i32(kUnboundedExtent - 1)));
    }
  }

  // ---- Tests ----

  void require(Value* condition) {
    passes_ = passes_ == nullptr ? condition : op(Opcode::And, passes_, condition);
  }

  Value* last_of(const Unknown& counter) {
    if (counter.kind == Unknown::Kind::Lane)
      return builder_.i64(access_.operands[0]->type.shape[counter.axis] - 1);
    if (last_trip_ != nullptr) return last_trip_;
    const Op& loop = *counter.value->block->parent;
    Value* last =
        wide(trips_before(op(Opcode::Sub, loop.operands[1], builder_.integer(counter.value->type, 1)), loop));
    require(builder_.compare("ult", last, builder_.i64(kMostSweptTrips)));
    return last_trip_ = last;
  }

  /// The value is linear in what is swept, so it is least and greatest at two corners.
  void add_test(const KernelTest& test) {
    Polynomial first = test.fit.value;
    for (const int id : test.swept)
      first = first - first.quotient(Polynomial::unknown(id)) * Polynomial::unknown(id);
    for (const Opcode extreme : {Opcode::MinS, Opcode::MaxS}) {
      Value* corner = build(first - Polynomial(test.fit.low));
      for (const int id : test.swept) {
        Value* step = build(test.fit.value.quotient(Polynomial::unknown(id)));
        corner = op(Opcode::Add, corner,
                    op(Opcode::Mul, op(extreme, step, builder_.i64(0)), last_of(forms_.unknown(id))));
      }
      require(builder_.compare("ule", corner, builder_.i64(test.fit.high - test.fit.low)));
      if (test.swept.empty()) return;
    }
  }

  Op& access_;
  const View& view_;
  const IndexForms& forms_;
  Builder builder_;
  const int64_t bytes_;
  Value* passes_ = nullptr;  ///< All tests so far, if there are any.
  Value* last_trip_ = nullptr;
};

}  // namespace

void rewrite_access(Op& access, const View& view, const ViewConditions& conditions, const IndexForms& forms) {
  Rewriter(access, view, forms).run(conditions);
}

}  // namespace tilewright
