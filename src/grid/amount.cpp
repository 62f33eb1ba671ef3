#include "grid/amount.h"

#include <algorithm>

namespace tilewright {

Amount::Amount(Assumptions& host, ExprId expr) : known_(host.as_constant(expr).value_or(0)) {
  if (host.as_constant(expr)) return;
  host_ = &host;
  expr_ = expr;
}

Amount Amount::combine(HostExpr::Kind kind, Amount a, Amount b) {
  using enum HostExpr::Kind;
  if (Assumptions* host = a.host_ != nullptr ? a.host_ : b.host_) {
    const auto is_zero = [](Amount each) { return each.host_ == nullptr && each.known_ == 0; };
    if (kind == Mul && (is_zero(a) || is_zero(b))) return 0;
    return {*host, host->combine(kind, a.on(*host), b.on(*host))};
  }
  switch (kind) {
    case Add: return a.known_ + b.known_;
    case Sub: return a.known_ - b.known_;
    case Mul: return a.known_ * b.known_;
    case Div: return a.known_ / b.known_;
    case Min: return std::min(a.known_, b.known_);
    default: return std::max(a.known_, b.known_);
  }
}

}  // namespace tilewright
