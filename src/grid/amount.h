// amount.h: an integer that is known now, or that the host will compute for each launch.
//
// So one formula both prices a tiling for a typical launch, and becomes the guard that prices it for a real
// one.
#pragma once

#include "analysis/assumptions.h"

namespace tilewright {

class Amount {
 public:
  Amount(int64_t known) : known_(known) {}  // NOLINT(google-explicit-constructor)
  Amount(Assumptions& host, ExprId expr);

  int64_t known() const { return known_; }
  ExprId on(Assumptions& host) const { return host_ == nullptr ? host.constant(known_) : expr_; }

  friend Amount operator+(Amount a, Amount b) { return combine(HostExpr::Kind::Add, a, b); }
  friend Amount operator-(Amount a, Amount b) { return combine(HostExpr::Kind::Sub, a, b); }
  friend Amount operator*(Amount a, Amount b) { return combine(HostExpr::Kind::Mul, a, b); }
  friend Amount operator/(Amount a, Amount b) { return combine(HostExpr::Kind::Div, a, b); }
  friend Amount least(Amount a, Amount b) { return combine(HostExpr::Kind::Min, a, b); }
  friend Amount most(Amount a, Amount b) { return combine(HostExpr::Kind::Max, a, b); }
  friend Amount divide_up(Amount a, int64_t b) { return b == 1 ? a : (a + (b - 1)) / b; }

 private:
  static Amount combine(HostExpr::Kind kind, Amount a, Amount b);

  int64_t known_ = 0;
  Assumptions* host_ = nullptr;
  ExprId expr_ = -1;
};

}  // namespace tilewright
