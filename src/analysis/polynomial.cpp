#include "analysis/polynomial.h"

#include <algorithm>
#include <iterator>

namespace tilewright {
namespace {

constexpr size_t kMaxTerms = 64;
constexpr size_t kMaxDegree = 8;

}  // namespace

Polynomial::Polynomial(int64_t coefficient, Monomial monomial) {
  if (coefficient != 0) terms_.emplace(std::move(monomial), coefficient);
}

void Polynomial::add_term(const Monomial& monomial, int64_t coefficient) {
  int64_t& sum = terms_[monomial];
  if (__builtin_add_overflow(sum, coefficient, &sum) || sum == INT64_MIN) valid_ = false;
  if (sum == 0) terms_.erase(monomial);
  if (terms_.size() > kMaxTerms || monomial.size() > kMaxDegree) valid_ = false;
  if (!valid_) terms_.clear();
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
  Polynomial sum = *this;
  sum.valid_ &= other.valid_;
  for (const auto& [monomial, coefficient] : other.terms_) sum.add_term(monomial, coefficient);
  return sum;
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  Polynomial product;
  product.valid_ = valid_ && other.valid_;
  for (const auto& [left, a] : terms_) {
    for (const auto& [right, b] : other.terms_) {
      Monomial monomial;
      std::ranges::merge(left, right, std::back_inserter(monomial));
      int64_t coefficient = 0;
      if (__builtin_mul_overflow(a, b, &coefficient)) product.valid_ = false;
      product.add_term(monomial, coefficient);
    }
  }
  return product;
}

std::optional<int64_t> Polynomial::as_constant() const {
  if (!valid_ || mentions([](int) { return true; })) return std::nullopt;
  return terms_.empty() ? 0 : terms_.begin()->second;
}

bool Polynomial::mentions(const std::function<bool(int)>& test) const {
  return !terms_with(test).terms_.empty();
}

Polynomial Polynomial::terms_with(const std::function<bool(int)>& test) const {
  Polynomial part;
  part.valid_ = valid_;
  for (const auto& term : terms_)
    if (std::ranges::any_of(term.first, test)) part.terms_.insert(term);
  return part;
}

Polynomial Polynomial::quotient(const Polynomial& divisor) const {
  Polynomial result;
  result.valid_ = valid_;
  if (divisor.terms_.size() != 1) return result;
  const auto& [factors, scale] = *divisor.terms_.begin();
  for (const auto& [monomial, coefficient] : terms_) {
    if (coefficient % scale != 0 || !std::ranges::includes(monomial, factors)) continue;
    Monomial rest;
    std::ranges::set_difference(monomial, factors, std::back_inserter(rest));
    result.add_term(rest, coefficient / scale);
  }
  return result;
}

}  // namespace tilewright
