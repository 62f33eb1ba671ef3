#include "launch/interval.h"

#include <algorithm>
#include <limits>

#include "support/error.h"

namespace tilewright {
namespace {

// Wide enough for any one operation on two int64s.
using Wide = __int128;

Interval between(Wide low, Wide high) {
  if (low < std::numeric_limits<int64_t>::min() || high > std::numeric_limits<int64_t>::max())
    return Interval::unbounded();
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

/// The range of a function that is monotonic in each operand.
template <class Function>
Interval over_corners(Interval a, Interval b, Function function) {
  const auto [low, high] = std::minmax(
      {function(a.low, b.low), function(a.low, b.high), function(a.high, b.low), function(a.high, b.high)});
  return between(low, high);
}

bool may_be_zero(Interval a) { return a.low <= 0 && a.high >= 0; }

Interval remainder(Interval a, Interval b) {
  const Wide least = b.low > 0 ? Wide{b.low} : -Wide{b.high};
  const Wide greatest = b.low > 0 ? Wide{b.high} : -Wide{b.low};
  // Between two multiples of the divisor, the remainder rises with the dividend.
  if (least == greatest && a.low / least == a.high / least) return between(a.low % least, a.high % least);
  if (a.low > -least && a.high < least) return a;
  return between(std::clamp<Wide>(a.low, 1 - greatest, 0), std::clamp<Wide>(a.high, 0, greatest - 1));
}

Interval wrap(Interval a, int64_t bits) {
  const Wide half = Wide{1} << (bits - 1);
  return a.bounded && a.low >= -half && a.high < half ? a : between(-half, half - 1);
}

Interval combine(HostExpr::Kind kind, Interval a, Interval b) {
  using enum HostExpr::Kind;
  if (!a.bounded || !b.bounded) return Interval::unbounded();
  if ((kind == Div || kind == Rem) && may_be_zero(b)) return Interval::unbounded();
  switch (kind) {
    case Add: return between(Wide{a.low} + b.low, Wide{a.high} + b.high);
    case Sub: return between(Wide{a.low} - b.high, Wide{a.high} - b.low);
    case Mul: return over_corners(a, b, [](Wide x, Wide y) { return x * y; });
    case Div: return over_corners(a, b, [](Wide x, Wide y) { return x / y; });
    case Rem: return remainder(a, b);
    case Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Union: return {std::min(a.low, b.low), std::max(a.high, b.high)};
    case Span: return {a.low, std::max(a.low, b.high)};
    default: throw InternalError("a host expression with two operands was expected");
  }
}

Interval single(int64_t value) { return {value, value}; }

Interval evaluate_one(const HostExpr& expr, const std::vector<Interval>& earlier, const Launch& launch) {
  switch (expr.kind) {
    case HostExpr::Kind::Constant: return single(expr.number);
    case HostExpr::Kind::Argument: return single(static_cast<int64_t>(launch.arguments[expr.number].bits));
    case HostExpr::Kind::GridSize: return single(launch.grid[expr.number]);
    case HostExpr::Kind::Upper:
      return earlier[expr.lhs].bounded ? single(earlier[expr.lhs].high) : Interval::unbounded();
    case HostExpr::Kind::Wrap: return wrap(earlier[expr.lhs], expr.number);
    default: return combine(expr.kind, earlier[expr.lhs], earlier[expr.rhs]);
  }
}

}  // namespace

std::vector<Interval> evaluate(std::span<const HostExpr> exprs, const Launch& launch) {
  std::vector<Interval> values;
  values.reserve(exprs.size());
  for (const HostExpr& expr : exprs) values.push_back(evaluate_one(expr, values, launch));
  return values;
}

void evaluate_again(std::span<const HostExpr> exprs, std::span<const ExprId> changed, const Launch& launch,
                    std::vector<Interval>& values) {
  for (const ExprId id : changed) values[id] = evaluate_one(exprs[id], values, launch);
}

}  // namespace tilewright
