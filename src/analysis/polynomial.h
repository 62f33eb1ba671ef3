// polynomial.h: polynomials with integer coefficients over numbered unknowns.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace tilewright {

class Polynomial {
 public:
  /// A product of unknowns, sorted, with repeats for powers.
  using Monomial = std::vector<int>;

  Polynomial() = default;
  explicit Polynomial(int64_t coefficient, Monomial monomial = {});
  static Polynomial unknown(int id) { return Polynomial(1, {id}); }

  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const { return *this + other * Polynomial(-1); }
  Polynomial operator*(const Polynomial& other) const;
  bool operator==(const Polynomial& other) const { return valid_ && other.valid_ && terms_ == other.terms_; }

  /// False once a coefficient has overflowed or the terms have grown too many. It then equals nothing.
  bool valid() const { return valid_; }
  /// No coefficient is zero.
  const std::map<Monomial, int64_t>& terms() const { return terms_; }
  std::optional<int64_t> as_constant() const;

  /// Whether it mentions an unknown for which `test` holds.
  bool mentions(const std::function<bool(int)>& test) const;
  /// The terms that do.
  Polynomial terms_with(const std::function<bool(int)>& test) const;
  /// The terms that the one-term `divisor` divides, divided by it. Zero for any other divisor.
  Polynomial quotient(const Polynomial& divisor) const;

 private:
  void add_term(const Monomial& monomial, int64_t coefficient);

  std::map<Monomial, int64_t> terms_;
  bool valid_ = true;
};

}  // namespace tilewright
